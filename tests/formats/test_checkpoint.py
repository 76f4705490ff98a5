"""Good models, against gguf, safetensors and transformers."""

import json
from dataclasses import replace

import gguf
import numpy as np
import pytest
import torch
from accuracy import worst_row_error
from formats.programs import dump, run
from formats.tiny_models import (
    BLOCK_TYPES,
    LINEAR_ROPE,
    LLAMA3_ROPE,
    Tiny,
    halves_to_pairs,
    hf_name,
    reference_logits,
    reference_model,
    tensor_shapes,
    write_folder,
    write_gguf,
)
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

WIDE = Tiny(layers=1, width=256, ffn=512, vocabulary=333, biases=True)
ODD = Tiny(layers=3, width=96, ffn=100, heads=6, kv_heads=3, head_size=24, biases=True, context=77)
IDS = [i * 37 % 101 for i in range(75)]


def edit_config(folder, changes):
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"]
    (folder / "config.json").write_text(json.dumps(config | changes))


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", *BLOCK_TYPES])
def test_gguf_tensors_equal_the_gguf_library(build, tmp_path, kind):
    path = write_gguf(tmp_path / "m.gguf", WIDE, kind)
    (_, stored), (_, decoded) = dump(build, path, kind), dump(build, path)
    expected = gguf.GGUFReader(path).tensors
    assert stored.keys() == {tensor.name for tensor in expected}
    assert stored["blk.0.ffn_down.weight"].layout == kind
    for tensor in expected:
        if stored[tensor.name].layout == tensor.tensor_type.name:
            assert stored[tensor.name].data == tensor.data.tobytes()
        assert decoded[tensor.name].data == gguf.dequantize(tensor.data, tensor.tensor_type).tobytes()


@pytest.mark.parametrize(("dtype", "shards"), [("F32", 1), ("F16", 3), ("BF16", 1), ("BF16", 7)])
def test_folder_tensors_equal_the_safetensors_library(build, tmp_path, dtype, shards):
    write_folder(tmp_path, ODD, dtype, shards)
    expected = {name: w for file in tmp_path.glob("*.safetensors") for name, w in load_file(file).items()}
    _, tensors = dump(build, tmp_path)
    assert set(map(hf_name, tensors)) == expected.keys()
    for name, tensor in tensors.items():
        values = halves_to_pairs(name, expected[hf_name(name)].float().numpy(), 24)
        assert tensor.data == values.tobytes()
        assert tensor.shape == values.reshape(len(values), -1).shape


@pytest.mark.parametrize("tiny", [ODD, Tiny(tied=True)])
def test_both_containers_give_one_description(build, tmp_path, tiny):
    settings, tensors = dump(build, write_folder(tmp_path, tiny, "F32"))
    assert (settings, tensors) == dump(build, write_gguf(tmp_path / "m.gguf", tiny))
    assert tensors.keys() == tiny.weights().keys()
    layers = settings.pop("layers")
    assert layers == [layers[0]] * tiny.layers
    assert layers[0]["head_size"] == tiny.config().head_dim == 2 * len(layers[0]["rope"])
    assert all(layers[0][key] == getattr(tiny, key) for key in ("heads", "kv_heads", "ffn"))
    assert all(layers[0][key] == tiny.biases for key in ("qkv_biases", "output_bias", "ffn_biases"))
    assert settings.pop("short_context") == 0
    assert np.float32(settings.pop("epsilon")) == np.float32(1e-5)
    assert settings.pop("family") == "llama"
    assert settings == {key: getattr(tiny, key) for key in settings}


@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0"])
@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_quantizing_on_load_gives_the_bytes_of_the_gguf_library(build, tmp_path, dtype, kind):
    file = write_folder(tmp_path, replace(WIDE, ffn=500), dtype) / "model.safetensors"
    weights = {name: w.clone() for name, w in load_file(file).items()}
    corners = weights["lm_head.weight"]
    corners[0], corners[1], corners[2], corners[3] = 0, 1, -3e4, 1e-7
    corners[4] = torch.tensor([1, -1]).repeat(128)
    corners[5:200] = torch.randint(-254, 255, (195, 256), generator=torch.manual_seed(0)) / 2  # many ties
    save_file(weights, file)
    _, tensors = dump(build, tmp_path, kind)
    for name, tensor in tensors.items():
        assert tensor.layout == (dtype if tensor.shape[1] % 32 else kind)
        if tensor.layout == kind:
            values = halves_to_pairs(name, weights[hf_name(name)].float().numpy(), 64)
            assert tensor.data == gguf.quantize(values, gguf.GGMLQuantizationType[kind]).tobytes(), name


