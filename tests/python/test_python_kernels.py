"""The sort against numpy's, and the linear against the gguf package, through the wheel."""

import gguf
import numpy as np
import pytest
from building import ONCE

pytestmark = ONCE


@pytest.mark.parametrize("dtype", ["u4", "i4", "f4", "i8", "f8", "u1", "i2", "f2", "?", ">f4"])
def test_sort_equals_numpys(package, dtype):
    array = (np.random.default_rng(0).normal(size=(2, 3, 100)) * 50).astype("i8").astype(dtype)[:, :, ::2]
    before, result = array.copy(), package.sort(array)
    assert result.dtype == array.dtype and np.array_equal(result, np.sort(array)) and np.array_equal(array, before)


def test_descending_and_argsort_are_stable(package):
    array = np.random.default_rng(0).integers(-5, 5, 50, np.int32)
    assert np.array_equal(package.sort(array, descending=True), np.sort(array)[::-1])
    assert np.array_equal(package.argsort(array), np.argsort(array, kind="stable"))
    assert np.array_equal(package.argsort(array, descending=True), np.argsort(-array, kind="stable"))


def test_sort_takes_what_numpy_does_or_says_why_not(package):
    assert package.sort([3, 1, 2]).tolist() == [1, 2, 3]
    assert package.sort(np.empty((2, 0))).shape == package.argsort(np.empty((2, 0))).shape == (2, 0)
    with pytest.raises(TypeError, match="complex64"):
        package.sort(np.ones(2, np.complex64))
    with pytest.raises(ValueError, match="axis"):
        package.sort(1)


def assert_close(ours, theirs, tolerance=1e-5):
    assert ours.shape == theirs.shape and np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


def test_linear_takes_ggufs_blocks(package):
    rng, kind = np.random.default_rng(0), gguf.GGMLQuantizationType.Q4_0
    blocks, x = gguf.quantize(rng.normal(size=(21, 64)).astype("f4"), kind), rng.normal(size=(3, 1, 64))
    linear, weight = package.Linear(blocks, layout="Q4_0", shape=(21, 64)), gguf.dequantize(blocks, kind)
    assert_close(linear(x, alpha=2), 2 * x @ weight.T)
    assert linear(x[:0]).shape == (0, 1, 21) and not linear(x, alpha=0).any()
    halves = linear(x.astype("f2"))
    assert halves.dtype == "f2"
    assert_close(halves, x.astype("f2").astype("f8") @ weight.T, 2**-11)
    with pytest.raises(ValueError, match="needs to be 64"):
        linear(np.ones(63))
    with pytest.raises(package.Error, match="data"):
        package.Linear(blocks.ravel()[:-4], layout="Q4_0", shape=(21, 64))


def test_linear_takes_gptqs_arrays_with_activation_order(package):
    rng, shifts = np.random.default_rng(0), 4 * np.arange(8, dtype="u4")
    codes, zeros = rng.integers(0, 16, (64, 8), "u4"), rng.integers(0, 16, (2, 8), "u4")
    scales, groups, x = rng.random((2, 8)).astype("f2"), rng.permutation(64) // 32, rng.normal(size=64)
    arrays = (codes.reshape(8, 8, 8) << shifts[:, None]).sum(1, "u4"), scales, (zeros << shifts).sum(1, "u4")
    linear = package.Linear(*arrays, layout=package.Layout.GPTQ_V2, shape=(8, 64), groups=groups)
    assert_close(linear(x), x @ ((codes.astype("f8") - zeros[groups]) * scales[groups]))


def test_quantize_keeps_what_four_bits_can_hold(package):
    rng = np.random.default_rng(0)
    steps = rng.integers(-7, 8, (21, 150))
    steps[:, ::32] = 7
    weight, x = steps * rng.random((21, 5)).repeat(32, axis=1)[:, :150], rng.normal(size=150)
    weight[3] = 0
    assert_close(package.Linear.quantize(weight)(x), weight @ x)
