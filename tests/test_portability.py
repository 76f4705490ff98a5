"""The Windows archive, and compiling for 64-bit Arm Linux. check_release.py runs the first under Wine."""

import re
import subprocess

import pytest
from building import (
    EXAMPLES,
    HEADERS,
    ONCE,
    ROOT,
    cmake_build,
    global_symbols,
    need,
    output_of,
    public_functions,
    quickly,
)
from releasing import LICENCES, Release, build_as_msvc

pytestmark = ONCE
MINGW = "x86_64-w64-mingw32"
PORTABLE = [path for path in sorted((ROOT / "src").rglob("*.[ch]")) if not path.stem.endswith(("_posix", "_windows"))]
ISO_HEADERS = """assert ctype errno float inttypes limits math setjmp stdalign stdarg stdatomic stdbool stddef stdint
    stdio stdlib stdnoreturn string time"""
OTHERS_HEADERS = ["json-c/json.h", "json-c/json_visit.h", "pcre2.h", "utf8proc.h", "vulkan/vulkan_core.h", "wgpu.h"]


@pytest.fixture(scope="module")
def windows(build, tmp_path_factory):
    return Release(build, tmp_path_factory).unpacked("windows")


def link_either_kind(prefix, triple, library, source, out):
    for kind in ([], ["--static"]):
        flags = output_of("pkg-config", "--cflags", "--libs", *kind, prefix / f"lib/pkgconfig/{library}.pc")
        output_of(f"{triple}-gcc", *kind, source, "-o", out, *flags.split())


def write_opener(folder):
    (folder / "main.c").write_text(
        "#include <nibble/gpu.h>\nint main(void) { nib_gpu *g; return nib_gpu_open(0, &g, 0); }"
    )
    return folder / "main.c"


@pytest.mark.parametrize("library", HEADERS)
def test_a_dll_exports_its_api_and_needs_only_the_system(windows, library, tmp_path):
    dump = output_of(f"{MINGW}-objdump", "--private-headers", windows / f"bin/lib{library}.dll")
    exports = dump.split("[Ordinal/Name Pointer] Table")[1].split("\n\n")[0]
    assert set(re.findall(r"(\w+)$", exports, re.MULTILINE)) - {"Name"} == public_functions(library)
    seeds_hashes = {"ADVAPI32.dll"} if library == "nibble" else set()
    assert set(re.findall(r"DLL Name: (\S+)", dump)) == {"KERNEL32.dll", "msvcrt.dll"} | seeds_hashes
    names = global_symbols(windows / f"lib/lib{library}.a", f"{MINGW}-nm")
    assert not [name for name in names if not name.startswith(("nib_", ".refptr.nib_", ".refptr.__imp_"))]
    source = EXAMPLES / "generate.c" if library == "nibble" else write_opener(tmp_path)
    link_either_kind(windows, MINGW, library, source, tmp_path / "main")


def test_the_windows_archive_has_the_licences_and_the_example(windows):
    assert {path.name for path in (windows / "share/doc/nibble/licenses").iterdir()} == LICENCES
    assert (windows / "bin/generate.exe").exists()
    assert (windows / "bin/libnibble.dll").stat().st_size < 8_000_000


def test_a_project_for_msvc_links_the_dll(windows, tmp_path):
    program = build_as_msvc(windows, tmp_path)
    dump = output_of(f"{MINGW}-objdump", "--private-headers", program)
    assert re.findall(r"DLL Name: (\S+)", dump) == ["libnibble.dll"] and "nib_escape" in dump


def test_the_kernels_build_for_arm(build, tmp_path):
    need("aarch64-linux-gnu-gcc", "pkg-config")
    options = ["-DNIBBLE_ENGINE=OFF", "-DBUILD_SHARED_LIBS=ON", "-DNIBBLE_WERROR=ON", "-DCMAKE_INSTALL_LIBDIR=lib"]
    cmake_build(
        ROOT, tmp_path / "build", f"--toolchain={ROOT}/cmake/cross/linux-aarch64.cmake", *options, *quickly(build)
    )
    output_of("cmake", "--install", tmp_path / "build", "--prefix", tmp_path)
    link_either_kind(tmp_path, "aarch64-linux-gnu", "nibble-kernels", write_opener(tmp_path), tmp_path / "main")
    library = tmp_path / "lib/libnibble-kernels.so"
    assert "AArch64" in output_of("aarch64-linux-gnu-readelf", "--file-header", library)
    assert global_symbols(library, "aarch64-linux-gnu-nm") == public_functions("nibble-kernels")


def test_a_cross_build_finds_none_of_the_hosts_libraries(build, tmp_path):
    need(f"{MINGW}-gcc", "pkg-config")
    output_of("pkg-config", "--exists", "json-c")
    toolchain = f"--toolchain={ROOT}/cmake/cross/windows-x86_64.cmake"
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", toolchain, *quickly(build)], capture_output=True
    )
    assert done.returncode and b"json-c" in done.stderr


def test_the_engine_includes_no_header_of_a_system():
    """mingw has unistd.h and pthread.h too, so compiling would not notice them."""
    allowed = {f"{name}.h" for name in ISO_HEADERS.split()} | set(OTHERS_HEADERS)
    for path in PORTABLE:
        assert set(re.findall(r"#\s*include <(.*)>", path.read_text())) <= allowed, path