@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0"])
def test_quantizing_hides_no_nan_or_infinity(build, tmp_path, kind):
    file = write_folder(tmp_path, Tiny(), "F32") / "model.safetensors"
    weights = {name: w.clone() for name, w in load_file(file).items()}
    weights["lm_head.weight"][:3, 7] = torch.tensor([np.nan, np.inf, -np.inf])
    save_file(weights, file)
    scales = np.frombuffer(dump(build, tmp_path, kind)[1]["output.weight"].data, "<f2").reshape(101, -1)[:, 0]
    assert list(np.isfinite(scales)) == [False] * 3 + [True] * 98


LLAMA_3_1 = LLAMA3_ROPE | {"original_max_position_embeddings": 8192}


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"rope_theta": 500000, "rope_scaling": None},
        {"rope_theta": 1e5, "rope_scaling": {"type": "linear", "factor": 2.5}},
        {"rope_scaling": LINEAR_ROPE},
        {"rope_theta": 5e5, "rope_scaling": LLAMA_3_1},
        {"rope_theta": 5e5, "rope_scaling": LLAMA_3_1, "original_max_position_embeddings": 100},
        {"rope_scaling": {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 2.0, "high_freq_factor": 9.0}},
        {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
        {"rope_parameters": LINEAR_ROPE | {"rope_theta": 1e6}, "rope_theta": 7.0},
        {"rope_parameters": LLAMA_3_1 | {"rope_theta": 5e5}},
        {"rope_parameters": LINEAR_ROPE, "rope_scaling": {}, "rope_theta": 100.0},
        {"rope_parameters": LINEAR_ROPE | {"rope_theta": 1e6}, "rope_scaling": LLAMA_3_1},
    ],
)
def test_rope_of_a_folder_equals_transformers(build, tmp_path, spelling):
    edit_config(write_folder(tmp_path, Tiny(layers=1, head_size=128, context=16384)), spelling)
    expected = LlamaRotaryEmbedding(LlamaConfig.from_pretrained(tmp_path)).inv_freq
    np.testing.assert_allclose(dump(build, tmp_path)[0]["layers"][0]["rope"], expected, rtol=2e-6)


@pytest.mark.parametrize("scaling", [None, LINEAR_ROPE, LLAMA3_ROPE])
def test_rope_of_a_gguf_file_equals_transformers(build, tmp_path, scaling):
    tiny = Tiny(layers=1, head_size=256, rope_base=5e5, rope_scaling=scaling)
    rope = dump(build, write_gguf(tmp_path / "m.gguf", tiny))[0]["layers"][0]["rope"]
    np.testing.assert_allclose(rope, LlamaRotaryEmbedding(tiny.config()).inv_freq, rtol=2e-6)


def test_gguf_defaults_and_alignment(build, tmp_path):
    def edit(writer):
        for key in ("attention.head_count_kv", "attention.key_length", "attention.value_length", "rope.freq_base"):
            del writer.kv_data[0]["llama." + key]
        writer.add_rope_scaling_type(gguf.RopeScalingType.NONE)
        writer.add_rope_scaling_factor(3.0)
        writer.data_alignment = 256
        writer.add_uint32("general.alignment", 256)

    tiny = Tiny(kv_heads=4)
    path = write_gguf(tmp_path / "lean.gguf", tiny, edit=edit)
    path.write_bytes(b"GGUF\2" + path.read_bytes()[5:])
    assert dump(build, path) == dump(build, write_gguf(tmp_path / "full.gguf", tiny))


