"""The sort's C tests on devices other than lavapipe."""

import os
import subprocess
from pathlib import Path

import pytest


def run(program, env=None):
    done = subprocess.run([program], capture_output=True, text=True, env=os.environ | (env or {}), timeout=900)
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert "PASSED" in output, output
    if "SKIPPED" in output:
        pytest.skip("needs a GPU with more memory")
    return output


def test_swiftshader_sorts_as_the_cpu_does(build):
    if not os.environ.get("NIBBLE_SWIFTSHADER"):
        pytest.skip("set NIBBLE_SWIFTSHADER to the path of SwiftShader's vk_swiftshader_icd.json")
    driver = str(Path(os.environ["NIBBLE_SWIFTSHADER"]).resolve(strict=True))
    env = {"VK_DRIVER_FILES": driver, "VK_ICD_FILENAMES": driver, "NIBBLE_TEST_DEVICE": "0"}
    assert "SwiftShader" in run(build / "tests" / "gpu_sort", env)


def test_a_real_gpu_sorts_as_the_cpu_does(build, real_gpu):
    run(build / "tests" / "gpu_sort")


@pytest.mark.parametrize("features", ["every feature", "integer dot alone"])
def test_half_a_billion_keys_and_hundreds_of_repeats(build, real_gpu, features):
    run(build / "tests" / "sort_large", {"NIBBLE_TEST_RUN": features})
