"""Devices that are only described, and planning as for another class of GPU."""

import pytest
from formats.tiny_models import Tiny, write_gguf

pytestmark = pytest.mark.of_host


def test_choices(program):
    assert b"OK ]" in program("tests/gpu_choices").stdout


def test_slices_where_marks_are_costly(program, tmp_path):
    assert b"OK ]" in program("tests/gpu_costly_marks", write_gguf(tmp_path / "m.gguf", Tiny(layers=3), "Q4_0")).stdout


def test_submissions_grow_with_a_gpus_speed(program, tmp_path):
    assert b"OK ]" in program("tests/gpu_submissions", write_gguf(tmp_path / "m.gguf", Tiny(layers=3), "Q4_0")).stdout


def test_a_tuning_is_chosen_by_name(nibble, fails):
    assert b"tuning    intel\n" in nibble("devices", "--device", 0, "--tuning", "intel").stdout
    fails("the tuning is 'voodoo', needs nvidia, amd,", "devices", "--tuning", "voodoo")


def test_tuning_a_made_up_gpu(program, tmp_path):
    model = write_gguf(tmp_path / "m.gguf", Tiny(layers=1, context=2048), "Q4_0")
    assert b"OK ]" in program("tests/gpu_tuner", model).stdout


def test_tune_needs_somewhere_to_keep_its_result(fails):
    fails("set NIBBLE_CACHE to a folder", "tune")
