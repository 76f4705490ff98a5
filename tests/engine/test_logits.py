"""Small random models against transformers in float64, in every variant and however the tokens are fed."""

import numpy as np
import pytest
from accuracy import FLOAT_BOUND, INT8_BOUND, assert_matches, row_errors
from formats.tiny_models import (
    LINEAR_ROPE,
    LLAMA3_ROPE,
    Tiny,
    reference_logits,
    reference_model,
    write_folder,
    write_gguf,
)

CLAMPED = ["--max-binding", 65536, "--max-shared", 16384, "--max-invocations", 128, "--max-workgroups", 16]
BASELINE = ["--no-subgroups", "--no-integer-dot"]

pytestmark = pytest.mark.usefixtures("backend")

# Every type, with a V, and in one layer an up, of another type than its neighbours.
MIXED = {"default": "Q4_0", "token_embd": "Q6_K", "output": "Q6_K", "attn_v": "Q6_K", "attn_output": "Q8_0"}
MIXED |= {"ffn_down": "Q4_1", "ffn_gate": "Q4_K", "blk.0.ffn_up.weight": "Q4_K"}
WIDE = Tiny(width=256, ffn=352, heads=4, kv_heads=2, vocabulary=333, biases=True, rope_scaling=LLAMA3_ROPE)

