"""Quantized Hugging Face folders, each packed and unpacked again by its format's own library.

A packer takes a transformers model and a folder. It returns the library's dequantized weights, by name.
"""

import copy
import functools
import importlib.util
import json
import os
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch
from safetensors.torch import save_file


@functools.cache
def find_libraries():
    """Call it first. They are kept off the path until now, since transformers would import some of them unasked."""
    sys.path += filter(None, [os.environ.get("NIBBLE_PACKERS")])
    # These are entered without their __init__, which wants CUDA or data sets.
    for name in ("auto_round", "auto_round.utils", "awq", "gptqmodel", "gptqmodel.models", "mslk", "mslk.quantize"):
        spec = importlib.util.find_spec(name)
        sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.modules["auto_round.utils"].get_packing_device = lambda _: "cpu"
    sys.modules["gptqmodel"].DEBUG_ON = False
    sys.modules["mslk.quantize.triton.fp8_quantize"] = sys.modules["mslk.gemm.triton.fp8_gemm"] = MagicMock()


def _linears(model):
    return {name: m for name, m in model.named_modules() if isinstance(m, torch.nn.Linear) and name != "lm_head"}


def edit_config(folder, changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def _save(model, folder, packed, settings):
    """With each packed module's buffers in place of its own tensors."""
    tensors = {name: w for name, w in model.state_dict().items() if name.rsplit(".", 1)[0] not in packed}
    for name, module in packed.items():
        tensors |= {f"{name}.{key}": w for key, w in module.state_dict().items()}
    model.config.save_pretrained(folder)
    save_file({name: w.clone().contiguous() for name, w in tensors.items()}, folder / "model.safetensors")
    edit_config(folder, {"quantization_config": settings})


def _groups(name, cols, size, ordered):
    """With `ordered`, "joined" gives one order to the matrices that share an input, as real files have."""
    groups = torch.arange(cols, dtype=torch.int32) // size
    if not ordered:
        return groups
    shares = ordered == "joined" and name.endswith(("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"))
    seed = sum((name.rsplit(".", 1)[0] if shares else name).encode())
    return groups[torch.randperm(cols, generator=torch.Generator().manual_seed(seed))]


def _ranges(weight, groups, symmetric):
    """Scales and zeros from 0 to 15, [rows][groups]. Some zeros are 0, which GPTQ's first version finds hard."""
    largest = torch.stack([weight[:, groups == g].float().abs().amax(1) for g in range(groups.max() + 1)], 1)
    zeros = torch.randint(6, 11, largest.shape, generator=torch.Generator().manual_seed(0))
    zeros[3::17], zeros[5::19] = 0, 15
    return largest / 7, torch.full_like(zeros, 8) if symmetric else zeros


def gptq(model, folder, size=32, version=1, symmetric=False, ordered=None, bits=4):
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module

    packed, weights = {}, {}
    for name, linear in _linears(model).items():
        rows, cols = linear.weight.shape
        groups = _groups(name, cols, cols if size == -1 else size, ordered)
        scales, zeros = _ranges(linear.weight, groups, symmetric)
        scales, zeros = scales / 2 ** (bits - 4), zeros << bits - 4
        module = packed[name] = TorchLinear(bits, size, symmetric, bool(ordered), cols, rows, linear.bias is not None)
        module.pack_original(linear, scales.half().float(), zeros.float(), groups)
        module._init_wf_unsqueeze_buffers()
        weights[f"{name}.weight"] = module.dequantize_weight().T
        if version == 1:
            with torch.inference_mode():
                convert_gptq_v2_to_v1_format_module(module, SimpleNamespace(bits=bits, pack_dtype=torch.int32))
    settings = {"quant_method": "gptq", "bits": bits, "group_size": size, "sym": symmetric, "desc_act": bool(ordered)}
    _save(model, folder, packed, settings | {"checkpoint_format": "gptq" if version == 1 else "gptq_v2"})
    return weights


def auto_round(model, folder, packing="auto_round:auto_gptq", symmetric=True):
    """down_proj has groups of its own size, and o_proj stays float, as extra_config lets them."""
    from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp

    packed, weights = {}, {}
    for name, linear in _linears(model).items():
        if name.endswith("o_proj"):
            weights[f"{name}.weight"] = linear.weight.data
            continue
        (rows, cols), size = linear.weight.shape, 64 if name.endswith("down_proj") else 32
        scales, zeros = _ranges(linear.weight, _groups(name, cols, size, None), symmetric)
        if symmetric:  # it gives a scale the sign that uses the code -8
            scales[::2] *= -1
        library = qlinear_torch_zp if packing == "auto_round:auto_gptq" else qlinear_torch
        module = packed[name] = library.QuantLinear(4, size, cols, rows, linear.bias is not None)
        module.device = "cpu"
        module.pack(linear, scales.half().float(), zeros)
        weights[f"{name}.weight"] = module(torch.eye(cols)).T.half()
    own = {".*down_proj": {"group_size": 64}, ".*o_proj": {"bits": 16, "data_type": "float"}}
    settings = {"quant_method": "auto-round", "bits": 4, "group_size": 32, "sym": symmetric, "data_type": "int"}
    _save(model, folder, packed, settings | {"packing_format": packing, "extra_config": own})
    return weights


def awq(model, folder, size=32):
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    packed, weights = {}, {}
    for name, linear in _linears(model).items():
        groups = _groups(name, linear.in_features, size, None)
        scales, zeros = _ranges(linear.weight, groups, False)
        # This packer does not clamp.
        low, linear = (-zeros * scales)[:, groups], copy.deepcopy(linear)
        linear.weight.data = linear.weight.clamp(low, low + 15 * scales[:, groups])
        module = packed[name] = WQLinear_GEMM.from_linear(linear, 4, size, scales=scales.T, zeros=zeros.T)
        module.cpu()
        weights[f"{name}.weight"] = dequantize_gemm(module.qweight, module.qzeros, module.scales, 4, size).T
    settings = {"quant_method": "awq", "bits": 4, "group_size": size, "version": "gemm", "zero_point": True}
    _save(model, folder, packed, settings)
    return weights


def compressed(model, folder, size=32, symmetric=True, ordered=None, dtype=torch.float16, **saving):
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    model = copy.deepcopy(model).to(dtype)
    grouping = {"strategy": "group", "group_size": size} if size else {"strategy": "channel"}
    settings = {"num_bits": 4, "symmetric": symmetric, "actorder": "group" if ordered else None} | grouping
    groups = {"all": {"targets": ["Linear"], "weights": settings}}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for name, linear in _linears(model).items():
        groups = _groups(name, linear.in_features, size or linear.in_features, ordered)
        scales, zeros = _ranges(linear.weight, groups, symmetric)
        linear.weight_scale.data.copy_(scales)
        if not symmetric:
            linear.weight_zero_point.data.copy_(zeros - 8)
        if ordered:
            linear.weight_g_idx.data.copy_(groups)
    compressor = ModelCompressor.from_pretrained_model(model, quantization_format="pack-quantized")
    compressor.compress_model(model)
    model.save_pretrained(folder, **saving)
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return {name: w.data for name, w in model.named_parameters() if name.endswith((".weight", ".bias"))}


def compressed_floats(model, folder, preset):
    """`preset` is the name of one of the library's schemes."""
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = copy.deepcopy(model)
    apply_quantization_config(model, QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"]))
    for linear in _linears(model).values():
        rows, groups = linear.weight_scale.reshape(len(linear.weight_scale), -1).shape
        largest = linear.weight.reshape(rows, -1, groups, linear.in_features // groups).abs().amax((1, 3))
        whole = getattr(linear, "weight_global_scale", None)
        if whole is not None:
            whole.data.copy_(generate_gparam(-largest.max(), largest.max()))
        scales, _ = calculate_qparams(-largest, largest, linear.quantization_scheme.weights, whole)
        linear.weight_scale.data = scales.reshape(linear.weight_scale.shape).to(linear.weight_scale.dtype)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return {name: w.data for name, w in model.named_parameters() if name.endswith((".weight", ".bias"))}


def fp8(model, folder, block=(32, 64)):
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    settings = FineGrainedFP8Config(weight_block_size=block)
    quantizer, packed, weights = SimpleNamespace(quantization_config=settings), {}, {}
    for name, linear in _linears(model).items():
        codes, scales = Fp8Quantize(quantizer).convert({"a.weight": linear.weight}).values()
        packed[name] = SimpleNamespace(state_dict={"weight": codes, "weight_scale_inv": scales}.copy)
        weights[f"{name}.weight"] = Fp8Dequantize(quantizer)._dequantize_one(codes, scales, output_dtype=torch.float32)
    _save(model, folder, packed, json.loads(settings.to_json_string(use_diff=False)))
    return weights


def nf4(model, folder, nested=True):
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    packed, weights = {}, {}
    for name, linear in _linears(model).items():
        codes, state = quantize_4bit(linear.weight.data, quant_type="nf4", compress_statistics=nested)
        tensors = {"weight": codes} | {f"weight.{key}": w for key, w in state.as_dict(packed=True).items()}
        packed[name] = SimpleNamespace(state_dict=tensors.copy)
        weights[f"{name}.weight"] = dequantize_4bit(codes, state)
    _save(model, folder, packed, {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"})
    return weights


def mxfp4_experts(model, folder):
    """For gpt-oss. transformers packs only with CUDA, so the codes are random."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    tensors, weights, generator = model.state_dict(), {}, torch.Generator().manual_seed(0)
    for name in [name for name in tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, cols, rows = tensors.pop(name).shape
        blocks = torch.randint(256, (experts, rows, cols // 32, 16), dtype=torch.uint8, generator=generator)
        scales = torch.randint(121, 124, blocks.shape[:3], dtype=torch.uint8, generator=generator)
        tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        weights[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).cpu()
    model.config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors")
    edit_config(folder, {"quantization_config": {"quant_method": "mxfp4"}, "architectures": ["GptOssForCausalLM"]})
    return weights


def mlx(model, folder, size=64, dtype=torch.bfloat16, bits=4, **sizes_by_module):
    import mlx.core as mx
    import numpy as np
    from mlx_lm.utils import load_model, quantize_model, save_config, save_model

    def choose(path, module):
        return sizes_by_module.get(path.rsplit(".")[-1], True)

    floats = copy.deepcopy(model).to(dtype)
    floats.save_pretrained(folder / "floats")
    theirs, config = quantize_model(*load_model(folder / "floats"), size, bits, quant_predicate=choose)
    save_model(folder, theirs)
    save_config(config, folder / "config.json")
    weights = {name: w.data for name, w in floats.named_parameters()}
    for name, m in theirs.named_modules():
        if "scales" in m:
            values = mx.dequantize(
                m.weight, *(a.astype(mx.float32) for a in (m.scales, m.biases)), m.group_size, m.bits
            )
            weights[f"{name}.weight"] = torch.tensor(np.array(values))
    return weights


def _torchao(model, folder, config, dequantize, device="cpu"):
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
    from torchao.quantization import quantize_

    model = copy.deepcopy(model).to(device, torch.bfloat16)
    layers = _linears(model)
    quantize_(model, config, None if hasattr(config, "fqn_to_config") else lambda _, name: name in layers)
    weights = model.state_dict()
    tensors, metadata = flatten_tensor_state_dict(weights)
    model.config.save_pretrained(folder)
    save_file({name: w.cpu().contiguous() for name, w in tensors.items()}, folder / "model.safetensors", metadata)
    edit_config(folder, {"quantization_config": {"quant_method": "torchao"}})
    return {name: (dequantize(name, w) if hasattr(w, "qdata") else w).cpu() for name, w in weights.items()}


def torchao_unpacked(model, folder, size=32):
    """With an int8 embedding, as PyTorch's own uploads have."""
    from torchao.quantization import FqnToConfig, IntxWeightOnlyConfig, MappingType, PerAxis, PerGroup

    layers = IntxWeightOnlyConfig(torch.int4, PerGroup(size), MappingType.ASYMMETRIC)
    embedding = IntxWeightOnlyConfig(torch.int8, PerAxis(0), MappingType.ASYMMETRIC)
    config = FqnToConfig({"re:.*_proj": layers, "model.embed_tokens": embedding})
    return _torchao(model, folder, config, lambda _, w: w.to(torch.float32).dequantize())


def torchao_plain(model, folder, size=32):
    from mslk.quantize.shuffle import int4_row_quantize_zp
    from torchao.prototype.gptq.api import _int4_row_dequantize_zp
    from torchao.quantization import Int4WeightOnlyConfig

    # Nothing unpacks this class but a CUDA kernel, so the codes are worked out again as its constructor does.
    def dequantize(name, w):
        codes, _, _ = int4_row_quantize_zp(model.get_parameter(name).bfloat16(), size)
        return _int4_row_dequantize_zp(codes, w.scale.float(), w.zero_point.float(), size)

    return _torchao(model, folder, Int4WeightOnlyConfig(group_size=size), dequantize)


def torchao_tiled(model, folder, size=32):
    """Needs CUDA."""
    from torchao.quantization import Int4WeightOnlyConfig

    def dequantize(_, w):
        return torch.nn.functional.linear(torch.eye(w.shape[1], dtype=torch.bfloat16, device="cuda"), w).T

    config = Int4WeightOnlyConfig(group_size=size, int4_packing_format="tile_packed_to_4d")
    return _torchao(model, folder, config, dequantize, "cuda")
