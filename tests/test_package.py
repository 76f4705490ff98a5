"""The build under test, installed: its libraries' sizes, and building the examples against it as a user would."""

import os
import shlex
import shutil

import pytest
from building import CC, EXAMPLES, need, output_of

PRODUCT = b"16 32 48 64\n"
CONSUMER = f"""
cmake_minimum_required(VERSION 3.21)
project(consumer C)
find_package(nibble 0.1 REQUIRED)
find_package(Vulkan REQUIRED)
add_executable(own_device {EXAMPLES}/own_device.c)
target_link_libraries(own_device nibble::nibble-kernels Vulkan::Vulkan)
add_executable(generate {EXAMPLES}/generate.c)
target_link_libraries(generate nibble::nibble)
"""


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    if "CI" not in os.environ and not (shutil.which("cmake") and (build / "cmake_install.cmake").exists()):
        pytest.skip("needs CMake and the folder that it built in")
    prefix = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", build, "--prefix", prefix)
    return prefix


@pytest.fixture
def sanitizers(is_sanitized):
    return "-fsanitize=address,undefined" * is_sanitized


def test_the_example_uses_its_own_device(program):
    assert program("examples/own_device").stdout == PRODUCT


def test_no_library_is_loaded_from_the_current_folder(nibble, tmp_path, monkeypatch):
    (tmp_path / "libjson-c.so.5").write_text("not a library")
    monkeypatch.chdir(tmp_path)
    assert nibble("--version").stdout.startswith(b"nibble ")


def test_cmake_finds_it(program, prefix, sanitizers, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    options = ["-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={sanitizers}"]
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options)
    output_of("cmake", "--build", tmp_path / "build")
    assert program(tmp_path / "build/own_device").stdout == PRODUCT
    assert "missing.gguf" in program(tmp_path / "build/generate", "missing.gguf", "Hi", status=1).stderr


def test_pkg_config_finds_it(program, prefix, sanitizers, tmp_path):
    folders = [str(next(prefix.rglob("pkgconfig"))), os.environ.get("PKG_CONFIG_PATH", "")]
    flags = output_of("pkg-config", "--cflags", "--libs", "nibble", env={"PKG_CONFIG_PATH": ":".join(folders)})
    output_of(CC, EXAMPLES / "generate.c", "-o", tmp_path / "generate", *shlex.split(flags + sanitizers))
    assert "missing.gguf" in program(tmp_path / "generate", "missing.gguf", "Hi", status=1).stderr
    assert b"Usage: nibble" in program(prefix / "bin/nibble", "--help").stdout


@pytest.mark.long
@pytest.mark.runs_programs
@pytest.mark.parametrize("library, limit", [("nibble-kernels", 2_000_000), ("nibble", 5_000_000)])
def test_the_stripped_library_is_small(build, is_sanitized, library, limit, tmp_path):
    """The archive's objects are those of a shared build, so this saves compiling them again."""
    if is_sanitized:
        pytest.skip("needs a release build")
    need(CC)
    whole = ["-Wl,--whole-archive", build / f"lib{library}.a", "-Wl,--no-whole-archive"]
    output_of(CC, "-shared", "-s", *whole, "-o", tmp_path / "stripped.so")
    assert (tmp_path / "stripped.so").stat().st_size < limit
