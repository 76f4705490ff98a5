"""No include or call runs upward through the layers, and no files call each other in a circle."""

import json

import layers
import pytest
from building import CC, ONCE, ROOT, need, output_of, public_functions

pytestmark = ONCE


def assert_none(faults):
    assert not faults, "\n".join(faults)


@pytest.fixture(scope="module")
def calls(build):
    need("nm")
    found = layers.calls(ROOT.resolve(), build)
    assert {layers.layer_of(user) for user, _ in found} >= {"apps", "src/engine", "src/gpu/vulkan", "src/text"}
    return found


def test_no_include_runs_upward():
    assert_none(layers.wrong_includes(ROOT.resolve()))


def test_no_call_runs_upward(calls):
    assert_none(layers.wrong_calls(calls, public_functions("nibble")))


def test_no_files_call_each_other_in_a_circle(calls):
    assert_none(layers.circles(calls))


def plant(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_planted_includes_are_seen(tmp_path):
    files = {
        "include/nibble/base.h": "",
        "src/base/low.h": '#include <stdio.h>\n#include "nibble/base.h"\n#include "../engine/high.h"\n',
        "src/engine/high.h": '#include "base/low.h"\n',
        "src/gpu/seam.c": '#include "vulkan/device.h"\n',
        "src/gpu/vulkan/device.h": "",
        "src/gpu/webgpu/device.c": '#include "gpu/vulkan/device.h"\n',
        "src/kernels/product.wgsl": '#include "ops/rope.wgsl"\n',
        "src/ops/rope.wgsl": "",
        "src/stray/file.c": "",
        "apps/common/cli.h": '#include "nibble/base.h"\n',
        "apps/main.c": '#include "common/cli.h"\n#  include <base/low.h>\n',
    }
    plant(tmp_path, files)
    assert layers.wrong_includes(tmp_path) == [
        "apps/main.c includes src/base/low.h",
        "src/base/low.h includes src/engine/high.h",
        "src/gpu/seam.c includes src/gpu/vulkan/device.h",
        "src/gpu/webgpu/device.c includes src/gpu/vulkan/device.h",
        "src/kernels/product.wgsl includes src/ops/rope.wgsl",
        "src/stray/file.c is in no layer",
    ]


def test_planted_calls_are_seen(tmp_path):
    """Each file defines one function, named as the file is, and declares by itself those that it calls."""
    need(CC, "nm")
    callees = {
        "apps/front": ["high", "low"],
        "src/base/low": ["high"],
        "src/engine/high": ["first"],
        "src/model/first": ["second"],
        "src/model/second": ["third"],
        "src/model/third": ["first"],
    }
    commands = []
    for stem, names in callees.items():
        body = "".join(f"void {name}(void); {name}();" for name in names)
        plant(tmp_path, {f"{stem}.c": f"void {stem.split('/')[-1]}(void) {{ {body} }}\n"})
        output_of(CC, "-c", tmp_path / f"{stem}.c", "-o", tmp_path / f"{stem}.o")
        commands.append({"directory": str(tmp_path), "file": str(tmp_path / f"{stem}.c"), "output": f"{stem}.o"})
    plant(tmp_path, {"compile_commands.json": json.dumps(commands)})

    calls = layers.calls(tmp_path, tmp_path)
    assert layers.wrong_calls(calls, public={"high"}) == [
        "apps/front.c uses low of src/base/low.c",
        "src/base/low.c uses high of src/engine/high.c",
    ]
    assert layers.circles(calls) == [
        "src/model/first.c uses second of src/model/second.c, which leads back to it",
        "src/model/second.c uses third of src/model/third.c, which leads back to it",
        "src/model/third.c uses first of src/model/first.c, which leads back to it",
    ]
