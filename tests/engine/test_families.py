"""Each family against its own class in transformers, from both containers."""

import json

import numpy as np
import pytest
from accuracy import FLOAT_BOUND, assert_matches, worst_row_error
from formats.families import random_model, write_gguf
from formats.packers import edit_config
from formats.tiny_models import reference_logits
from safetensors.torch import load_file
from transformers import Gemma3Config, Gemma3ForConditionalGeneration

IDS = np.random.default_rng(0).integers(0, 101, 40).tolist()
MANY_IDS = np.random.default_rng(0).integers(0, 101, 1300).tolist()
LONG_WINDOWS = [100, 1100]
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 40}
LONGROPE |= {"short_factor": np.linspace(1.2, 3, 8).tolist(), "long_factor": np.linspace(2, 40, 8).tolist()}

GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 9, "num_hidden_layers": 6}
GEMMA["rope_parameters"] = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e3},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}

# The family, its settings, and whether llama.cpp runs it as transformers does. It has no window for Mistral and Phi-3.
CASES = {
    "mistral": ("mistral", {"sliding_window": None}, True),
    "mistral with a window": ("mistral", {"sliding_window": 9}, False),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}, True),
    "qwen2 with yarn": ("qwen2", {"rope_parameters": YARN}, True),
    "qwen3": ("qwen3", {"head_dim": 16}, True),
    "gemma3": ("gemma3_text", GEMMA, True),
    "smollm3": ("smollm3", {"num_hidden_layers": 5}, True),
    "phi3 with a window": ("phi3", {"sliding_window": 9}, False),
    "phi3 with longrope": ("phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 40}, True),
}


def make(case, **changes):
    family, settings, _ = CASES[case]
    return random_model(family, **json.loads(json.dumps(settings)) | changes)


@pytest.fixture
def check(backend, logits):
    def run(path, model, *flags, ids=IDS):
        expected = reference_logits(model.double(), ids)
        assert_matches(logits(path, ids, "--quant", "none", *flags), expected)

    return run


@pytest.mark.parametrize("case", CASES)
def test_both_containers_match(check, tmp_path, case):
    model = make(case)
    model.save_pretrained(tmp_path / "folder")
    check(write_gguf(tmp_path / "model.gguf", model), model)
    check(tmp_path / "folder", model)


@pytest.mark.parametrize(
    "case, changes",
    [
        ("smollm3", {"no_rope_layers": [0, 1, 1, 0, 1], "use_sliding_window": True, "sliding_window": 9}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
        ("gemma3", {"query_pre_attn_scalar": 50, "layer_types": ["full_attention", "sliding_attention"] * 3}),
    ],
)
def test_what_only_a_folder_can_say(check, tmp_path, case, changes):
    model = make(case, **changes)
    model.save_pretrained(tmp_path)
    check(tmp_path, model)
    if case != "gemma3":  # older files do not list their layers' types
        edit_config(tmp_path, {"layer_types": None})
        check(tmp_path, model)


def test_a_longer_context_has_the_long_rope(check, tmp_path):
    model = make("phi3 with longrope")
    model.save_pretrained(tmp_path / "folder")
    for path in (write_gguf(tmp_path / "model.gguf", model), tmp_path / "folder"):
        check(path, model, ids=[*IDS, 1])


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_gemma_decodes(check, tmp_path):
    model = make("gemma3")
    check(write_gguf(tmp_path / "model.gguf", model), model, "--step")


def with_a_long_window(window):
    return make("mistral", sliding_window=window, head_dim=64, num_hidden_layers=1, max_position_embeddings=2048)


@pytest.mark.parametrize("window", LONG_WINDOWS)
def test_the_bound_would_catch_a_window_that_is_off_by_one(window):
    shorter, right, longer = (reference_logits(with_a_long_window(window + off), MANY_IDS) for off in (-1, 0, 1))
    assert min(worst_row_error(wrong, right) for wrong in (shorter, longer)) > 2 * FLOAT_BOUND


@pytest.mark.long
@pytest.mark.parametrize("window", LONG_WINDOWS)
def test_a_window_slides_over_many_keys(check, has_gpu, tmp_path, window):
    model = with_a_long_window(window)
    model.save_pretrained(tmp_path)
    for batch in (1, 2, 19, 100, 1000) if has_gpu else [2]:
        check(tmp_path, model, "--batch", batch, ids=MANY_IDS)


@pytest.mark.parametrize("as_published", [True, False])
def test_gemma_beside_a_vision_model(check, tmp_path, as_published):
    """Published files have older names for tensors and for rope's settings."""
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = make("gemma3")
    whole = Gemma3ForConditionalGeneration(Gemma3Config(text_config=text.config.to_dict(), vision_config=vision))
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.save_pretrained(tmp_path, save_original_format=as_published)
    if as_published:
        older = {"rope_parameters": None, "layer_types": None, "rope_theta": 1e3}
        older["rope_scaling"] = {"rope_type": "linear", "factor": 8.0}
        edit_config(tmp_path, {"text_config": text.config.to_dict() | older})
    assert ("language_model.model.norm.weight" in load_file(tmp_path / "model.safetensors")) == as_published
    check(tmp_path, text)


@pytest.mark.parametrize("first_is_empty", [False, True])
def test_a_split_gguf_file(check, nibble, tmp_path, first_is_empty):
    model = make("qwen2")
    first = write_gguf(tmp_path / "mödel.gguf", model, split_max_tensors=10, small_first_shard=first_is_empty)
    check(first, model)

    def complaint(path):
        return nibble("logits", path, "--ids", 1, "-o", tmp_path / "out.npy", status=1).stderr

    _, second, third, *_ = sorted(tmp_path.glob("*.gguf"))
    assert "give the first" in complaint(second)
    third.replace(second)
    assert f"{second} is not part 2 of" in complaint(first)
    second.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{second} is a Git LFS pointer" in complaint(first)
    second.unlink()
    assert f"is missing: {second} does not exist" in complaint(first)
