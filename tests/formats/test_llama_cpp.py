"""Files that llama-quantize wrote, and llama.cpp on files that nibble wrote."""

import gguf
import numpy as np
import pytest
import torch
from accuracy import FLOAT_BOUND, INT8_BOUND, assert_matches
from engine.test_families import CASES, make
from formats.programs import dump
from formats.tiny_models import BLOCK_TYPES, Tiny, reference_logits, reference_model, write_gguf
from text import text_samples

IDS = np.random.default_rng(0).integers(0, 101, 60).tolist()
# In two mixes, every type that llama-quantize has and nibble runs, but those that test_logits.py covers.
MIXES = {
    "Q2_K": {"token_embd": "iq4_xs", "attn_v": "q3_k", "attn_output": "q5_k", "ffn_down": "iq4_nl"},
    "Q5_0": {"token_embd": "q2_k", "ffn_down": "q5_1"},
}


def quantized(llama_cpp, folder, default, types):
    source = write_gguf(folder / "f32.gguf", Tiny(layers=1, width=256, ffn=256, tied=True))
    overrides = [f"--tensor-type {role}={kind}" for role, kind in types.items() if role != "token_embd"]
    overrides += ["--token-embedding-type", types.get("token_embd", default)] + ["--pure"] * (not types)
    llama_cpp.quantize(*" ".join(overrides).split(), source, folder / "out.gguf", default)
    return folder / "out.gguf"


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_weights_equal_the_gguf_librarys(build, llama_cpp, tmp_path, kind):
    path = quantized(llama_cpp, tmp_path, kind, {})
    _, ours = dump(build, path)
    for tensor in gguf.GGUFReader(path).tensors:
        assert tensor.tensor_type.name == ("F32" if "norm" in tensor.name else kind)
        assert ours[tensor.name].data == gguf.dequantize(tensor.data, tensor.tensor_type).tobytes()


@pytest.mark.long
@pytest.mark.parametrize("default", MIXES)
def test_logits_of_mixes_match(logits, llama_cpp, tmp_path, default):
    path = quantized(llama_cpp, tmp_path, default, MIXES[default])
    assert {t.tensor_type.name.lower() for t in gguf.GGUFReader(path).tensors} >= {*MIXES[default].values()}
    assert_matches(logits(path, IDS, "--step"), reference_logits(reference_model(path), IDS))


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_logits_of_each_type_match(logits, llama_cpp, real_gpu, tmp_path, kind):
    path = quantized(llama_cpp, tmp_path, kind, {})
    expected = reference_logits(reference_model(path), IDS)
    for flags in (["--step"], ["--no-integer-dot", "--batch", 59], ["--no-integer-dot", "--max-shared", 32768]):
        assert_matches(logits(path, IDS, *flags), expected, FLOAT_BOUND, flags)
    for flags in (["--batch", 4], ["--no-matrix"]):
        assert_matches(logits(path, IDS, *flags), expected, INT8_BOUND, flags)


@pytest.mark.long
@pytest.mark.parametrize("case", [case for case in CASES if CASES[case][2]])
def test_llama_cpp_runs_each_family_that_nibble_wrote(nibble, llama_cpp, tmp_path, case):
    model, out = make(case, vocab_size=720), tmp_path / "out.gguf"
    text_samples.store(tmp_path, text_samples.train("smollm", size=700), None, "folder", "")
    model.save_pretrained(tmp_path / "model")
    nibble("quantize", tmp_path / "model", "-o", out, "--quant", "q8")
    for weight in model.parameters():
        if weight.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
            weight.copy_(torch.tensor(gguf.dequantize(gguf.quantize(weight.numpy(), kind), kind)))
    assert_matches(llama_cpp.logits(out, IDS), reference_logits(model.double(), IDS), INT8_BOUND)