MODELS = {
    "mixed": lambda path: write_gguf(path, WIDE, MIXED),
    "tied folder": lambda path: write_folder(path, Tiny(width=96, heads=3, kv_heads=1, tied=True), shards=2),
    # Nothing here is a whole number of blocks, so it all stays float.
    "odd folder": lambda path: write_folder(
        path, Tiny(width=60, ffn=44, heads=5, kv_heads=1, head_size=24, biases=True, rope_scaling=LINEAR_ROPE), "F16"
    ),
    "floats": lambda path: write_gguf(
        path, Tiny(heads=2, head_size=128), {"default": "F16", "attn_k": "BF16", "ffn_down": "F32", "output": "BF16"}
    ),
    "long": lambda path: write_gguf(path, Tiny(layers=1, heads=4, kv_heads=1, head_size=64, context=4096), "Q8_0"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    made = {}

    def get(name):
        if name not in made:
            made[name] = MODELS[name](tmp_path_factory.mktemp("model") / "model")
        return made[name]

    return get


@pytest.fixture
def check(logits, backend):
    def run(path, count, *flags, quant=None, env=None):
        reference = reference_model(path, quant)
        ids = np.random.default_rng(count).integers(0, reference.config.vocab_size, count)
        out = logits(path, ids, *flags, *(["--quant", quant] if quant else []), env=env)
        is_long_prompt = count >= 128 and not {"--no-integer-dot", "--step"} & set(flags)
        bound = INT8_BOUND if "--int8" in flags or is_long_prompt else FLOAT_BOUND
        assert_matches(out, reference_logits(reference, ids.tolist()), bound)
        return out

    return run


@pytest.mark.parametrize("name", ["mixed", "tied folder", "odd folder", "floats"])
@pytest.mark.parametrize("feed", [[], pytest.param(["--step"], marks=pytest.mark.long)], ids=["prompt", "step"])
def test_models_match(check, checked_shaders, model, name, feed):
    check(model(name), 70, *feed)


@pytest.mark.long
@pytest.mark.parametrize("name", ["mixed", "odd folder"])
def test_a_few_rows_at_a_time_match(check, model, name):
    check(model(name), 70, "--batch", 5)


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_int8_is_by_choice(check, model, backend):
    precise, rounded = (
        check(model("tied folder"), 33, "--batch", 28, "--no-matrix", *flags) for flags in ([], ["--int8"])
    )
    assert backend == "bare webgpu" or row_errors(rounded, precise).min() > 1e-3


VARIANTS = {
    "no matrix": ["--no-matrix"],
    "matrices without fragments": ["--max-shared", 32768],
    "no integer dot": ["--no-integer-dot"],
    "subgroups alone": ["--no-matrix", "--no-integer-dot"],
    "integer dot alone": ["--no-subgroups", "--int8"],
    "baseline": BASELINE,
    "clamped": CLAMPED,
    "clamped baseline": CLAMPED + BASELINE,
    "small bindings": ["--max-binding", 65536],
    "small workgroups": ["--max-invocations", 128, "--no-integer-dot"],
}


@pytest.mark.long
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_match(request, check, model, variant):
    if variant in ("no matrix", "matrices without fragments"):
        request.getfixturevalue("real_gpu")  # a software driver's matrices are not used anyway
    # 33 rows at once, and then one.
    check(model("mixed"), 67, "--batch", 33, *VARIANTS[variant])


@pytest.mark.long
@pytest.mark.webgpu
def test_a_prompt_and_then_a_token_match(check, model):
    check(model("mixed"), 67, "--batch", 33)


@pytest.mark.parametrize("lanes", [4, 16])
def test_other_subgroup_sizes_match(check, model, lavapipe, lanes):
    check(model("long"), 301, "--batch", 2, env=lavapipe(lanes))


@pytest.mark.parametrize(
    "flags",
    [
        ["--batch", 1000],
        ["--batch", 19],
        pytest.param(["--batch", 2], marks=pytest.mark.webgpu("webgpu")),
        ["--batch", 7, *BASELINE],
    ],
    ids=str,
)
@pytest.mark.long
def test_attention_over_many_keys_matches(check, model, flags):
    check(model("long"), 1100, "--no-integer-dot", *flags)


@pytest.mark.parametrize("quant", ["q8", "none"])
def test_quant_chooses_the_weights(check, model, quant):
    check(model("tied folder"), 20, "--no-integer-dot", quant=quant)


def test_a_float_gguf_can_be_quantized(check, model):
    check(model("floats"), 20, "--no-integer-dot", quant="q4")


@pytest.mark.parametrize("feed", [[], ["--step"]], ids=["prompt", "step"])
@pytest.mark.long
def test_the_same_call_gives_the_same_bits(check, model, feed):
    assert np.array_equal(check(model("mixed"), 40, *feed), check(model("mixed"), 40, *feed))


@pytest.mark.parametrize(
    "gains",
    [
        {"ffn_down": 1e5, "attn_output": 1e5},
        {"ffn_up": 1e5, "ffn_gate": 100, "ffn_down": 1e-2},
        {"ffn_norm": 6e4, "output_norm": 1e7},
        {"ffn_norm": 0, "attn_norm": 1e-40},
        {"output_norm": 1e-12},
    ],
    ids=["residual", "hidden", "norms", "zeros", "tiny"],
)
@pytest.mark.long
def test_values_outside_f16_match(check, has_gpu, tmp_path, gains):
    path = write_gguf(tmp_path / "model", Tiny(width=96, heads=3, kv_heads=1, gains=gains), "Q4_1")
    check(path, 34, "--batch", 33)
    check(path, 34, "--batch", 33, "--no-matrix", "--int8")
    if has_gpu:  # where a few rows are f16 too, with a scale for each block
        check(path, 34, "--batch", 5)


@pytest.mark.long
@pytest.mark.webgpu("bare webgpu")
def test_a_vocabulary_of_262144_matches_under_small_limits(check, tmp_path):
    path = write_gguf(
        tmp_path / "model", Tiny(layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocabulary=262144), "Q8_0"
    )
    check(path, 3, "--max-binding", 2 << 20, "--max-buffer", 2 << 20, "--max-workgroups", 32)


@pytest.mark.parametrize(
    "types", [{"default": "Q4_0"}, {"default": "Q4_K", "attn_v": "Q6_K", "ffn_down": "Q6_K"}], ids=str
)
def test_real_sizes_match(logits, backend, real_gpu, tmp_path, types):
    """One layer of Llama 3.1 8B, at a batch size for each choice of tiles."""
    tiny = Tiny(layers=1, width=4096, ffn=14336, heads=32, kv_heads=8, vocabulary=2000, context=2048)
    path = write_gguf(tmp_path / "model", tiny, types)
    ids = np.random.default_rng(0).integers(0, tiny.vocabulary, 1030).tolist()
    expected = reference_logits(reference_model(path), ids)
    long_batches = [["--batch", rows] for rows in (1030, 512, 200)]
    if backend == "webgpu":  # with integer dot products and no matrices, these get int8 activations by default
        for flags in long_batches:
            assert_matches(logits(path, ids, *flags), expected, INT8_BOUND, flags)
        long_batches = [[*flags, "--no-integer-dot"] for flags in long_batches]
    for flags in [["--step"], *long_batches, *(["--batch", rows] for rows in (100, 48, 24, 9, 6, 3))]:
        assert_matches(logits(path, ids, *flags), expected, FLOAT_BOUND, flags)
    for flags in (["--batch", 8, "--int8"], ["--batch", 3, "--int8"], ["--no-matrix"], ["--max-shared", 32768]):
        assert_matches(logits(path, ids, *flags), expected, INT8_BOUND, flags)
