"""The Windows archive, also under Wine; and compiling for 64-bit Arm Linux."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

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
from wine import on_windows, running_wine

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


def test_the_windows_engine_is_small_and_has_its_licences(windows):
    assert {path.name for path in (windows / "share/doc/nibble/licenses").iterdir()} >= LICENCES
    assert (windows / "bin/libnibble.dll").stat().st_size < 8_000_000


def test_programs_run_under_wine(windows, program, model, tmp_path):
    """They are one test, since each of pytest's workers would spend seconds on a prefix of its own."""
    (folder := tmp_path / "jeux vidéo 東京").mkdir()
    path, question = shutil.copy(model, folder / "modèle.gguf"), "Où est Köln?"
    expected = program("examples/generate", path, question, env={"VK_INSTANCE_LAYERS": ""}).stdout.decode()
    assert expected.strip()
    shutil.copy(windows / "bin/libnibble.dll", folder)
    (tmp_path / "prefix").mkdir()
    with running_wine(tmp_path / "prefix") as wine:
        for library in ("libnibble.dll.a", "libnibble.a"):
            inputs = EXAMPLES / "generate.c", f"-I{windows}/include", windows / "lib" / library
            output_of(f"{MINGW}-gcc", *inputs, "-o", folder / "generate.exe")
            assert wine.run(folder / "generate.exe", on_windows(path), question) == expected.replace("\r\n", "\n")
        wine.run(shutil.copy(build_as_msvc(windows, tmp_path), folder), status=42)
    shutil.rmtree(tmp_path / "prefix")


def test_the_command_compiles_for_windows(build, tmp_path):
    """Its libraries take minutes to build, so this borrows the host's headers, and links nothing."""
    need(f"{MINGW}-gcc", "pkg-config")
    for name, package in {
        "curl": "libcurl",
        "microhttpd.h": "libmicrohttpd",
        "json-c": "json-c",
        "utf8proc.h": "libutf8proc",
    }.items():
        (tmp_path / name).symlink_to(Path(output_of("pkg-config", "--variable=includedir", package).strip(), name))
    for package in ("libcurl", "libmicrohttpd", "json-c", "libpcre2-8", "libutf8proc"):
        (tmp_path / "lib/pkgconfig").mkdir(parents=True, exist_ok=True)
        fields = f"Name: {package}\nDescription: headers\nVersion: 99\nCflags: -isystem{tmp_path}\n"
        (tmp_path / f"lib/pkgconfig/{package}.pc").write_text(fields)
    options = [f"--toolchain={ROOT}/cmake/cross/windows-x86_64.cmake", f"-DCMAKE_FIND_ROOT_PATH={tmp_path}"]
    output_of("cmake", "-S", ROOT, "-B", tmp_path / "build", "-GNinja", "-DNIBBLE_WERROR=ON", *options, *quickly(build))
    commands = json.loads((tmp_path / "build/compile_commands.json").read_text())
    ours = [
        entry["command"]
        for entry in commands
        if entry["file"].startswith(f"{ROOT}/apps/") and entry["file"].endswith(".c")
    ]
    assert len(ours) > 50
    for command in ours:
        output_of(*shlex.split(command), "-fsyntax-only")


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
