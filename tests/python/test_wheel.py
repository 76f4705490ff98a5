"""The wheel: what it holds, whether it agrees with the C headers, and a script that uses it."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from enum import IntEnum

from building import CC, ONCE, ROOT, output_of
from releasing import GLIBC, LICENCES, NO_TOOLCHAIN, VERSION, needed_libraries

pytestmark = ONCE


def test_it_holds_the_engine_types_and_licences(installed, package):
    assert package.__version__ == VERSION
    assert (installed / "nibble/py.typed").exists()
    assert needed_libraries(installed / "nibble/libnibble.so") <= GLIBC
    (info,) = installed.glob("*.dist-info")
    assert {path.name for path in info.rglob("licenses/*")} == LICENCES | {"LICENSE"}
    assert re.search(r"Tag: py3-none-manylinux_2_\d+_x86_64", (info / "WHEEL").read_text())


def test_structs_and_enums_are_the_headers(package, tmp_path):
    claims = ["NIB_LOG_WARNING == " + str(package._abi.NIB_LOG_WARNING)]
    for name, kind in vars(package._abi).items():
        if isinstance(kind, type) and issubclass(kind, IntEnum):
            prefix = "NIB_" if name == "Status" else f"NIB_{name.upper()}_"
            claims += [f"{prefix}{member.name} == {member.value}" for member in kind]
        elif name.startswith("nib_") and issubclass(kind, ctypes.Structure):
            # A struct may have gained members, but not within the size that Python gives for it.
            claims.append(f"sizeof({name}) >= {ctypes.sizeof(kind)}")
            for member, member_type in kind._fields_:
                claims.append(f"offsetof({name}, {member}) == {getattr(kind, member).offset}")
                claims.append(f"sizeof((({name} *)0)->{member}) == {ctypes.sizeof(member_type)}")
                is_float = int(member_type is ctypes.c_float)
                claims.append(f"_Generic((({name} *)0)->{member}, float: 1, default: 0) == {is_float}")
    assert len(claims) > 400
    headers = [path.name for path in (ROOT / "include/nibble").iterdir() if path.stem not in ("vulkan", "webgpu")]
    lines = [*(f"#include <nibble/{name}>" for name in headers), *(f'_Static_assert({claim}, "");' for claim in claims)]
    (tmp_path / "claims.c").write_text("\n".join(lines))
    output_of(CC, "-fsyntax-only", f"-I{ROOT}/include", tmp_path / "claims.c")


def test_functions_have_the_headers_parameters(package):
    text = "".join(path.read_text() for path in (ROOT / "include/nibble").iterdir())
    plain = {"nib_status": ctypes.c_int, "void": None, "size_t": ctypes.c_size_t, "uint64_t": ctypes.c_uint64}
    plain |= {
        "uint32_t": ctypes.c_uint32,
        "bool": ctypes.c_bool,
        "float": ctypes.c_float,
        "nib_span": package._abi.nib_span,
    }
    for name, kinds in package._abi.FUNCTIONS.items():
        result, parameters = re.search(rf"NIB_API ([^(;]*)\b{name}\(([^)]*)\)", text).groups()
        declared = [result, *(parameter for parameter in parameters.split(",") if parameter != "void")]
        for words, kind in zip(declared, kinds, strict=True):
            if "*" in words:
                assert kind not in plain.values(), name
            else:
                assert kind is plain[words.split()[0]], name


def test_a_script_answers_as_the_command_does_and_stops_on_ctrl_c(installed, nibble, model, tmp_path):
    script = """if True:
        import sys, nibble
        model = nibble.Model(sys.argv[1])
        print(repr(str(model.chat([{"role": "user", "content": "Hi"}], max_tokens=8, temperature=0))), flush=True)
        while True:
            model.chat("Hi")"""
    expected = nibble("run", model, "Hi", "-n", 8, "--temp", 0).stdout.decode()
    env = os.environ | NO_TOOLCHAIN | {"PYTHONPATH": str(installed), "VK_INSTANCE_LAYERS": ""}
    how = {"cwd": tmp_path, "env": env, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, model], **how) as child:
        try:
            assert child.stdout.readline() == repr(expected.removesuffix("\n")) + "\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[1].endswith("KeyboardInterrupt\n")
        finally:
            child.kill()
    assert child.returncode == -signal.SIGINT
