"""Compiling for Windows and for 64-bit Arm Linux. Nothing here runs what it builds."""

import re

from building import ONCE, ROOT, cached, cmake_build, global_symbols, need, output_of, public_functions, quickly

pytestmark = ONCE
MINGW = "x86_64-w64-mingw32"
PORTABLE = [path for path in sorted((ROOT / "src").rglob("*.[ch]")) if not path.stem.endswith(("_posix", "_windows"))]
ISO_HEADERS = """assert ctype errno float inttypes limits math setjmp stdalign stdarg stdatomic stdbool stddef stdint
    stdio stdlib stdnoreturn string time"""
OTHERS_HEADERS = ["json-c/json.h", "json-c/json_visit.h", "pcre2.h", "utf8proc.h", "vulkan/vulkan_core.h", "wgpu.h"]


def cross_build(build, folder, toolchain, triple):
    """Builds and installs both kinds of the kernels library, and links a program with each."""
    need(f"{triple}-gcc", "pkg-config")
    options = ["-DNIBBLE_ENGINE=OFF", "-DBUILD_SHARED_LIBS=ON", "-DNIBBLE_WERROR=ON", "-DCMAKE_INSTALL_LIBDIR=lib"]
    cmake_build(ROOT, folder / "build", f"--toolchain={ROOT}/cmake/cross/{toolchain}.cmake", *options, *quickly(build))
    output_of("cmake", "--install", folder / "build", "--prefix", folder)
    (folder / "main.c").write_text(
        "#include <nibble/gpu.h>\nint main(void) { nib_gpu *g; return nib_gpu_open(0, &g, 0); }"
    )
    for kind in ([], ["--static"]):
        flags = output_of("pkg-config", "--cflags", "--libs", *kind, folder / "lib/pkgconfig/nibble-kernels.pc")
        output_of(f"{triple}-gcc", *kind, folder / "main.c", "-o", folder / "main", *flags.split())


def test_the_kernels_build_for_windows(build, tmp_path):
    cross_build(build, tmp_path, "windows-x86_64", MINGW)
    dump = output_of(f"{MINGW}-objdump", "--private-headers", tmp_path / "bin/libnibble-kernels.dll")
    exports = dump.split("[Ordinal/Name Pointer] Table")[1].split("\n\n")[0]
    assert set(re.findall(r"(\w+)$", exports, re.MULTILINE)) - {"Name"} == public_functions("nibble-kernels")
    assert set(re.findall(r"DLL Name: (\S+)", dump)) == {"KERNEL32.dll", "msvcrt.dll"}


def test_the_kernels_build_for_arm(build, tmp_path):
    cross_build(build, tmp_path, "linux-aarch64", "aarch64-linux-gnu")
    library = tmp_path / "lib/libnibble-kernels.so"
    assert "AArch64" in output_of("aarch64-linux-gnu-readelf", "--file-header", library)
    assert global_symbols(library, "aarch64-linux-gnu-nm") == public_functions("nibble-kernels")


def test_the_engine_includes_no_header_of_a_system():
    """mingw has unistd.h and pthread.h too, so compiling would not notice them."""
    allowed = {f"{name}.h" for name in ISO_HEADERS.split()} | set(OTHERS_HEADERS)
    for path in PORTABLE:
        assert set(re.findall(r"#\s*include <(.*)>", path.read_text())) <= allowed, path


def test_the_engine_compiles_for_windows_in_strict_c(build):
    need(f"{MINGW}-gcc", "pkg-config")
    sources = [path for path in PORTABLE if path.suffix == ".c"] + sorted((ROOT / "src").rglob("*_windows.c"))
    folders = [cached(build, "VULKAN_HEADERS")]
    for name in ("json-c", "libpcre2-8", "libutf8proc"):
        folders.append(output_of("pkg-config", "--variable=includedir", name).strip())
    if cached(build, "WEBGPU_HEADERS").endswith("NOTFOUND"):
        sources = [path for path in sources if path.parent.name != "webgpu"]
    else:
        folders.append(cached(build, "WEBGPU_HEADERS"))
    flags = ["-fsyntax-only", "-std=c11", "-Wall", "-Wpedantic", "-Werror", "-D__USE_MINGW_ANSI_STDIO"]
    flags += ['-DNIB_VERSION=""', "-DNIB_SHADER_FEATURES=0", f"-I{ROOT}/include", f"-I{ROOT}/src"]
    output_of(f"{MINGW}-gcc", *flags, *(f"-idirafter{folder}" for folder in folders), *sources)
