"""Runs test_calls.c, in harness.c's runs: these bring in other devices' tuning, which the command cannot."""

import pytest
from formats.tiny_models import Tiny, reference_logits, reference_model, write_gguf


@pytest.mark.parametrize("run", ["every feature", "subgroups alone", "no matrix"])
def test_calls(program, tmp_path, run):
    tiny = Tiny(width=128, ffn=96, heads=2, kv_heads=1)
    path = write_gguf(tmp_path / "model", tiny, "Q4_0")
    reference_logits(reference_model(path), [(7 * i + 3) % tiny.vocabulary for i in range(70)]).tofile(tmp_path / "y")
    done = program("tests/engine_calls", path, tmp_path / "y", env={"NIBBLE_TEST_RUN": run})
    assert "PASSED" in done.stderr + done.stdout.decode()
