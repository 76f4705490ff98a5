"""What software drivers get of a shader. Every test on one checks what it computes; these try any constants."""

import random
from pathlib import Path

import pytest
from building import cached, need, output_of

pytestmark = pytest.mark.of_host


def test_any_constants_leave_a_valid_module(build, program, tmp_path):
    need("spirv-val")
    folder = Path(cached(build, "NIBBLE_SHADERS_FROM") or build)
    modules, rng = sorted(folder.glob("shaders/*/*.spv")), random.Random(0)
    assert modules
    before = after = 0
    for path in modules:
        constants = [rng.choice([0, 0, 1, 1, 2, 32, rng.randrange(40)]) for _ in range(64)]
        pruned = program("tests/gpu_prune_driver", *constants, stdin=path.read_bytes()).stdout
        (tmp_path / path.name).write_bytes(pruned)
        output_of("spirv-val", "--target-env", "vulkan1.1", tmp_path / path.name)
        before, after = before + path.stat().st_size, after + len(pruned)
    assert after < before / 2
