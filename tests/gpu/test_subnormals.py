"""Results on a driver that flushes subnormal f16 values, which a layer imitates by rewriting every shader's SPIR-V.

wgpu-native runs on Vulkan, so the layer reaches the WGSL too.
"""

import json
import re
from pathlib import Path

import pytest
from accuracy import assert_matches
from formats.tiny_models import Tiny, reference_logits, reference_model, write_gguf

SOURCES = Path(__file__).parents[2] / "src"


@pytest.fixture
def flushing(build, tmp_path):
    """The environment of such a driver, which may spare the first few shaders."""
    layer = {"name": "VK_LAYER_NIBBLE_faults", "type": "GLOBAL", "description": "", "implementation_version": "1"}
    layer |= {"library_path": str(build / "tests/libfaults_layer.so"), "api_version": "1.4.0"}
    (tmp_path / "faults.json").write_text(json.dumps({"file_format_version": "1.1.0", "layer": layer}))
    env = {"VK_INSTANCE_LAYERS": layer["name"], "VK_ADD_LAYER_PATH": str(tmp_path)}
    return lambda spared=0: env | {"NIBBLE_FLUSH_F16": str(spared)}


@pytest.mark.webgpu
@pytest.mark.parametrize("driver", ["keeps", "flushes", "flushes in all but the probe"])
def test_the_self_test_finds_out(program, backend, flushing, driver):
    env = {} if driver == "keeps" else flushing(spared=int("probe" in driver))
    done = program("tests/gpu_subnormals", env=env | {"NIBBLE_TEST_RUN": "every feature"})
    assert done.stdout.count(b"OK ]") == 3


@pytest.mark.webgpu("webgpu")
def test_linear_matches(program, backend, flushing):
    env = flushing() | {"NIBBLE_TEST_RUN": "every feature", "NIBBLE_TEST_NAME": "subnormal*"}
    assert program("tests/gpu_linear", env=env).stdout.count(b"OK ]") == 3


@pytest.mark.webgpu("webgpu")
def test_a_model_with_subnormal_scales_and_values_matches(logits, backend, flushing, tmp_path):
    """Q6_K has subnormal scales as it is. The gains make the values in the KV cache subnormal too."""
    shape = Tiny(layers=1, width=256, ffn=256, heads=4, kv_heads=1, gains={"attn_v": 2e-5, "attn_output": 5e4})
    path = write_gguf(tmp_path / "tiny.gguf", shape, {"default": "Q6_K", "attn_v": "F32", "attn_output": "F32"})
    ids = [5, 17, 3, 99]
    out, expected = logits(path, ids, "--step", env=flushing()), reference_logits(reference_model(path), ids)
    assert_matches(out, expected)


def test_only_the_common_code_and_the_probe_use_the_drivers_conversions():
    shaders = [path for path in SOURCES.rglob("*") if path.suffix in (".comp", ".glsl", ".wgsl")]
    users = {path.stem for path in shaders if re.search(r"pack(Half2x16|2x16float)", path.read_text())}
    assert users == {"common", "probe"}
