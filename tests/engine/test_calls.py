"""Runs test_calls.c. Its harness brings in other devices' tuning and lavapipe's matrices, which the command cannot."""

import pytest
from formats.tiny_models import Tiny, reference_logits, reference_model, write_gguf


@pytest.fixture
def calls(program, backend, tmp_path):
    def run(tiny, types, tests, harness_run):
        path, expected = write_gguf(tmp_path / "model", tiny, types), tmp_path / "logits"
        reference_logits(reference_model(path), [(7 * i + 3) % tiny.vocabulary for i in range(70)]).tofile(expected)
        env = {"NIBBLE_TEST_RUN": harness_run, "NIBBLE_TEST_NAME": tests}
        done = program("tests/engine_calls", path, expected, env=env)
        assert "OK ]" in done.stdout.decode()

    return run


@pytest.mark.webgpu("webgpu")
def test_calls(calls):
    calls(Tiny(width=128, ffn=128, heads=2, kv_heads=1), "Q4_0", "*", "no matrix")


def test_logits_under_the_default_tuning(calls):
    calls(Tiny(width=128, ffn=96, heads=2, kv_heads=1), "Q4_0", "logits_match", "subgroups alone")


def test_logits_on_matrices_with_values_outside_f16(calls, checked_shaders):
    tiny = Tiny(layers=1, width=256, heads=4, biases=True, gains={"ffn_down": 1e3, "ffn_up": 1e5, "output_norm": 1e7})
    types = {"default": "Q4_K", "attn_output": "Q6_K", "ffn_up": "Q4_0", "ffn_gate": "Q4_0", "ffn_down": "Q4_1"}
    calls(tiny, types, "logits_match", "every feature")
