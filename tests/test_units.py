"""The cmocka programs that need no GPU."""

import pytest


@pytest.mark.parametrize("name", ["test_base", "test_text_calls"])
def test_program_passes(program, name):
    done = program(f"tests/{name}")
    assert "PASSED" in done.stderr + done.stdout.decode()
