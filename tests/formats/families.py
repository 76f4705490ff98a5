"""A small random model of any family, made by transformers, and the same written as llama.cpp's converter would."""

import gguf
import numpy as np
import torch
from formats.tiny_models import halves_to_pairs
from transformers import AutoConfig, AutoModelForCausalLM

HEAD_SIZE = 16
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
SIZES |= {"vocab_size": 101, "num_hidden_layers": 2, "max_position_embeddings": 512}


def random_model(family, **settings):
    no_tokens = {"pad_token_id": None, "bos_token_id": None, "eos_token_id": None}
    config = AutoConfig.for_model(family, **SIZES | no_tokens | settings)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager", experts_implementation="eager")
    return randomized(model, family)


def randomized(model, family):
    """Q and K are large, so that a wrong rope changes the logits."""
    torch.manual_seed(0)
    for name, weight in model.requires_grad_(False).named_parameters():
        if "norm" in name:
            lacks_one = family.startswith(("gemma2", "gemma3", "qwen3_5")) and "linear_attn" not in name
            weight.uniform_(0.5, 1.5).sub_(int(lacks_one))
            if family.startswith("gemma4") and "q_norm" in name:  # nothing else scales its scores
                weight *= 2 / len(weight) ** 0.5
        elif name.endswith("scale"):
            weight.uniform_(0.5, 1.5)
        elif name.endswith(("A_log", "dt_bias")):
            weight.uniform_(-2, 0)  # heads forget over a few tokens, or over dozens
        elif name.endswith("sinks"):
            weight.uniform_(0, 3)
        elif weight.ndim == 3:  # experts, or a convolution
            weight.normal_(0, 1 / weight.shape[1 if family == "gpt_oss" else 2] ** 0.5)
        else:
            gain = 1.5 if any(part in name for part in ("q_proj", "k_proj", "qkv_proj")) else 1
            weight.normal_(0, 0.5 if name.endswith("bias") else gain / weight.shape[-1] ** 0.5)
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.uniform_(0.5, 1.5)
        elif name.endswith("expert_bias"):
            buffer.normal_(0, 0.2)
    return model.eval()


def _add_rope(writer, config):
    rope = config.rope_parameters
    rope = rope.get("full_attention", rope)
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(HEAD_SIZE)
    if rope["rope_type"] == "default":
        return
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
        return
    original = rope["original_max_position_embeddings"]
    writer.add_rope_scaling_orig_ctx_len(original)
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(rope["factor"])
    else:
        stretch = config.max_position_embeddings / original
        writer.add_rope_scaling_attn_factors((1 + np.log(stretch) / np.log(original)) ** 0.5)
        for kind in ("long", "short"):
            writer.add_tensor(f"rope_factors_{kind}.weight", np.float32(rope[f"{kind}_factor"]))


def write_gguf(path, model, **writer_options):
    """Returns the first file's path."""
    config = model.config
    architecture = {"mistral": "llama", "gemma3_text": "gemma3"}.get(config.model_type, config.model_type)
    writer = gguf.GGUFWriter(None, architecture, **writer_options)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    writer.add_key_length(HEAD_SIZE)
    if config.model_type in ("mistral", "phi3", "gemma3_text"):
        writer.add_sliding_window(config.sliding_window or 0)
    _add_rope(writer, config)

    # This release of the gguf package is older than SmolLM3, whose tensors are named as Llama's.
    known = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known.get(architecture, gguf.MODEL_ARCH.LLAMA), config.num_hidden_layers)
    for theirs, weight in model.named_parameters():
        name, values = names.get_name(theirs, (".weight", ".bias")), weight.float().numpy()
        if architecture in ("llama", "smollm3"):
            values = halves_to_pairs(name, values, HEAD_SIZE)
        if architecture == "gemma3" and "norm" in name:
            values = values + 1
        writer.add_tensor(name, np.ascontiguousarray(values))
    writer.write_header_to_file(path)
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
