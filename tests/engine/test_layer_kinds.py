"""Recurrent layers, experts and attention's options, against transformers, with GGUF files from llama.cpp."""

import json
import re

import gguf
import numpy as np
import pytest
import torch
from accuracy import FLOAT_BOUND, INT8_BOUND, assert_matches, worst_row_error
from formats.converter import convert
from formats.draft_heads import assistant_for, with_mtp
from formats.families import SIZES, randomized
from formats.layer_kinds import CASES, MINISTRAL3_ROPE, clear_ids, make
from formats.tiny_models import reference_logits
from text import text_samples
from transformers import AutoConfig, AutoModelForImageTextToText

FEEDS = {"whole": [], "pieces": ["--batch", 20], "tokens": ["--step"]}
# Between them they have each kind of layer. Without a real GPU, only these are fed in every way.
MAIN_CASES = ["qwen3.5 mixture", "gemma4 e", "gpt-oss", "lfm2"]


@pytest.fixture
def check(backend, logits):
    def run(model, path, feeds=("whole",), flags=(), ids=None):
        ids = ids or clear_ids(model)
        expected = reference_logits(model, ids)
        for feed in feeds:
            out = logits(path, ids, "--quant", "none", *FEEDS[feed], *flags)
            assert_matches(out, expected, note=f"in {path.name}, {feed}")

    return run


@pytest.fixture
def save(tmp_path):
    def run(model, **options):
        model.save_pretrained(tmp_path / "folder", **options)
        return tmp_path / "folder"

    return run


@pytest.mark.parametrize(
    "case", [case if case in MAIN_CASES else pytest.param(case, marks=pytest.mark.long) for case in CASES]
)
def test_both_containers_match(check, save, has_gpu, tmp_path, case):
    model = make(case)
    folder = save(model)
    for path in (folder, convert(folder, tmp_path / "model.gguf")):
        check(model, path, FEEDS if has_gpu else ["whole"])


@pytest.mark.long
@pytest.mark.parametrize("case", MAIN_CASES)
def test_pieces_and_single_tokens_match(check, save, case):
    model = make(case)
    check(model, save(model), ["pieces", "tokens"])


@pytest.mark.long
@pytest.mark.webgpu("bare webgpu")
@pytest.mark.parametrize("case", MAIN_CASES)
def test_the_baseline_matches(check, save, backend, has_gpu, case):
    if backend == "vulkan" and not has_gpu:
        pytest.skip("needs a real GPU")
    model = make(case)
    check(model, save(model), ["whole", "tokens"], ["--no-subgroups", "--no-integer-dot", "--no-matrix"])


@pytest.mark.long
@pytest.mark.parametrize("case", MAIN_CASES)
def test_slices_give_the_same_tokens(nibble, save, has_gpu, case):
    if case != MAIN_CASES[0] and not has_gpu:
        pytest.skip("needs a real GPU")
    sizes = ["--slice", 0.3 if has_gpu else 2, "-p", 60, "-n", 4, "--batch", 20, "--quant", "none", "--json"]
    report = json.loads(nibble("bench", save(make(case)), *sizes).stdout)
    assert report["same_tokens"] and report["slices"] > 1


WIDE = {"hidden_size": 640, "intermediate_size": 256}
REAL_HEADS = {
    "qwen3.5 mixture": {"head_dim": 256, "linear_key_head_dim": 128, "linear_value_head_dim": 128},
    "gemma4 e": {"head_dim": 256, "global_head_dim": 512, "sliding_window": 100},
    "gemma4 mixture": {"head_dim": 256, "global_head_dim": 512, "sliding_window": 100},
    "gpt-oss": {"head_dim": 64, "sliding_window": 128},
    "granite": {"hidden_size": 384, "attention_multiplier": 0.16},  # heads of 96
    "gemma2": {"head_dim": 256, "sliding_window": 100},
    "ministral3": {
        "head_dim": 128,
        "rope_parameters": MINISTRAL3_ROPE | {"original_max_position_embeddings": 64, "factor": 8.0},
    },
}


