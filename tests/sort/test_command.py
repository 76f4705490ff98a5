"""`nibble sort` against numpy, and the example that sorts depths."""

import os
import subprocess

import numpy as np
import pytest
from formats.memory_cap import capped

SMALL_BINDINGS = ("--max-binding", 65536)


def random_array(dtype, shape, seed=1):
    """Random bits, so floats include NaNs; a third are repeats, so that stability shows."""
    rng = np.random.default_rng(seed)
    count = int(np.prod(shape))
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    values[::3] = rng.choice(values[:5], len(values[::3]))
    return values.reshape(shape)


def save(path, array, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return path


@pytest.fixture
def sort(nibble, tmp_path):
    def run(array, *options, version=None):
        done = nibble("sort", save(tmp_path / "in.npy", array, version), "-o", tmp_path / "out.npy", *options)
        assert done.stdout == b""
        assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npy", "out.npy"]
        return np.load(tmp_path / "out.npy")

    return run


def assert_same(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("dtype", "version"),
    [("<u4", (1, 0)), (">i4", (2, 0)), ("<f4", (3, 0)), (">u8", (3, 0)), ("<i8", (1, 0)), (">f8", (2, 0))],
)
def test_every_type_version_and_byte_order(sort, dtype, version):
    array = random_array(dtype, 5000)
    array[np.isnan(array)] = 1.5  # numpy puts every NaN last
    assert_same(sort(array, version=version), np.sort(array, kind="stable"))


def test_floats_keep_their_bits_in_total_order(sort):
    negative = [0xFFC00001, 0xFFC00000, 0xFF800000, 0xBF800000, 0x80000001, 0x80000000]
    expected = np.array(negative + [bits - 0x80000000 for bits in reversed(negative)], np.uint32).repeat(30)
    shuffled = np.random.default_rng(2).permutation(expected).view(np.float32)
    assert_same(sort(shuffled), expected.view(np.float32))
    assert_same(sort(shuffled, "--descending"), expected[::-1].view(np.float32))


def test_argsort_is_stable_in_both_directions(sort):
    array = random_array("<i8", (2, 2500))
    assert_same(sort(array, "--argsort"), np.argsort(array, kind="stable").astype(np.uint32))
    assert_same(sort(array, "--argsort", "--descending"), np.argsort(~array, kind="stable").astype(np.uint32))


def test_a_bit_range_carries_the_other_bits_along(sort):
    array = random_array("<u8", 3000)
    assert_same(sort(array, "--bits", "27:46"), array[np.argsort(array >> 27 & (1 << 19) - 1, kind="stable")])


@pytest.mark.parametrize("shape", [(0,), (1,), (0, 5), (5, 0), (700, 3)])
def test_small_and_empty_shapes(sort, shape):
    array = random_array("<u4", shape)
    assert_same(sort(array), np.sort(array))


def test_a_transposed_array_is_sorted_by_its_rows(sort):
    array = random_array("<u4", (40, 7)).T
    assert_same(sort(array), np.sort(array))


def test_rows_past_a_binding_go_in_pieces(sort):
    array = random_array("<u4", (41, 500))
    assert_same(sort(array, "--argsort", *SMALL_BINDINGS), np.argsort(array, kind="stable").astype(np.uint32))


def test_the_output_may_be_the_input_or_a_link(nibble, tmp_path):
    path, link = save(tmp_path / "a.npy", np.array([3, 1, 2], np.int32)), tmp_path / "link.npy"
    link.symlink_to(path)
    path.chmod(0o640)
    nibble("sort", path, "-o", link)
    assert np.load(path).tolist() == [1, 2, 3]
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


def with_header(text, data=bytes(8)):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def with_shape(shape, data=bytes(8)):
    return with_header(f"{{'descr': '<u4', 'fortran_order': False, 'shape': {shape}, }}\n", data)


BAD_FILES = {
    "empty": (b"", "is not a .npy file"),
    "foreign": (b"PK\x03\x04 and so on", "is not a .npy file"),
    "version": (b"\x93NUMPY\x04\x00" + bytes(20), "version 4.0"),
    "cut header": (with_shape("(2,)")[:30], "is cut short"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header of 4294967295 bytes"),
    "cut data": (with_shape("(3,)"), "is cut short"),
    "extra data": (with_shape("(1,)"), "4 bytes after its array"),
    "overflowing shape": (with_shape(f"({2**32}, {2**32})", b""), "is cut short"),
    "endless shape": (with_shape(f"(0, {10**30})", b""), "a shape that no array can have"),
    "negative shape": (with_shape("(-2,)"), "malformed header"),
    "missing key": (with_header("{'descr': '<u4', 'shape': (2,)}"), "malformed header"),
    "open string": (with_header("{'descr': '<u4"), "malformed header"),
    "control characters": (with_shape("(2,)").replace(b"<u4", b"\x1b[H"), r"dtype '\x1B[H'"),
    "scalar": (np.array(1, np.uint32), "has 0 axes"),
    "three axes": (np.zeros((2, 2, 2), np.uint32), "has 3 axes"),
    "f16": (np.zeros(2, np.float16), "dtype '<f2'"),
    "complex": (np.zeros(2, np.complex64), "dtype '<c8'"),
    "objects": (np.array([None, 1]), "dtype '|O'"),
    "structured": (np.zeros(2, [("a", "<u4")]), "dtype 'structured'"),
}


def assert_refused(nibble, folder, source, words, *options, status=1):
    out = folder / "out.npy"
    out.write_bytes(b"as it was")
    before = set(folder.iterdir())
    done = nibble("sort", source, "-o", out, *options, status=status)
    assert words in done.stderr.splitlines()[-1]
    assert out.read_bytes() == b"as it was"
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_leaves_the_output_untouched(nibble, tmp_path, name):
    content, words = BAD_FILES[name]
    path = tmp_path / "in.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        save(path, content)
    assert_refused(nibble, tmp_path, path, words)


@pytest.mark.parametrize(
    ("start", "data_size", "words"),
    [
        (b"\x93NUMPY\x02\x00" + (2**20 + 1).to_bytes(4, "little"), 2**30, "the most is 1048576"),
        (with_shape(f"({2**34 + 1},)", b""), 4 * (2**34 + 1), f"the most is {2**34}"),
        (with_shape("(" + "1," * 9999 + ")", b""), 4, "has 9999 axes"),
    ],
    ids=["header", "values", "axes"],
)
def test_a_file_past_a_limit_is_refused_in_little_memory(nibble, is_sanitized, tmp_path, start, data_size, words):
    with open(tmp_path / "in.npy", "wb") as file:
        file.write(start)
        file.truncate(len(start) + data_size)
    command = [nibble.path, "sort", tmp_path / "in.npy", "-o", tmp_path / "out.npy"]
    done = subprocess.run(command, capture_output=True, text=True, **capped(is_sanitized))
    assert done.returncode == 1 and words in done.stderr, done.stderr


def test_other_failures_leave_the_output_untouched(nibble, tmp_path):
    path, pipe = save(tmp_path / "in.npy", np.zeros(16385, np.uint32)), tmp_path / "pipe"
    os.mkfifo(pipe)
    assert_refused(nibble, tmp_path, tmp_path / "missing.npy", "No such file")
    assert_refused(nibble, tmp_path, pipe, "not a regular file")
    assert_refused(nibble, tmp_path, path, "the keys take 65540 bytes, and this GPU allows 65536", *SMALL_BINDINGS)
    assert_refused(nibble, tmp_path, path, "past the 32 bits", "--bits", "0:33")
    for bits in ("8", "8:8", "0:65", "-1:8", "0:8x"):
        assert_refused(nibble, tmp_path, path, "needs LO:HI", "--bits", bits, status=2)
    assert "not a regular file" in nibble("sort", path, "-o", pipe, status=1).stderr
    assert "No such file" in nibble("sort", path, "-o", tmp_path / "missing" / "out.npy", status=1).stderr


def test_the_example_orders_depths_from_far_to_near(program):
    depths = np.arange(7919) * 1000 % 7919 / 8 - 100
    order = np.argsort(-depths)
    assert program("examples/sort_depths").stdout.decode().splitlines() == [
        f"place {i}: splat {order[i]} at depth {depths[order[i]]:g}" for i in (0, 3959, 7918)
    ]
