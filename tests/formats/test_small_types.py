"""GGUF's types with codebooks and with floats of 4 bits, against the gguf package that comes with llama.cpp."""

import gguf
import numpy as np
import pytest
from accuracy import FLOAT_BOUND, INT8_BOUND, assert_matches
from formats.converter import require_source
from formats.programs import UNSUPPORTED, assert_refused, dump
from formats.tiny_models import SMALL_TYPES, Tiny, reference_logits, reference_model, write_gguf

TINY = Tiny(layers=1, width=256, ffn=256)
ROLES = ["token_embd", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_down", "output", "ffn_gate", "ffn_up"]
IDS = np.random.default_rng(0).integers(0, 101, 60).tolist()


@pytest.fixture(autouse=True)
def newest_gguf():
    require_source()


@pytest.mark.parametrize("kind", SMALL_TYPES)
def test_weights_equal_the_gguf_librarys(build, tmp_path, kind):
    path = write_gguf(tmp_path / "model.gguf", TINY, kind)
    _, ours = dump(build, path)
    for tensor in gguf.GGUFReader(path).tensors:
        theirs = gguf.dequantize(tensor.data, tensor.tensor_type)
        assert np.array_equal(ours[tensor.name].floats().ravel(), theirs.ravel()), tensor.name


def test_fp8_equals_the_gguf_librarys(build, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", TINY, {"ffn_up": "F8_E4M3"})
    [tensor] = [tensor for tensor in gguf.GGUFReader(path).tensors if "ffn_up" in tensor.name]
    assert np.array_equal(dump(build, path)[1][tensor.name].floats(), gguf.dequantize(tensor.data, tensor.tensor_type))


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_logits_of_a_mix_match(logits, backend, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", TINY, dict(zip(ROLES, SMALL_TYPES, strict=True)))
    assert_matches(logits(path, IDS[:9], "--step"), reference_logits(reference_model(path), IDS[:9]))


@pytest.mark.parametrize("kind", SMALL_TYPES)
def test_logits_of_each_type_match(logits, backend, real_gpu, tmp_path, kind):
    path = write_gguf(tmp_path / "model.gguf", TINY, kind)
    expected = reference_logits(reference_model(path), IDS)
    for flags in (["--step"], ["--no-integer-dot", "--batch", 59]):
        assert_matches(logits(path, IDS, *flags), expected, FLOAT_BOUND, flags)
    for flags in (["--batch", 4], ["--no-matrix"]):
        assert_matches(logits(path, IDS, *flags), expected, INT8_BOUND, flags)


@pytest.mark.long
def test_nvfp4_has_a_scale_for_each_matrix(logits, tmp_path):
    types = {"default": "F32", "ffn_gate": "MXFP4", "ffn_up": "NVFP4"}
    model = reference_model(write_gguf(tmp_path / "plain.gguf", TINY, types))
    model.model.layers[0].mlp.up_proj.weight.mul_(3)

    def add_scales(writer):
        writer.add_tensor("blk.0.ffn_up.scale", np.float32([3]))
        writer.add_tensor("blk.0.ffn_up.input_scale", np.float32([7]))

    path = write_gguf(tmp_path / "model.gguf", TINY, types, edit=add_scales)
    assert_matches(logits(path, IDS[:9], "--step"), reference_logits(model, IDS[:9]))


def test_a_transform_of_activations_is_refused(build, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", Tiny(), edit=lambda w: w.add_uint32("prism.hadamard.block_size", 128))
    assert_refused(build, path, UNSUPPORTED, "prism.hadamard")