@pytest.mark.parametrize("case", REAL_HEADS)
def test_heads_of_real_sizes(backend, logits, save, real_gpu, case):
    """Every expert is used, since among so many tokens some choice would be close. Granite's and Ministral's
    scores are kept as sharp as in the small models: with sharper ones, f16 operands alone exceed the bound."""
    model = make(case, **WIDE | {"num_experts_per_tok": 4, "top_k_experts": 4} | REAL_HEADS[case])
    ids, folder = np.random.default_rng(0).integers(0, 101, 300).tolist(), save(model)
    for flags in ([], ["--batch", 70], ["--batch", 3], ["--step"]):
        assert_matches(logits(folder, ids, "--quant", "none", *flags), reference_logits(model, ids), note=flags)


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_wide_rows_through_a_norm_after_their_block(check, save):
    model = make("gemma4", hidden_size=512, num_hidden_layers=1, layer_types=["full_attention"])
    check(model, save(model), ["tokens"], ids=[1, 2, 3])


@pytest.mark.long
@pytest.mark.parametrize("case", ["qwen3.5 mixture", "gemma4 mixture"])
def test_experts_may_be_fused_or_apart(check, save, tmp_path, case):
    model = make(case)
    folder = save(model, save_original_format=False)
    check(model, folder)
    check(model, convert(folder, tmp_path / "model.gguf", fuse_gate_up_exps=True))


def test_a_draft_head_leaves_the_logits_alone(check, tmp_path):
    model, _ = with_mtp(tmp_path / "folder")
    path = convert(tmp_path / "folder", tmp_path / "model.gguf")
    assert gguf.GGUFReader(path).get_field("qwen35.block_count").contents() == 3
    check(model, tmp_path / "folder")
    check(model, path)


def test_per_layer_embeddings_may_stay_in_the_file(check, save, nibble):
    model = make("gemma4 e")
    check(model, save(model), flags=["--per-layer-in-file"])
    folder = save(make("gemma4 e", vocab_size=4000, vocab_size_per_layer_input=4000))
    whole, without = (
        float(re.search(r"weights +(\S+) MB", nibble("inspect", folder, "--quant", "none", *flags).stdout.decode())[1])
        for flags in ([], ["--per-layer-in-file"])
    )
    assert whole - without == pytest.approx(4000 * 4 * 32 * 4 / 1e6, abs=0.1)


def without_decay(model):
    model.model.layers[0].linear_attn.A_log.fill_(-100)


def with_heads_paired_as_in_gguf(model):
    weight = model.model.layers[0].linear_attn.in_proj_qkv.weight
    weight[:64] = weight[:64].roll(32, 0)


def with_a_longer_window(model):
    model.config.sliding_window += 1


def with_a_wrong_expert(model):
    down = model.model.layers[1].mlp.experts.down_proj
    down[0] = down[1]


def without_sinks(model):
    model.model.layers[1].self_attn.sinks.fill_(-100)


@pytest.mark.parametrize(
    "case, plant",
    [
        ("qwen3.5", without_decay),
        ("qwen3.5", with_heads_paired_as_in_gguf),
        ("gemma4", with_a_longer_window),
        ("gpt-oss", with_a_longer_window),
        ("qwen3 mixture", with_a_wrong_expert),
        ("gpt-oss", without_sinks),
    ],
)
def test_the_bound_would_catch_a_fault(case, plant):
    model = make(case)
    ids = clear_ids(model)
    right = reference_logits(model, ids)
    plant(model)
    assert worst_row_error(reference_logits(model, ids), right) > 2 * FLOAT_BOUND


VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}}
PIXTRAL = {"model_type": "pixtral", "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
GEMMA_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "position_embedding_size": 8}
WITH_VISION = {
    "qwen3_5": (CASES["qwen3.5"][1], VISION),
    "qwen3_vl": (MROPE | {"head_dim": 16}, VISION | {"deepstack_visual_indexes": []}),
    "qwen2_5_vl": (MROPE, VISION | {"fullatt_block_indexes": []}),
    "gemma4": (CASES["gemma4"][1], GEMMA_VISION),
    "mistral3": (CASES["ministral3"][1] | {"model_type": "ministral3"}, PIXTRAL | {"num_attention_heads": 2}),
}


