"""The kernels' cmocka programs, in each of harness.c's runs and at each subgroup size."""

import os
import subprocess

import pytest

KERNELS = ["linear", "sort", "matvec", "quantize"]
# The baseline is bare on WebGPU too.
ENDS = [(kernel, run) for kernel in KERNELS for run in ("every feature", "baseline")]
# Only linear has variants with some features and not others, and tuning by vendor.
MIXES = [("linear", run) for run in ("subgroups alone", "integer dot alone", "no matrix")]
MIXES += [(kernel, "subgroups alone") for kernel in KERNELS[1:]]
WITH_SUBGROUPS = [(kernel, "every feature") for kernel in KERNELS] + MIXES[:1]
# Compiling for every layout and type of key takes lavapipe minutes, so most of its runs take only these tests.
PARTS = {"linear": {"vulkan": "work_splits_match", "webgpu": "work_splits_match"}, "sort": {"webgpu": "s*"}}


@pytest.fixture
def check(program, backend):
    def run(kernel, harness_run, thorough, env=None):
        env = (env or {}) | {"NIBBLE_TEST_RUN": harness_run}
        if kernel in PARTS and not thorough and "NIBBLE_TEST_THOROUGH" not in os.environ:
            env["NIBBLE_TEST_NAME"] = PARTS[kernel].get(backend, "*")
        assert b"OK ]" in program(f"tests/gpu_{kernel}", env=env).stdout

    return run


@pytest.mark.parametrize(
    "kernel, run",
    [pytest.param(*end, marks=pytest.mark.webgpu("webgpu")) for end in ENDS]
    + [pytest.param(*mix, marks=pytest.mark.long) for mix in MIXES],
)
def test_on_the_best_device(check, backend, has_gpu, kernel, run):
    check(kernel, run, has_gpu or run == "baseline" or (backend, run) == ("vulkan", "every feature"))


@pytest.mark.parametrize("lanes", [4, 16])
@pytest.mark.parametrize("kernel, run", WITH_SUBGROUPS)
def test_at_other_subgroup_sizes(check, checked_shaders, lavapipe, kernel, run, lanes):
    check(kernel, run, False, lavapipe(lanes))


def test_devices(program, checked_shaders):
    assert b"OK ]" in program("tests/gpu_device").stdout


def test_webgpu_on_a_callers_device(has_webgpu, program, monkeypatch):
    if "CI" not in os.environ and not has_webgpu:
        pytest.skip("needs a build with wgpu-native")
    monkeypatch.delenv("VK_INSTANCE_LAYERS")
    assert b"OK ]" in program("tests/gpu_webgpu").stdout


@pytest.mark.long
def test_validation_catches_a_missing_barrier(build, program):
    done = subprocess.run([build / "tests/gpu_hazard"], capture_output=True, text=True, check=True)
    if "CI" not in os.environ and "HAZARD" not in done.stdout + done.stderr:
        pytest.skip("needs a validation layer that sees missing barriers: the other tests ran without one")
    assert "HAZARD-READ-AFTER-WRITE" in done.stdout + done.stderr or "READ_AFTER_WRITE" in done.stdout + done.stderr
    program("tests/gpu_hazard", "with the barrier")
