"""Each family against its own class in transformers, from both containers."""

import json

import numpy as np
import pytest
from formats.families import random_model, write_gguf
from formats.tiny_models import reference_logits

IDS = np.random.default_rng(0).integers(0, 101, 40).tolist()
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 40}
LONGROPE |= {"short_factor": np.linspace(1.2, 3, 8).tolist(), "long_factor": np.linspace(2, 40, 8).tolist()}

# A window or an original context of 40 is just large enough for IDS.
CASES = {
    "mistral": ("mistral", {"sliding_window": 40}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen2 with yarn": ("qwen2", {"rope_parameters": YARN}),
    "smollm3": ("smollm3", {"num_hidden_layers": 5}),
    "phi3": ("phi3", {"sliding_window": 40}),
    "phi3 with longrope": ("phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 40}),
}


def make(case):
    family, settings = CASES[case]
    return random_model(family, **json.loads(json.dumps(settings)))


@pytest.fixture
def check(logits):
    def run(path, model):
        expected = reference_logits(model.double(), IDS)
        out = logits(path, IDS, "--quant", "none")
        assert np.linalg.norm(out - expected) / np.linalg.norm(expected) <= 1e-2

    return run


@pytest.mark.parametrize("case", CASES)
def test_both_containers_match(check, tmp_path, case):
    model = make(case)
    model.save_pretrained(tmp_path / "folder")
    check(write_gguf(tmp_path / "model.gguf", model), model)
    check(tmp_path / "folder", model)


def test_a_folder_may_list_its_layers_without_rope(check, tmp_path):
    model = random_model("smollm3", no_rope_layers=[0, 1])
    model.save_pretrained(tmp_path)
    check(tmp_path, model)


@pytest.mark.parametrize("case", ["mistral", "phi3", "phi3 with longrope"])
def test_a_sequence_ends_where_a_window_or_another_rope_would_begin(nibble, tmp_path, case):
    model = make(case)
    model.save_pretrained(tmp_path / "folder")
    # A GGUF file of Mistral does not say that it has a window.
    for path in [tmp_path / "folder", write_gguf(tmp_path / "model.gguf", model)][: 1 if case == "mistral" else 2]:
        done = nibble("logits", path, "--ids", ",".join("1" * 41), "-o", tmp_path / "out.npy", status=1)
        assert "41 tokens are more than the 40 that nibble runs of this model" in done.stderr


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
