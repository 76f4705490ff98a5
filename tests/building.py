"""What the tests of building, installing and linking share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
CC = os.environ.get("CC", "cc")
KERNEL_HEADERS = ["base.h", "gpu.h", "kernels.h", "layout.h", "sort.h", "vulkan.h", "webgpu.h"]
HEADERS = {
    "nibble-kernels": KERNEL_HEADERS,
    "nibble": [
        *KERNEL_HEADERS,
        "adapter.h",
        "chat.h",
        "constraint.h",
        "conversation.h",
        "embed.h",
        "file.h",
        "nibble.h",
        "source.h",
        "state.h",
        "text.h",
        "tune.h",
    ],
}

# Of the passes of ./dev test, only the first runs tests with both marks.
ONCE = [pytest.mark.long, pytest.mark.runs_programs]


def output_of(*command, env=None):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    if missing and "CI" not in os.environ:
        pytest.skip(f"needs {', '.join(missing)}")
    assert not missing


def cmake_build(source, folder, *options):
    need("cmake", "ninja")
    output_of("cmake", "-S", source, "-B", folder, "-GNinja", *options)
    output_of("cmake", "--build", folder)


def cached(build, variable):
    return re.search(rf"^{variable}:\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def quickly(build):
    """Options for another build of nibble, which compiles no shaders and does not optimize."""
    return [f"-DNIBBLE_SHADERS_FROM={build}", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_C_FLAGS_RELEASE=-O0"]


def public_functions(library):
    text = "".join((ROOT / "include/nibble" / name).read_text() for name in HEADERS[library])
    return set(re.findall(r"^NIB_API [^(]*\b(nib_\w+)\(", text, re.MULTILINE))


def global_symbols(path, nm="nm"):
    flags = ["--extern-only"] if path.suffix == ".a" else ["--dynamic"]
    lines = output_of(nm, "--defined-only", *flags, path).splitlines()
    return {fields[2] for fields in map(str.split, lines) if len(fields) == 3}