def test_folders_from_other_writers(build, tmp_path):
    file = write_folder(tmp_path, Tiny(tied=True)) / "model.safetensors"
    expected = dump(build, tmp_path)
    weights = {name: w.clone() for name, w in load_file(file).items()}
    weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(8)
    weights["lm_head.weight"] = weights.pop("model.embed_tokens.weight")
    save_file(weights, file)
    assert dump(build, tmp_path) == expected

    save_file(weights | {"model.embed_tokens.weight": -weights["lm_head.weight"]}, file)
    _, tensors = dump(build, tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32).requires_grad_(False)
    np.testing.assert_array_equal(tensors["output.weight"].floats(), model.lm_head.weight)
    np.testing.assert_array_equal(tensors["token_embd.weight"].floats(), model.model.embed_tokens.weight)


def test_the_real_model(build, real_model):
    settings, tensors = dump(build, real_model, "BF16")
    config, weights = LlamaConfig.from_pretrained(real_model), load_file(real_model / "model.safetensors")
    np.testing.assert_allclose(settings["layers"][0]["rope"], LlamaRotaryEmbedding(config).inv_freq, rtol=2e-6)
    assert tensors.keys() == tensor_shapes(config).keys()
    for name, tensor in tensors.items():
        expected = weights[hf_name(name)].view(torch.int16).numpy()
        assert tensor.data == halves_to_pairs(name, expected, config.head_dim).tobytes(), name


def test_gguf_keys_of_every_type(build, tmp_path):
    lone = {"uint8": 255, "int8": -128, "uint16": 65535, "int16": -2, "uint32": 2**32 - 1, "int32": -(2**31)}
    lone |= {"uint64": 2**63 - 1, "int64": -(2**63), "float32": -0.375, "float64": 0.1, "bool": True, "string": "é\0!"}
    arrays = {"tokens": ["", "\0", *map(str, range(70000))], "integers": [3, -4], "floats": [0.5, 2.0]}

    def edit(writer):
        for kind, value in lone.items():
            getattr(writer, "add_" + kind)(kind, value)
        for key, items in arrays.items():
            writer.add_array(key, items)
        writer.add_uint64("too large", 2**63)

    def answers(value):
        if isinstance(value, str):
            return {"string": value.encode().hex() + "00"}
        return {bool: {"bool": value}, int: {"integer": value, "number": float(value)}, float: {"number": value}}[
            type(value)
        ]

    def items(values):
        return {"items": [answers(v) | {"index": i} for i, v in enumerate(values)] + [{"index": len(values)}]}

    path = write_gguf(tmp_path / "m.gguf", Tiny(), edit=edit)
    got = list(map(json.loads, run(build, "dump_gguf", path, *lone, *arrays, "too large", "missing")))
    assert got == [*(answers(v) | items([]) for v in lone.values()), *map(items, arrays.values()), items([]), items([])]


@pytest.mark.parametrize("scaling", [None, LINEAR_ROPE, LLAMA3_ROPE])
def test_the_reference_equals_transformers_own_loading(tmp_path, scaling):
    tiny = replace(ODD, rope_scaling=scaling, tied=scaling is None)
    folder, file = write_folder(tmp_path, tiny, "F32"), write_gguf(tmp_path / "m.gguf", tiny)
    loaded = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64).requires_grad_(False)
    expected = reference_logits(loaded, IDS)
    assert worst_row_error(reference_logits(reference_model(folder, "none"), IDS), expected) < 1e-12
    assert worst_row_error(reference_logits(reference_model(file), IDS), expected) < 1e-5
    other_rope = write_folder(tmp_path / "other", replace(tiny, rope_base=5e4), "F32")
    assert worst_row_error(reference_logits(reference_model(other_rope, "none"), IDS), expected) > 0.1


def test_the_reference_quantizes_by_the_rule(tmp_path):
    types = {"default": "Q4_0", "token_embd": "Q8_0", "output": "Q8_0", "ffn_down": "F32", "attn_output": "F32"}
    expected = reference_logits(reference_model(write_gguf(tmp_path / "q4.gguf", ODD, types)), IDS)
    for path, quant in [(write_folder(tmp_path, ODD, "F32"), None), (write_gguf(tmp_path / "f32.gguf", ODD), "q4")]:
        assert worst_row_error(reference_logits(reference_model(path, quant), IDS), expected) < 1e-6
        assert worst_row_error(reference_logits(reference_model(path, "q8"), IDS), expected) > 1e-2
