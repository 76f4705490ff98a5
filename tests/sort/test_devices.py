"""The sort's C tests on devices other than lavapipe."""

import os
from pathlib import Path

import pytest


@pytest.mark.long
@pytest.mark.parametrize("features", ["every feature", "baseline"])
def test_swiftshader_sorts_as_the_cpu_does(program, features):
    if not os.environ.get("NIBBLE_SWIFTSHADER"):
        pytest.skip("set NIBBLE_SWIFTSHADER to the path of SwiftShader's vk_swiftshader_icd.json")
    driver = str(Path(os.environ["NIBBLE_SWIFTSHADER"]).resolve(strict=True))
    env = {
        "VK_DRIVER_FILES": driver,
        "VK_ICD_FILENAMES": driver,
        "NIBBLE_TEST_DEVICE": "0",
        "NIBBLE_TEST_RUN": features,
    }
    assert "SwiftShader" in program("tests/gpu_sort", env=env).stdout.decode()


@pytest.mark.parametrize("features", ["every feature", "integer dot alone"])
def test_half_a_billion_keys_and_hundreds_of_repeats(program, real_gpu, features):
    done = program("tests/sort_large", env={"NIBBLE_TEST_RUN": features})
    if "SKIPPED" in done.stdout.decode() + done.stderr:
        pytest.skip("needs a GPU with more memory")
    assert b"OK ]" in done.stdout
