"""The sort and the 4-bit linear, on numpy arrays."""

import weakref
from contextlib import ExitStack
from ctypes import byref, c_uint64, pointer
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nibble import _abi as abi
from nibble._c import call, choose, create, library
from nibble._gpu import Gpu, best_gpu

WORD_BYTES = 4
FLOAT_TYPES = {"float32": abi.Type.F32, "float16": abi.Type.F16, "bfloat16": abi.Type.BF16}


def allocate(owner: ExitStack, gpu: Gpu, size: int) -> Any:
    """The span is no longer than it has to be, so that the library sees an array that is too short."""
    buffer = create(owner, library.nib_buffer_create, library.nib_buffer_destroy, gpu._handle, size)
    span = library.nib_buffer_span(buffer)
    span.size = size + -size % WORD_BYTES
    return span


def upload(owner: ExitStack, gpu: Gpu, array: NDArray[Any] | None) -> Any:
    if array is None:
        return abi.nib_span()
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    span = allocate(owner, gpu, array.nbytes)
    call(library.nib_gpu_write, gpu._handle, span, array.ctypes.data, array.nbytes)
    return span


def download(gpu: Gpu, span: Any, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    call(library.nib_gpu_read, gpu._handle, span, array.ctypes.data, array.nbytes)
    return array


def run(gpu: Gpu, kernel: Any, params: Any) -> None:
    with ExitStack() as owner:
        cmd = create(owner, library.nib_cmd_create, library.nib_cmd_destroy, gpu._handle)
        call(kernel, cmd, byref(params))
        owner.callback(library.nib_cmd_wait, cmd, None)  # also after Ctrl-C, since the buffers are destroyed next
        call(library.nib_cmd_submit, cmd)
        call(library.nib_cmd_wait, cmd)


def sort_rows(array: NDArray[Any], values: int, descending: bool, gpu: Gpu | None) -> NDArray[Any]:
    kind, size = array.dtype.kind.replace("b", "u"), max(array.dtype.itemsize, WORD_BYTES)
    key_type = abi.Key.__members__.get(f"{kind.upper()}{8 * size}") if kind in "uif" else None
    if key_type is None:
        raise TypeError(f"the array holds {array.dtype}, needs integers or floats of up to 64 bits")
    if array.ndim == 0:
        raise ValueError("the array needs at least one axis")
    if array.size == 0:
        return array
    keys, count, gpu = array.astype(f"{kind}{size}", copy=False), array.shape[-1], gpu or best_gpu()
    params = abi.nib_sort_params(
        count=count, rows=array.size // count, key_type=key_type, value_type=values, descending=descending
    )
    scratch_size = c_uint64()
    call(library.nib_sort_scratch_size, gpu._handle, byref(params), byref(scratch_size))
    with ExitStack() as owner:
        params.keys = upload(owner, gpu, keys)
        params.scratch = allocate(owner, gpu, scratch_size.value)
        if values == abi.Values.ARGSORT:
            params.values = allocate(owner, gpu, keys.size * WORD_BYTES)
        run(gpu, library.nib_cmd_sort, params)
        if values == abi.Values.ARGSORT:
            return download(gpu, params.values, keys.shape, np.uint32)
        return download(gpu, params.keys, keys.shape, keys.dtype)


def sort(array: ArrayLike, *, descending: bool = False, gpu: Gpu | None = None) -> NDArray[Any]:
    """A copy that is sorted along its last axis. Floats go in IEEE total order: -NaN, -Inf, -0, +0, +Inf, +NaN."""
    array = np.asarray(array)
    return sort_rows(array, abi.Values.NONE, descending, gpu).astype(array.dtype, copy=array.size == 0)


def argsort(array: ArrayLike, *, descending: bool = False, gpu: Gpu | None = None) -> NDArray[np.intp]:
    """The indices that sort the last axis. Equal keys keep their order, also when descending."""
    return sort_rows(np.asarray(array), abi.Values.ARGSORT, descending, gpu).astype(np.intp)


def narrowed(array: ArrayLike | None) -> NDArray[Any] | None:
    """numpy makes doubles by default, and the kernels take none."""
    if array is None:
        return None
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype.name == "float64" else array


class Linear:
    """A packed weight matrix on the GPU. Calling it gives `x @ weight.T`.

    `shape` is (outputs, inputs). `data`, `scales` and `zeros` are the arrays that docs/kernels.md lists for `layout`,
    and `groups` is the g_idx of a weight with activation order.
    """

    shape: tuple[int, int]

    def __init__(
        self,
        data: ArrayLike,
        scales: ArrayLike | None = None,
        zeros: ArrayLike | None = None,
        *,
        layout: abi.Layout | str,
        shape: tuple[int, int],
        group_size: int = 32,
        groups: ArrayLike | None = None,
        gpu: Gpu | None = None,
    ) -> None:
        arrays = {"data": narrowed(data), "scales": narrowed(scales), "zeros": narrowed(zeros)}
        types = {name: FLOAT_TYPES.get(array.dtype.name) for name, array in arrays.items() if array is not None}
        if types.get("zeros") not in (None, types.get("scales")):
            raise TypeError("zeros that are floats need the type of the scales")
        rows, cols = self.shape = shape
        self._gpu = gpu = gpu or best_gpu()
        self._shape = abi.nib_weight_shape(
            layout=choose(abi.Layout, layout, "layout") if isinstance(layout, str) else layout,
            rows=rows,
            cols=cols,
            group_size=group_size,
            scale_type=types.get("scales") or abi.Type.F32,
        )
        size = c_uint64()
        call(library.nib_weight_size, byref(self._shape), byref(size))
        owner = gpu._owner()
        weakref.finalize(self, owner.close).atexit = False  # type: ignore[misc]
        self._prepared = allocate(owner, gpu, size.value)
        self._order = upload(owner, gpu, None if groups is None else self._order_of(groups))
        with ExitStack() as passing:
            spans = {name: upload(passing, gpu, array) for name, array in arrays.items()}
            params = abi.nib_prepare_params(
                shape=pointer(self._shape), prepared=self._prepared, order=self._order, **spans
            )
            run(gpu, library.nib_cmd_prepare_weight, params)

    def _order_of(self, groups: ArrayLike) -> NDArray[np.uint32]:
        groups, order = np.ascontiguousarray(groups, np.int32), np.empty(self.shape[1], np.uint32)
        if groups.shape != order.shape:
            raise ValueError(f"groups has the shape {groups.shape}, needs {order.shape}")
        call(library.nib_weight_order, byref(self._shape), groups.ctypes.data, order.ctypes.data)
        return order

    @classmethod
    def quantize(cls, weight: ArrayLike, *, group_size: int = 32, gpu: Gpu | None = None) -> "Linear":
        """Rounds a matrix of floats, (outputs, inputs), to 4 bits: each group's largest value is 7 of its steps."""
        weight = np.asarray(weight, np.float32)
        if weight.ndim != 2 or not weight.size or not np.isfinite(weight).all():
            raise ValueError(f"the weight, of shape {weight.shape}, needs to be a matrix of finite numbers")
        if group_size <= 0:
            raise ValueError(f"group_size is {group_size}, needs to be positive")
        rows, cols = weight.shape
        scales = np.maximum.reduceat(np.abs(weight), range(0, cols, group_size), axis=1) / np.float32(7)
        steps = np.where(scales > 0, scales, 1)[:, np.arange(cols) // group_size]
        # W4A16 stores a code plus 8, two to a byte, in rows that are padded to 32 codes.
        codes = np.pad((np.rint(weight / steps) + 8).astype(np.uint8), ((0, 0), (0, -cols % 32)))
        data = codes[:, ::2] | codes[:, 1::2] << 4
        return cls(data, scales, layout=abi.Layout.W4A16, shape=(rows, cols), group_size=group_size, gpu=gpu)

    def __call__(self, x: ArrayLike, *, alpha: float = 1) -> NDArray[np.floating[Any]]:
        """`alpha * x @ weight.T`, summed in float32. The result is float16 if `x` is, and otherwise float32."""
        x = np.asarray(x)
        x = x.astype(np.float16 if x.dtype.name == "float16" else np.float32, casting="same_kind", copy=False)
        rows, cols = self.shape
        if x.shape[-1:] != (cols,):
            raise ValueError(f"x has the shape {x.shape}, and its last axis needs to be {cols}")
        shape, count, kind = (*x.shape[:-1], rows), x.size // cols, FLOAT_TYPES[x.dtype.name]
        if count == 0 or alpha == 0:  # to the library, an alpha of 0 means 1
            return np.zeros(shape, x.dtype)
        with ExitStack() as owner:
            params = abi.nib_linear_params(
                shape=pointer(self._shape),
                prepared=self._prepared,
                order=self._order,
                x=upload(owner, self._gpu, x),
                y=allocate(owner, self._gpu, count * rows * x.itemsize),
                x_type=kind,
                y_type=kind,
                m=count,
                alpha=alpha,
            )
            run(self._gpu, library.nib_cmd_linear, params)
            return download(self._gpu, params.y, shape, x.dtype)