@pytest.mark.long
@pytest.mark.parametrize("family", WITH_VISION)
def test_the_text_of_a_model_that_sees(check, save, nibble, tmp_path, family):
    text, vision = json.loads(json.dumps(WITH_VISION[family]))
    no_tokens = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    config = AutoConfig.for_model(family, text_config=SIZES | no_tokens | text, vision_config=vision)
    model = randomized(AutoModelForImageTextToText.from_config(config), family)
    folder, ids = save(model), list(range(1, 41))
    check(model, folder, ids=ids)
    check(model, convert(folder, tmp_path / "model.gguf"), ids=ids)
    assert "tensors for images or sound" in nibble("inspect", folder).stdout.decode()


@pytest.fixture
def quantize(nibble, save, tmp_path):
    """A model's folder with a tokenizer, and the file that `nibble quantize` makes of it."""

    def run(model):
        style = "gemma" if "gemma" in model.config.model_type else "smollm"
        tokenizer, names = text_samples.train(style, size=700), {"bos_token": "<s>", "eos_token": "</s>"}
        text_samples.write_folder(tmp_path / "folder", tokenizer, tokenizer_config=names)
        nibble("quantize", save(model), "-o", tmp_path / "ours.gguf", "--quant", "q8")
        return tmp_path / "folder", tmp_path / "ours.gguf"

    return run


@pytest.mark.parametrize("case", CASES)
def test_quantize_writes_what_llama_cpps_converter_does(quantize, tmp_path, case):
    compare_with_converter(*quantize(make(case, vocab_size=1000, vocab_size_per_layer_input=1000)), tmp_path)


def test_quantize_keeps_a_draft_head(nibble, tmp_path):
    folder, path = tmp_path / "folder", tmp_path / "ours.gguf"
    text_samples.write_folder(folder, text_samples.train("smollm", size=700))
    with_mtp(folder, vocab_size=1000)
    nibble("quantize", folder, "-o", path, "--quant", "q8")
    compare_with_converter(folder, path, tmp_path)
    nibble("bench", path, "-p", 0, "-n", 0, "--draft", "self")


def test_quantize_writes_an_assistant(quantize, nibble, tmp_path):
    folder, path = quantize(assistant_for(make("gemma4", vocab_size=1000)))
    compare_with_converter(folder, path, tmp_path)
    assert b"gemma4-assistant" in nibble("inspect", path).stdout


def compare_with_converter(folder, path, tmp_path):
    ours, theirs = (
        {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}
        for file in (path, convert(folder, tmp_path / "theirs.gguf"))
    )
    # It fuses some matrices, which older releases of llama.cpp cannot read.
    assert all(re.search("qkv_gate|beta_alpha|gate_up", name) for name in theirs.keys() - ours.keys())
    assert sum(t.n_elements for t in ours.values()) == sum(t.n_elements for t in theirs.values())
    for name in ours.keys() & theirs.keys():
        tensor = ours[name]
        expected = gguf.dequantize(gguf.quantize(theirs[name].data, tensor.tensor_type), tensor.tensor_type)
        values, expected = gguf.dequantize(tensor.data, tensor.tensor_type).squeeze(), expected.squeeze()
        is_still = np.abs(expected) > 1e20  # any such divisor stops a pair from turning
        assert np.array_equal(np.abs(values) > 1e20, is_still), name
        np.testing.assert_allclose(values[~is_still], expected[~is_still], 1e-6, err_msg=name)


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_llama_cpp_runs_what_quantize_wrote(quantize, llama_cpp, case):
    model = make(case, vocab_size=1000, vocab_size_per_layer_input=1000)
    # llama.cpp chooses longrope's table by its context, and transformers by the text's length.
    (_, path), ids = quantize(model), clear_ids(model, 130 if case == "phi4-mini" else 12, margin=0.2)
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and weight.shape[1] % 32 == 0 and min(weight.shape) > 8 and "bias" not in name:
            kind = gguf.GGMLQuantizationType.Q8_0
            weight.copy_(torch.tensor(gguf.dequantize(gguf.quantize(weight.numpy(), kind), kind)))
    assert_matches(llama_cpp.logits(path, ids), reference_logits(model, ids), INT8_BOUND)
