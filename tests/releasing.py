"""The release's files, unpacked outside the checkout: those in NIBBLE_DIST, or quick builds of the same recipes."""

import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from building import ROOT, cmake_build, need, output_of, quickly

DIST = os.environ.get("NIBBLE_DIST")
VERSION = re.search(r"project\(nibble VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
ENDINGS = {
    "linux": "linux-x86_64.tar.gz",
    "windows": "windows-x86_64.zip",
    "source": "source.tar.gz",
    "wheel": "*linux*.whl",
}
LICENCES = {"json-c.txt", "pcre2.txt", "utf8proc.txt"}
GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "ld-linux-x86-64.so.2"}
# The environment of someone who has a compiler, and none of the toolchain but its Vulkan driver.
NO_TOOLCHAIN = {"PATH": "/usr/bin:/bin", "CC": "cc", "CMAKE_PREFIX_PATH": "", "PKG_CONFIG_PATH": "", "LD_PRELOAD": ""}


def needed_libraries(path):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", path)))


def build_as_msvc(windows, folder):
    """A CMake project, with clang and lld in MSVC's mode and no C runtime. Its program's status is 42."""
    clang = os.environ.get("NIBBLE_CLANG", "clang")
    need(clang, "lld-link")
    (folder / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.21)
        project(consumer C)
        find_package(nibble REQUIRED)
        add_executable(main main.c)
        target_link_libraries(main nibble::nibble)""")
    (folder / "main.c").write_text("""#include <nibble/conversation.h>
        int start(void) { char out[8]; return nib_escape(out, sizeof out, "\\n", 1) && out[1] == 'x' ? 42 : 1; }""")
    settings = {
        "SYSTEM_NAME": "Windows",
        "PREFIX_PATH": windows,
        "BUILD_TYPE": "Release",
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "C_COMPILER": clang,
        "C_COMPILER_TARGET": "x86_64-pc-windows-msvc",
        "C_FLAGS": "-ffreestanding",
        "C_STANDARD_LIBRARIES": "",
        "EXE_LINKER_FLAGS": "-Wl,/entry:start,/nodefaultlib,/manifest:no",
    }
    cmake_build(folder, folder / "build", *(f"-DCMAKE_{name}={value}" for name, value in settings.items()))
    return folder / "build/main.exe"


class Release:
    """Each part is made once for all of pytest's workers. Its build folder is gone, and it has been moved."""

    def __init__(self, build, tmp_path_factory):
        base = tmp_path_factory.getbasetemp()
        self.build, self.base = build, base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def unpacked(self, part):
        folder = self.base / f"release-{part}"
        folder.mkdir(exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "ready").exists():
                (file,) = (Path(DIST) if DIST else self.pack(part, folder)).glob(f"nibble-{VERSION}-{ENDINGS[part]}")
                if part == "wheel":
                    output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "ready", file)
                else:
                    shutil.unpack_archive(file, folder / "top")
                    (top,) = (folder / "top").iterdir()
                    top.rename(folder / "ready")
        return folder / "ready"

    def pack(self, part, folder):
        need("cmake", "cpack", "ninja", *["x86_64-w64-mingw32-gcc", "llvm-dlltool"] * (part == "windows"))
        if not {"CI", "NIBBLE_SOURCES"} & os.environ.keys():
            pytest.skip("needs the pinned sources, in NIBBLE_SOURCES")
        if part in ("source", "wheel"):
            arguments = [self.build if part == "source" else self.unpacked("linux")]
        else:
            # The command's own libraries take minutes to build, so Linux's uses the toolchain's and Windows has none.
            extra = ["-DCMAKE_EXE_LINKER_FLAGS="] if part == "linux" else ["-DNIBBLE_WERROR=ON", "-DNIBBLE_APPS=OFF"]
            arguments = [folder / "build", *extra, *quickly(self.build)]
        output_of(ROOT / "tools/pack.sh", part, folder, *arguments)
        shutil.rmtree(folder / "build", ignore_errors=True)
        return folder
