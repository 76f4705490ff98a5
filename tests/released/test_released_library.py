"""Today's headers and libraries against those of release 0.1.0, whose declarations are kept in include/ here.

The released declarations become static assertions about today's, so the compiler does the comparing, for whatever
processor it targets. Additions pass; removals and changes fail.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from building import CC, HEADERS, ONCE, ROOT, cached, need, output_of
from formats.tiny_models import write_folder

HERE = Path(__file__).parent
RELEASED = {path.name: path.read_text() for path in sorted((HERE / "include/nibble").iterdir())}
# Programs allocate these, pass them by value or index arrays of them, and none says how large it is.
CANNOT_GROW = {"nib_error", "nib_span", "nib_logprob"}


def once(test):
    """For the tests that run none of the library's code, and so have nothing to show the sanitizers."""
    for mark in ONCE:
        test = mark(test)
    return test


def structs(header):
    """Each struct's body, by its name."""
    return dict(re.findall(r"typedef struct (\w+) \{(.*?)\} \1;", re.sub("//.*", "", header), re.DOTALL))


def members(body):
    names = []
    for declaration in body.split(";")[:-1]:
        function_pointer = re.findall(r"\(\*(\w+)\)", declaration)
        names += function_pointer or re.findall(r"(\w+)(?:\[\w+\])*\s*(?:,|$)", declaration)
    return names


def assertions(released, today):
    """Lines of C that compile after today's headers only if those keep all that one released header declares."""

    def require(condition, complaint):
        return f'_Static_assert({condition}, "{complaint}");'

    for name, value in re.findall(r"\b(NIB_\w+) = (\d+)", released):
        yield require(f"{name} == {value}", f"{name} has another value")
    for name in re.findall(r"typedef enum (\w+)", released):
        yield require(f"sizeof({name}) == sizeof(int)", f"{name} has another size")
    # C refuses a second declaration that differs from the first. The sizeof sees that there was a first.
    for declaration, name in re.findall(r"^(NIB_API [^(]*\b(\w+)\([^;]*;)", released, re.MULTILINE):
        yield require(f"sizeof &{name}", name) + declaration
    for declaration, name in re.findall(r"^(typedef [^{(;]*\b(\w+)(?:\([^;]*)?;)", released, re.MULTILINE):
        yield require(f"sizeof({name} *)", name) + declaration
    for result, name, parameters in re.findall(r"^static inline (\w+) (\w+)(\(.*\))", released, re.MULTILINE):
        yield f"{result} (*const released_{name}){parameters} = {name};"

    for name, body in structs(released).items():
        old = f"struct released_{name}"
        yield f"{old} {{{body}}};"
        if name in CANNOT_GROW:
            yield require(f"sizeof({name}) == sizeof({old})", f"{name} has another size")
        for member in members(body):
            types = ", ".join(f"__typeof__((({struct} *)0)->{member})" for struct in (name, old))
            yield require(f"offsetof({name}, {member}) == offsetof({old}, {member})", f"{name}.{member} has moved")
            yield require(f"__builtin_types_compatible_p({types})", f"{name}.{member} has another type")
        for member in set(members(today[name])) - set(members(body)):
            yield require(
                f"offsetof({name}, {member}) >= sizeof({old})",
                f"{name}.{member} starts inside the released struct or its padding: put it last, on 8 bytes",
            )


def with_its_includes(name):
    included = re.findall(r'#include "(.*)"', RELEASED[name])
    return {name}.union(*map(with_its_includes, included))


def complaints_about(name, include_folder, build):
    """What the compiler has against one of today's headers, which has to bring in all that the released one did."""
    today = structs("".join(path.read_text() for path in (include_folder / "nibble").iterdir()))
    lines = ["#include <vulkan/vulkan.h>"] * (name == "vulkan.h") + [f"#include <nibble/{name}>"]
    lines += [line for header in sorted(with_its_includes(name)) for line in assertions(RELEASED[header], today)]
    command = [CC, "-std=c11", "-Werror", "-fsyntax-only", "-xc", "-", f"-I{include_folder}"]
    command.append("-idirafter" + cached(build, "VULKAN_HEADERS"))
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    return done.stderr if done.returncode else ""


@once
@pytest.mark.parametrize("name", RELEASED)
def test_each_header_keeps_its_declarations(build, name):
    complaints = complaints_about(name, ROOT / "include", build)
    assert not complaints, complaints


@once
@pytest.mark.parametrize(
    "old, new, complaint",
    [
        ("bool logprobs;", "bool logprobs; uint64_t more;", None),
        ("NIB_OUTCOME_FULL = 5,", "NIB_OUTCOME_FULL = 5, NIB_OUTCOME_MORE = 6,", None),
        ("bool logprobs;", "bool logprobs; bool more;", "more starts inside the released struct"),
        ("bool profile;", "bool profile, more;", "more starts inside the released struct"),
        ("float value;", "float value, more;", "nib_logprob has another size"),
        ("layers, width", "width, layers", "layers has moved"),
        ("float top_p;", "uint32_t top_p;", "top_p has another type"),
        ("NIB_QUANT_Q8 = 2", "NIB_QUANT_Q8 = 4", "NIB_QUANT_Q8 has another value"),
        ("double budget", "float budget", "nib_context_record"),
        ("uint64_t done", "uint32_t done", "nib_progress_fn"),
        ("nib_sequence_reused", "nib_sequence_found", "nib_sequence_reused"),
    ],
)
def test_the_check_tells_additions_from_changes(build, tmp_path, old, new, complaint):
    shutil.copytree(HERE / "include", tmp_path / "include")
    assert old in RELEASED["nibble.h"]
    (tmp_path / "include/nibble/nibble.h").write_text(RELEASED["nibble.h"].replace(old, new))
    complaints = complaints_about("nibble.h", tmp_path / "include", build)
    assert complaint in complaints if complaint else not complaints


@once
@pytest.mark.parametrize("library", ["nibble-kernels", "nibble"])
def test_each_library_exports_its_released_functions(build, library):
    """A shared library exports the symbols that are global and visible in its objects, which this archive holds."""
    need("readelf")
    headers = "".join(RELEASED.get(name, "") for name in HEADERS[library])
    released = set(re.findall(r"^NIB_API [^(]*\b(\w+)\(", headers, re.MULTILINE))
    symbols = output_of("readelf", "--syms", "--wide", build / f"lib{library}.a")
    assert released and not released - set(re.findall(r"FUNC +GLOBAL +DEFAULT .*\d+ (\w+)$", symbols, re.MULTILINE))


@once
def test_the_old_program_uses_every_struct_that_can_grow():
    growing = {name for name, body in structs("".join(RELEASED.values())).items() if "struct_size" in body}
    source = (HERE / "old_program.c").read_text()
    assert set(re.findall(r"(\w+) \*\w+ = (?:WITH_JUNK|junk_structs)\(", source)) == growing


def test_an_old_program_runs_the_kernels(program):
    assert b"OK ]" in program("tests/old_program", "kernels").stdout


def test_an_old_program_runs_the_engine(program, model, shape, real_model, tmp_path):
    folder = write_folder(tmp_path / "floats", shape, tokenizer=real_model)
    assert b"OK ]" in program("tests/old_program", "engine", model, folder, tmp_path / "out.gguf").stdout


@pytest.mark.parametrize("backend", ["webgpu"], indirect=True)
@pytest.mark.webgpu("webgpu")
def test_an_old_program_brings_its_webgpu_device(program, backend):
    assert b"OK ]" in program("tests/old_program", "webgpu").stdout
