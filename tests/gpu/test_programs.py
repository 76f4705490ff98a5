"""The kernels' cmocka programs, in each of harness.c's runs and at each subgroup size."""

import os
import subprocess

import pytest

KERNELS = ["linear", "sort", "matvec", "quantize"]
RUNS_WITH_SUBGROUPS = ["every feature", "subgroups alone"]
RUNS = [*RUNS_WITH_SUBGROUPS, "integer dot alone", "no matrix", "baseline"]


def assert_passed(done):
    assert "PASSED" in done.stderr + done.stdout.decode()


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_on_the_best_device(program, kernel, run):
    assert_passed(program(f"tests/gpu_{kernel}", env={"NIBBLE_TEST_RUN": run}))


@pytest.mark.parametrize("lanes", [4, 16])
@pytest.mark.parametrize("run", RUNS_WITH_SUBGROUPS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_at_other_subgroup_sizes(program, lavapipe, kernel, run, lanes):
    assert_passed(program(f"tests/gpu_{kernel}", env=lavapipe(lanes) | {"NIBBLE_TEST_RUN": run}))


def test_devices(program):
    assert_passed(program("tests/gpu_device"))


def test_validation_catches_a_missing_barrier(build, program):
    done = subprocess.run([build / "tests/gpu_hazard"], capture_output=True, text=True, check=True)
    if "CI" not in os.environ and "HAZARD" not in done.stdout + done.stderr:
        pytest.skip("needs a validation layer that sees missing barriers: the other tests ran without one")
    assert "HAZARD-READ-AFTER-WRITE" in done.stdout + done.stderr or "READ_AFTER_WRITE" in done.stdout + done.stderr
    program("tests/gpu_hazard", "with the barrier")
