"""Random LoRA adapters, made and applied by peft."""

import copy
from unittest import mock

import gguf
import torch
from formats.packers import find_libraries
from formats.tiny_models import halves_to_pairs


def plain_layer(config, name, target, **options):
    from peft.tuners.lora.layer import dispatch_default

    return dispatch_default(target, name, config=config, **options)


def random_adapter(model, folder, targets="all-linear", seed=0, **settings):
    """Saves one, and returns a copy of the model that runs it."""
    find_libraries()
    import peft

    config = peft.LoraConfig(**{"r": 6, "lora_alpha": 9} | settings, target_modules=targets)
    # It would look for the quantizing libraries' layers, and those libraries are only partly here.
    with mock.patch.object(peft.LoraModel, "_create_new_module", staticmethod(plain_layer)):
        adapted = peft.get_peft_model(copy.deepcopy(model), config).eval().requires_grad_(False)
    torch.manual_seed(seed)
    for name, weight in adapted.named_parameters():
        if "lora_" in name:
            weight.normal_(0, 0.4 / weight.shape[-1] ** 0.5)
    copy.deepcopy(adapted).float().save_pretrained(folder)
    return adapted


def with_strength(adapted, strength):
    scaled = copy.deepcopy(adapted)
    for module in scaled.modules():
        if hasattr(module, "scale_layer"):
            module.scale_layer(strength)
    return scaled


def write_llama_gguf(path, adapted):
    """As llama.cpp's convert_lora_to_gguf.py does."""
    config = adapted.base_model.model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, adapted.peft_config["default"].lora_alpha)
    for theirs, weight in adapted.base_model.model.named_parameters():
        module, _, which = theirs.removesuffix(".default.weight").rpartition(".lora_")
        if module:
            name, values = names.get_name(module) + ".weight", weight.float().numpy()
            values = halves_to_pairs(name, values, config.head_dim) if which == "B" else values
            writer.add_tensor(f"{name}.lora_{which.lower()}", values.copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
