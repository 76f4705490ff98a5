"""The Linux archive, unpacked elsewhere; and the source archive, fetched by another project."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from building import (
    CC,
    EXAMPLES,
    HEADERS,
    ONCE,
    ROOT,
    cached,
    global_symbols,
    need,
    output_of,
    public_functions,
)
from releasing import GLIBC, LICENCES, NO_TOOLCHAIN, Release, needed_libraries

pytestmark = ONCE
CXX = os.environ.get("CXX", "c++")
QUESTION = "What is a nibble?"
PROJECT = "cmake_minimum_required(VERSION 3.21)\nproject(consumer C)\n"


@pytest.fixture(scope="module")
def package(build, tmp_path_factory):
    return Release(build, tmp_path_factory).unpacked("linux")


@pytest.fixture(scope="module")
def sources(build, tmp_path_factory):
    return Release(build, tmp_path_factory).unpacked("source")


@pytest.fixture(scope="module")
def answers(program, model):
    """Checks that a build of generate.c says what the one in the build under test does."""
    unvalidated = {"VK_INSTANCE_LAYERS": ""}  # other tests validate these calls, which doubles their time
    expected = program("examples/generate", model, QUESTION, env=unvalidated).stdout
    assert expected.strip()

    def check(path, is_shared):
        assert ("libnibble.so.0" in output_of("readelf", "--dynamic", path)) == is_shared
        assert program(path, model, QUESTION, env=unvalidated).stdout == expected

    return check


def write_consumer(folder, finding, *targets):
    shutil.copy(EXAMPLES / "generate.c", folder)
    programs = [f"add_executable(by-{t} generate.c)\ntarget_link_libraries(by-{t} nibble::{t})\n" for t in targets]
    (folder / "CMakeLists.txt").write_text(PROJECT + finding + "\n" + "".join(programs))


def build_without_toolchain(source, *options):
    """With the system's compiler, and with no pkg-config or glslc to be found."""
    need("cmake", "ninja", "/usr/bin/cc")
    cmake, ninja = shutil.which("cmake"), shutil.which("ninja")
    lacking = ["-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON", "-DGLSLC=/bin/false", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
    output_of(cmake, "-S", source, "-B", source / "build", "-GNinja", *lacking, *options, env=NO_TOOLCHAIN)
    output_of(cmake, "--build", source / "build", env=NO_TOOLCHAIN)


def test_cmake_links_either_kind(package, answers, tmp_path):
    write_consumer(tmp_path, "find_package(nibble 0.1 REQUIRED COMPONENTS static)", "nibble", "nibble-static")
    build_without_toolchain(tmp_path, f"-DCMAKE_PREFIX_PATH={package}")
    answers(tmp_path / "build/by-nibble", is_shared=True)
    answers(tmp_path / "build/by-nibble-static", is_shared=False)


def test_cmake_finds_the_kernels_alone(package, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""{PROJECT}
        find_package(nibble REQUIRED COMPONENTS kernels static)
        add_executable(version version.c)
        target_link_libraries(version nibble::nibble-kernels-static)""")
    (tmp_path / "version.c").write_text("#include <nibble/base.h>\nint main(void) { return !nib_version(); }\n")
    build_without_toolchain(tmp_path, f"-DCMAKE_PREFIX_PATH={package}")
    output_of(tmp_path / "build/version")


def test_the_engine_needs_only_the_c_library(package):
    for library in HEADERS:
        assert needed_libraries(package / f"lib/lib{library}.so") <= GLIBC
    assert {path.name for path in (package / "share/doc/nibble/licenses").iterdir()} >= LICENCES


def test_no_library_names_the_checkout(package):
    for path in (package / "lib").rglob("*"):
        assert path.is_dir() or not re.search(re.escape(bytes(ROOT)) + rb"|\.toolchain", path.read_bytes()), path


def pkg_config(package, library, is_shared):
    """The flags, with no other package's .pc file in sight."""
    need("pkg-config")
    env = {"PKG_CONFIG_PATH": "", "PKG_CONFIG_LIBDIR": str(package / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", *["--static"] * (not is_shared), library, env=env)
    if is_shared:
        return [*shlex.split(flags), f"-Wl,-rpath,{package}/lib"]
    return [f"-l:lib{library}.a" if flag == f"-l{library}" else flag for flag in shlex.split(flags)]


def test_pkg_config_links_either_kind_beside_a_programs_own_libraries(package, answers, tmp_path):
    """If the engine called these, it would crash; and a name that both define would not link."""
    names = ["json_tokener_parse_ex", "json_object_put", "pcre2_compile_8", "utf8proc_iterate"]
    (tmp_path / "own.c").write_text("".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in names))
    for is_shared in (True, False):
        sources = EXAMPLES / "generate.c", tmp_path / "own.c"
        output_of(CC, *sources, "-rdynamic", "-o", tmp_path / "generate", *pkg_config(package, "nibble", is_shared))
        answers(tmp_path / "generate", is_shared)


def test_fetch_content_builds_the_source_archive(sources, answers, tmp_path):
    archive = shutil.make_archive(tmp_path / "nibble", "tar", sources.parent, sources.name)
    finding = f"""include(FetchContent)
        FetchContent_Declare(nibble URL {archive})
        FetchContent_MakeAvailable(nibble)"""
    write_consumer(tmp_path, finding, "nibble")
    build_without_toolchain(tmp_path, "-Wno-dev")
    answers(tmp_path / "build/by-nibble", is_shared=False)
    assert needed_libraries(tmp_path / "build/by-nibble") <= GLIBC
    assert not [path for path in (sources / "prepared").rglob("*.*") if bytes(ROOT) in path.read_bytes()]


def test_a_packager_can_use_the_systems_libraries(sources, tmp_path):
    options = ["-DNIBBLE_BUNDLE=", "-DBUILD_SHARED_LIBS=ON", "-DNIBBLE_APPS=OFF", "-DNIBBLE_WEBGPU=OFF"]
    output_of("cmake", "-S", sources, "-B", tmp_path, "-GNinja", *options)
    private = re.search("Libs.private: (.*)", (tmp_path / "nibble.pc").read_text())[1].split()
    assert {"-ljson-c", "-lpcre2-8", "-lutf8proc"} <= set(private)
    assert "pcre2_compile.c" not in (tmp_path / "build.ninja").read_text()


def test_a_changed_source_is_refused(sources, tmp_path):
    shutil.copytree(sources / "prepared/sources", tmp_path / "sources")
    with open(next((tmp_path / "sources").glob("json-c*")), "ab") as archive:
        archive.write(b"more")
    command = ["cmake", "-S", sources, "-B", tmp_path / "build", "-GNinja", f"-DNIBBLE_BUNDLE={tmp_path}/sources"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and "has the SHA-256" in " ".join(done.stderr.split())


@pytest.mark.parametrize("library", HEADERS)
def test_it_exports_its_api_and_no_other_names(package, library):
    need("nm")
    assert global_symbols(package / f"lib/lib{library}.so") == public_functions(library)
    in_archive = global_symbols(package / f"lib/lib{library}.a")
    assert in_archive >= public_functions(library)
    assert not [name for name in in_archive if not name.startswith("nib_")]


@pytest.mark.parametrize("compiler, language", [(CC, "-xc -std=c11"), (CXX, "-xc++ -std=c++11")], ids=["c", "c++"])
def test_each_header_compiles_alone(package, build, compiler, language, tmp_path):
    need(compiler)
    names = sorted(path.name for path in (package / "include/nibble").iterdir())
    assert names == sorted(path.name for path in (ROOT / "include/nibble").iterdir())
    for name in names:
        first = "#include <vulkan/vulkan.h>\n" * (name == "vulkan.h")
        (tmp_path / name).write_text(f"{first}#include <nibble/{name}>\n")
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{package}/include"]
    flags.append("-idirafter" + cached(build, "VULKAN_HEADERS"))
    output_of(compiler, *flags, *language.split(), *(tmp_path / name for name in names))


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared", "static"])
def test_cpp_links_the_kernels(package, is_shared, tmp_path):
    need(CXX)
    (tmp_path / "main.cpp").write_text(
        "#include <stdio.h>\n#include <nibble/sort.h>\nint main() { puts(nib_version()); }"
    )
    output_of(CXX, tmp_path / "main.cpp", "-o", tmp_path / "main", *pkg_config(package, "nibble-kernels", is_shared))
    assert "nibble " + output_of(tmp_path / "main") == output_of(package / "bin/nibble", "--version")


@pytest.fixture(scope="module")
def helps(package):
    """Each command's lines of help for its arguments and options."""
    names = re.findall(r"^  (\w+)", output_of(package / "bin/nibble", "--help"), re.MULTILINE)
    assert "run" in names
    texts = {name: output_of(package / "bin/nibble", name, "--help-all") for name in names}
    return {name: re.findall(r"^  (.*)", text, re.MULTILINE) for name, text in texts.items()}


def test_the_manual_has_every_option(package, helps):
    source = (package / "share/man/man1/nibble.1").read_text()
    sections = {text.split()[1]: text for text in source.split("\n.SS ")[1:]}
    assert sections.keys() == helps.keys()
    for name, lines in helps.items():
        entries = re.findall(r"^\.TP\n(\\fB.*\n\\&.*)", sections[name], re.MULTILINE)
        plain = [re.sub(r"\\f[BIR]|\\&", "", entry).replace("\\-", "-").replace("\\e", "\\") for entry in entries]
        assert [entry.split() for entry in plain] == [line.split() for line in lines]


def test_bash_completes_commands_options_and_choices(package, helps):
    need("bash")
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        read -ra spec < <(complete -p nibble)
        "${spec[-2]}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """

    def complete(*words):
        completion = package / "share/bash-completion/completions/nibble"
        return output_of("bash", "-c", script, completion, package / "bin/nibble", *words).split()

    assert complete("") == ["--help", "--version", "help", *helps]
    assert complete("tok") == complete("help", "tok") == ["tokenize"]
    for name, lines in helps.items():
        assert complete(name, "-") == ["--help", "--help-all", *(line.split()[0] for line in lines if line[0] == "-")]
    assert complete("run", "--quant", "q") == complete("run", "--quant", "=", "q") == ["q4", "q8"]
    assert complete("run", "--backend", "=") == ["vulkan", "webgpu"]
    assert complete("run", "model") == []  # which leaves it to file names
