"""Runs test_calls.c. Its harness brings in other devices' tuning and lavapipe's matrices, which the command cannot."""

import pytest
from formats import families, layer_kinds
from formats.converter import convert
from formats.tiny_models import Tiny, reference_logits, reference_model, write_gguf

TINY = Tiny(width=128, ffn=128, heads=2, kv_heads=1)


@pytest.fixture
def run_calls(program, backend, tmp_path):
    def run(path, model, tests, harness_run, *args, tokens=70):
        ids = [(7 * i + 3) % model.config.vocab_size for i in range(tokens)]
        reference_logits(model, ids).tofile(tmp_path / "logits")
        env = {"NIBBLE_TEST_RUN": harness_run, "NIBBLE_TEST_NAME": tests}
        assert "OK ]" in program("tests/engine_calls", path, tmp_path / "logits", *args, env=env).stdout.decode()

    return run


@pytest.fixture
def calls(run_calls, tmp_path):
    def run(tiny, types, tests, harness_run, *args):
        path = write_gguf(tmp_path / "model", tiny, types)
        run_calls(path, reference_model(path), tests, harness_run, *args)

    return run


@pytest.mark.webgpu("webgpu")
def test_calls_with_float_activations(calls):
    """Only floats allow the tight margin for greedy tokens."""
    calls(TINY, "Q4_0", "*", "no matrix", "floats")


@pytest.mark.webgpu("webgpu")
@pytest.mark.parametrize("test", ["logits_match", "sequences_run_together"])
def test_calls_with_integer_activations(calls, test):
    calls(TINY, "Q4_0", test, "no matrix")


def test_logits_under_the_default_tuning(calls):
    calls(Tiny(width=128, ffn=96, heads=2, kv_heads=1), "Q4_0", "logits_match", "subgroups alone")


def test_logits_on_matrices_with_values_outside_f16(calls, checked_shaders):
    tiny = Tiny(layers=1, width=256, heads=4, biases=True, gains={"ffn_down": 1e3, "ffn_up": 1e5, "output_norm": 1e7})
    types = {"default": "Q4_K", "attn_output": "Q6_K", "ffn_up": "Q4_0", "ffn_gate": "Q4_0", "ffn_down": "Q4_1"}
    calls(tiny, types, "logits_match", "every feature")


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_a_layer_that_keeps_only_its_window(run_calls, tmp_path):
    shape = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 9, "num_hidden_layers": 6}
    model = families.random_model("gemma3_text", max_position_embeddings=1024, **shape)
    path = families.write_gguf(tmp_path / "model.gguf", model)
    run_calls(path, model.double(), "*", "no matrix", "window", tokens=920)


@pytest.mark.long
@pytest.mark.parametrize("case, option", [("qwen3.5 mixture", "floats"), ("lfm2", "floats"), ("gemma4 e", "fetching")])
def test_cuts_stops_and_shared_prefixes_leave_no_trace(run_calls, tmp_path, case, option):
    model = layer_kinds.make(case)
    model.save_pretrained(tmp_path / "folder")
    path = convert(tmp_path / "folder", tmp_path / "model.gguf")
    run_calls(path, model.double(), "*", "no matrix", option)
