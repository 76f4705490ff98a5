"""As much of `./dev compilers` as is quick, and what else needs a driver that compiles as a GPU's does."""

import os
import subprocess

import compare_serving
import numpy as np
import pytest
from formats.tiny_models import Tiny, write_gguf
from gpu import compilers
from serve.servers import Server

pytestmark = pytest.mark.long

BARE = "--no-subgroups", "--no-integer-dot"  # with no fast variant, the self-test has nothing to fail


@pytest.fixture(autouse=True)
def mesa(program):
    if not {"CI", "NIBBLE_MESA"} & os.environ.keys():
        pytest.skip("needs Mesa's drivers and stubs: set NIBBLE_MESA to where they are unpacked")


@pytest.mark.parametrize("chip, model", [("rdna3", "llama"), ("rdna4", "qwen3.5"), ("adreno750", "mixture")])
def test_nothing_spills(build, tmp_path, chip, model):
    path = compilers.write_hollow_model(compilers.MODELS[model], tmp_path / "model.gguf")
    device, pipelines = compilers.compile_model(build, compilers.CHIPS[chip], path, sequences=4)
    assert ("tuning adreno; features 3" if chip == "adreno750" else "tuning amd; features 7") in device
    assert {"matvec", "attend", "sample"} <= {p.shader for p in pipelines}
    assert all(p.get(compilers.REGISTERS) and p.get(compilers.OCCUPANCY) for p in pipelines)
    assert [p.line for p in pipelines if p.get(compilers.SPILLS)] == []


def test_shaders_translate_to_metal(build):
    count, faults = compilers.metal_faults(build)
    assert count > 50 and not faults


def test_an_unoptimized_call_in_metal_is_a_fault(tmp_path):
    source, module = tmp_path / "precise.comp", tmp_path / "precise.spv"
    source.write_text(
        "#version 460\nlayout(binding = 0) buffer b { float v[]; };\n"
        "void main() { precise float difference = v[0] - v[1]; v[2] = difference; }\n"
    )
    subprocess.run(["glslc", source, "-o", module], check=True)
    assert "not optimized: spvFSub" in compilers.metal_fault(module)


def test_the_command_keeps_its_pipelines_and_ignores_a_damaged_file(build, tmp_path):
    np.save(tmp_path / "keys.npy", np.arange(5000, dtype=np.uint32))

    def sort(*flags):
        command = [build / "nibble", "sort", tmp_path / "keys.npy", "-o", tmp_path / "out.npy", *flags]
        return compilers.run_on_stub(compilers.CHIPS["rdna2"], *command, *BARE, env={"HOME": str(tmp_path)}).stderr

    assert sort() == ""
    (file,) = (tmp_path / ".cache/nibble").iterdir()
    assert "NAVI21" in file.name and "Mesa" in file.name
    kept, identity = file.read_bytes(), file.stat().st_ino
    assert sort() == "" and file.stat().st_ino == identity

    file.write_bytes(kept[:-1] + bytes([kept[-1] ^ 1]))
    assert "ignoring the stored cache of pipelines and tuning: it is damaged" in sort()
    assert file.stat().st_size == len(kept) and sort() == ""
    assert "sort_pass; threads = " in sort("--statistics")


def test_the_server_has_compiled_and_stored_every_pipeline_when_it_listens(build, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", Tiny(layers=1, vocabulary=1000, context=768), "Q4_0")
    command = [build / "nibble", "serve", model, "--port", "0", "--parallel", "8", "--statistics", *BARE]
    start = compilers.on_stub(compilers.CHIPS["rdna2"], *command, env={"HOME": str(tmp_path)})
    server = Server(start, tmp_path / "log", {})
    try:
        assert list((tmp_path / ".cache/nibble").iterdir())
        compare_serving.mixed(server.port, requests=24)
        server.post(prompt=[1, 2, 3], max_tokens=3, temperature=0, logprobs=2)
        server.stop()
    finally:
        server.process.kill()
    before, after = server.log.read_text().split("Serving on")
    assert "matmul for qkv; threads = " in before and "; threads = " not in after
