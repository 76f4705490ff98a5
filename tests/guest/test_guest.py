"""nibble inside another program, and on drivers that lie, fail or are old."""

import json
import os
import re
from pathlib import Path

import pytest
from accuracy import INT8_BOUND, assert_matches
from formats.tiny_models import Tiny, reference_logits, reference_model, write_gguf


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    shape = Tiny(layers=1, width=64, ffn=64, heads=2, kv_heads=1)
    return write_gguf(tmp_path_factory.mktemp("guest") / "tiny.gguf", shape, "Q4_0")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("two_devices*", marks=pytest.mark.threads),
        "cutting*",
        pytest.param("a_device*", marks=pytest.mark.long),
    ],
)
def test_on_a_callers_device(program, checked_shaders, tiny, name):
    assert b"OK ]" in program("tests/guest_models", tiny, name).stdout


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_slices_in_the_recorders_own_submission(program, backend, tiny):
    assert b"OK ]" in program("tests/guest_models", tiny, "retiring*").stdout


def test_images(program, checked_shaders):
    assert b"OK ]" in program("tests/guest_images").stdout


def test_each_failure_is_an_error(program, tiny):
    assert program("tests/guest_faults", tiny).stdout.count(b"OK ]") == 4


@pytest.mark.long
def test_the_frame_loop_equals_the_plain_example(program, model):
    assert (
        program("examples/frame_loop", model, "Hi").stdout == program("examples/generate", model, "Hi").stdout != b"\n"
    )


def test_each_character_of_the_example_answers_with_an_action(program, model):
    answers = program("examples/characters", model, "A dragon!").stdout.decode()
    actions = [json.loads(answer) for answer in re.split(r"You are .*\n", answers)[1:]]
    assert len(actions) == 3 and all(
        a["action"] in ("attack", "flee", "hide", "wait") and len(a["say"]) <= 40 for a in actions
    )


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_the_benchmark_of_slices(nibble, backend, tiny):
    report = json.loads(nibble("bench", tiny, "--slice", 0.5, "-p", 3, "-n", 4, "--batch", 1, "--json").stdout)
    assert report["same_tokens"] and report["slices"] > 0 and report["budget_used"] > 0


def test_a_lying_driver_gets_the_baseline(nibble, lavapipe):
    """It reports subgroups of 32, and runs 16 lanes."""
    report = nibble("check", env=lavapipe(8) | {"LP_NATIVE_VECTOR_WIDTH": "1024"}).stdout.decode()
    others = re.search(r"variants .*\n", nibble("devices", "--no-subgroups", env=lavapipe(8)).stdout.decode())[0]
    assert "warning: going on without subgroups" in report and others in report and "subgroups" not in others
    assert re.search(r"^nibble \d.* on Linux", report) and "llvmpipe" in report and report.endswith("All 15 passed.\n")


def test_check_passes(real_gpu, nibble, backend):
    assert b"warning" not in nibble("check").stdout


def test_check_reports_what_fails(nibble):
    report = nibble("check", "--max-memory", 5000, status=1).stdout.decode()
    assert re.search(r"\nhistogram +FAILED +out of GPU memory", report)
    assert f"{report.count('FAILED')} of 15 failed" in report


@pytest.fixture
def debians_lavapipe(tmp_path):
    if not {"CI", "NIBBLE_OLD_LAVAPIPE"} & os.environ.keys():
        pytest.skip("set NIBBLE_OLD_LAVAPIPE to where Debian 12's mesa-vulkan-drivers is unpacked")
    library = next(Path(os.environ["NIBBLE_OLD_LAVAPIPE"]).rglob("libvulkan_lvp.so"))
    driver = {"file_format_version": "1.0.0", "ICD": {"library_path": str(library), "api_version": "1.1.0"}}
    (tmp_path / "driver.json").write_text(json.dumps(driver))
    return {"VK_DRIVER_FILES": str(tmp_path / "driver.json"), "LD_LIBRARY_PATH": str(library.parent)}


@pytest.fixture
def swiftshader():
    if not {"CI", "NIBBLE_SWIFTSHADER"} & os.environ.keys():
        pytest.skip("set NIBBLE_SWIFTSHADER to the path of SwiftShader's vk_swiftshader_icd.json")
    return {"VK_DRIVER_FILES": os.environ["NIBBLE_SWIFTSHADER"]}


@pytest.mark.long
@pytest.mark.parametrize("driver, name", [("swiftshader", "SwiftShader"), ("debians_lavapipe", "Mesa 22.")])
def test_other_software_drivers(request, nibble, logits, tiny, driver, name):
    env, ids = request.getfixturevalue(driver) | {"VK_ADD_DRIVER_FILES": ""}, list(range(21))
    done = nibble("devices", env=env)
    assert name in done.stdout.decode() and "variants  subgroups" in done.stdout.decode() and not done.stderr
    out, expected = logits(tiny, ids, "--batch", 20, env=env), reference_logits(reference_model(tiny), ids)
    assert_matches(out, expected, INT8_BOUND)
