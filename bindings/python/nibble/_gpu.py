"""Opening a GPU."""

import functools
import weakref
from contextlib import ExitStack
from ctypes import byref
from typing import Literal

from nibble import _abi as abi
from nibble._c import choose, create, library, log


class Gpu:
    """A device, which stays open while anything uses it. They are numbered from the best, 0, to the worst."""

    name: str
    driver: str
    is_software: bool
    memory_bytes: int
    device_count: int

    def __init__(
        self, device: int = 0, *, backend: Literal["auto", "vulkan", "webgpu"] = "auto", max_memory_bytes: int = 0
    ) -> None:
        options = abi.nib_gpu_options(
            backend=choose(abi.Backend, backend, "backend"), device=device, max_memory_bytes=max_memory_bytes, log=log
        )
        owner = ExitStack()
        # At exit another thread may still be using it.
        weakref.finalize(self, owner.close).atexit = False  # type: ignore[misc]
        self._handle = create(owner, library.nib_gpu_open, library.nib_gpu_close, byref(options))
        info = library.nib_gpu_get_info(self._handle).contents
        self.name, self.driver = info.name.decode(errors="replace"), info.driver.decode(errors="replace")
        self.is_software, self.memory_bytes, self.device_count = info.is_software, info.memory_bytes, info.device_count

    def __repr__(self) -> str:
        return f"<nibble.Gpu {self.name}>"

    def _owner(self) -> ExitStack:
        """A place for what is made from this GPU, which keeps it open until all of that is destroyed."""
        owner = ExitStack()
        owner.callback(lambda: self)
        return owner


@functools.cache
def best_gpu() -> Gpu:
    return Gpu()
