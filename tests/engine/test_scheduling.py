"""Runs the programs that use the back end that runs nothing."""

import pytest
from formats import draft_heads, encoders, families, layer_kinds, packers
from formats.tiny_models import Tiny, write_gguf

pytestmark = pytest.mark.of_host


@pytest.fixture(scope="module")
def three_layers(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("toy") / "model.gguf", Tiny(layers=3, vocabulary=16, context=8192))


def test_random_calls(program, three_layers, is_sanitized):
    assert b"OK ]" in program("tests/engine_random_calls", three_layers, 12 if is_sanitized else 40).stdout


def test_scheduling(program, three_layers):
    assert b"OK ]" in program("tests/engine_scheduling", three_layers).stdout


def test_drafts(program, three_layers):
    assert b"OK ]" in program("tests/engine_drafts", three_layers).stdout


def with_reordered_columns(path):
    """Each matrix has an order of its own, so a layer converts its input most often."""
    packers.find_libraries()
    path.mkdir()
    packers.gptq(families.random_model("llama", intermediate_size=128), path, ordered="apart")
    return path


MODELS = {
    "one layer": lambda path: write_gguf(path, Tiny(layers=1, width=128, heads=2, vocabulary=3000, tied=True), "Q4_0"),
    "mixed types": lambda path: write_gguf(path, Tiny(head_size=48, heads=8), {"default": "Q4_0", "ffn_up": "Q8_0"}),
    "more norms": lambda path: families.write_gguf(path, families.random_model("gemma3_text", head_dim=16)),
    "reordered columns": with_reordered_columns,
}
ONE_STATE = {"linear_num_key_heads": 1, "linear_num_value_heads": 1}  # those of 40 sequences have to fit 2 MiB
MODELS |= {
    case: lambda path, case=case: layer_kinds.make(case, **ONE_STATE).save_pretrained(path) or path
    for case in ("qwen3.5 mixture", "gemma4 e", "gemma4 mixture", "gpt-oss", "lfm2 mixture")
}
MODELS["draft head"] = lambda path: draft_heads.with_mtp(path, **ONE_STATE) and path
MODELS |= {case: lambda path, case=case: encoders.make(case).save(path) for case in ("bert's scores", "embeddinggemma")}


@pytest.mark.parametrize("model", MODELS)
def test_planning(program, tmp_path, model):
    assert b"OK ]" in program("tests/engine_planning", MODELS[model](tmp_path / "model")).stdout
