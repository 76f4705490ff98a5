"""As much of `./dev compilers` as is quick, and the pipeline cache on a driver that fills one."""

import os

import numpy as np
import pytest
from gpu import compilers

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def mesa(program):
    if not {"CI", "NIBBLE_MESA"} & os.environ.keys():
        pytest.skip("needs Mesa's drivers and stubs: set NIBBLE_MESA to where they are unpacked")


@pytest.mark.parametrize("chip, model", [("rdna3", "llama"), ("rdna4", "qwen3.5"), ("adreno750", "mixture")])
def test_nothing_spills(build, tmp_path, chip, model):
    path = compilers.write_hollow_model(compilers.MODELS[model], tmp_path / "model.gguf")
    device, pipelines = compilers.compile_model(build, compilers.CHIPS[chip], path, sequences=4)
    assert ("tuning adreno" if chip == "adreno750" else "tuning amd; features 7") in device
    assert {"matvec", "attend", "sample"} <= {p.shader for p in pipelines}
    assert all(p.get(compilers.REGISTERS) and p.get(compilers.OCCUPANCY) for p in pipelines)
    assert [p.line for p in pipelines if p.get(compilers.SPILLS)] == []


def test_shaders_translate_to_metal(build):
    count, faults = compilers.metal_faults(build)
    assert count > 50 and not faults


def test_the_command_keeps_its_pipelines_and_ignores_a_damaged_file(build, tmp_path):
    np.save(tmp_path / "keys.npy", np.arange(5000, dtype=np.uint32))

    def sort(*flags):
        command = [build / "nibble", "sort", tmp_path / "keys.npy", "-o", tmp_path / "out.npy", *flags]
        # With no fast variant, the self-test has nothing to fail.
        bare = ["--no-subgroups", "--no-integer-dot"]
        return compilers.run_on_stub(compilers.CHIPS["rdna2"], *command, *bare, env={"HOME": str(tmp_path)}).stderr

    assert sort() == ""
    (file,) = (tmp_path / ".cache/nibble").iterdir()
    assert "NAVI21" in file.name and "Mesa" in file.name
    kept, identity = file.read_bytes(), file.stat().st_ino
    assert sort() == "" and file.stat().st_ino == identity

    file.write_bytes(kept[:-1] + bytes([kept[-1] ^ 1]))
    assert "ignoring the stored cache of pipelines and tuning: it is damaged" in sort()
    assert file.stat().st_size == len(kept) and sort() == ""
    assert "sort_pass; threads = " in sort("--statistics")
