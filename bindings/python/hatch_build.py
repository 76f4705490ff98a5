"""Puts the engine into the wheel. Unless NIBBLE_PREBUILT names an installed one, `./dev library` builds it."""

import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

OLDEST_GLIBC = 17  # of 2.x, that pip knows on every processor


def build_engine(root: Path) -> Path:
    if platform.system() != "Linux":
        raise RuntimeError("nibble builds from source only on Linux: install a wheel from `./dev package`")
    prefix = root / "build-package/engine"
    # pip hides Python's own packages from a build, and conda is written in Python.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(["bash", root / "dev", "library", prefix], check=True, env=env)
    return prefix


def linux_tag(library: Path) -> str:
    """The library needs only glibc, so the newest symbol that it takes from there decides where it runs."""
    versions = [int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", library.read_bytes())]
    return f"manylinux_2_{max(OLDEST_GLIBC, *versions)}_{platform.machine()}"


class EngineHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("nibble has no editable install: see 'Working on it' in docs/python.md")
        prefix = Path(os.environ.get("NIBBLE_PREBUILT") or build_engine(Path(self.root)))
        library, system = prefix / "bin/libnibble.dll", "win_amd64"
        name = library.name
        if not library.exists():
            library, name = (prefix / "lib/libnibble.so").resolve(strict=True), "libnibble.so"
            system = linux_tag(library)
        build_data.update(pure_python=False, tag=f"py3-none-{system}")
        build_data["force_include"][str(library)] = f"nibble/{name}"
        for library_name in ("json-c", "pcre2", "utf8proc"):
            licence = prefix / f"share/doc/nibble/licenses/{library_name}.txt"
            build_data["extra_metadata"][str(licence)] = f"licenses/{licence.name}"
