"""Loads the C library, and turns its failures into exceptions. ctypes releases the GIL for each call."""

import ctypes
import logging
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nibble import _abi as abi

_beside = Path(__file__).with_name("libnibble.dll" if sys.platform == "win32" else "libnibble.so")
library = ctypes.CDLL(os.environ.get("NIBBLE_LIBRARY") or str(_beside))
for _name, (_result, *_parameters) in abi.FUNCTIONS.items():
    getattr(library, _name).restype = _result
    getattr(library, _name).argtypes = _parameters


class Error(Exception):
    """A failure in the C library, or in finding a model. `str()` of it is a sentence that names the cause."""

    def __init__(self, message: str, status: abi.Status) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


def call(function: Any, *arguments: Any) -> None:
    """Calls a function that can fail, with `arguments` and then a place for its error."""
    error = abi.nib_error()
    if status := function(*arguments, ctypes.byref(error)):
        raise Error(error.message.decode(errors="replace"), abi.Status(status))


def create(owner: ExitStack, function: Any, destroy: Any, *arguments: Any) -> ctypes.c_void_p:
    """Calls a function that makes a handle. `owner` has it beforehand, so that Ctrl-C cannot come in between."""
    handle = ctypes.c_void_p()
    owner.callback(destroy, handle)
    call(function, *arguments, ctypes.byref(handle))
    return handle


def encode(text: str | None, name: str) -> bytes | None:
    """For a C string, which a NUL would cut short in silence."""
    if text is None:
        return None
    if not isinstance(text, str):
        raise TypeError(f"{name} needs to be a string, not {type(text).__name__}")
    if "\0" in text:
        raise ValueError(f"{name} may not hold a NUL")
    return text.encode()


def choose(members: Any, value: str, name: str) -> int:
    """The member of an enum that `value` names, in any case."""
    choices: Mapping[str, int] = members.__members__
    if str(value).upper() not in choices:
        raise ValueError(f"{name} is {value!r}, needs to be one of: {', '.join(choices).lower()}")
    return choices[value.upper()]


@abi.nib_log_fn  # type: ignore[untyped-decorator]
def log(_user: int | None, level: int, message: bytes) -> None:
    severity = logging.WARNING if level == abi.NIB_LOG_WARNING else logging.INFO
    logging.getLogger("nibble").log(severity, "%s", message.decode(errors="replace"))
