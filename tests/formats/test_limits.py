"""A model past a limit in docs/models.md is refused by name, in little memory."""

import json
import struct

import pytest
from formats.memory_cap import capped
from formats.programs import BAD_FILE, OK, try_open
from formats.test_bad_files import header, text
from formats.tiny_models import Tiny, write_folder

pytestmark = pytest.mark.runs_programs  # for the release build, which has the cap
MIB = 1 << 20


@pytest.fixture
def refused(build, is_sanitized):
    def check(path, words):
        [(status, message)] = try_open(build, path, **capped(is_sanitized))
        assert words in message and status == BAD_FILE, message

    return check


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path, Tiny(layers=1))


def sparse(path, start, size):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def array(key, kind, count):
    return text(key) + struct.pack("<IIQ", 9, kind, count)


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (header(tensors=65537), "65537 tensors, more than the limit of 65536"),
        (header(keys=65537), "65537 keys, more than the limit of 65536"),
        (header(keys=1) + array(b"a", 0, 2**22 + 1), "items in an array, more than the limit of 4194304"),
        (header(keys=1) + struct.pack("<Q", 64 * MIB), "limit of 64 MiB"),
    ],
    ids=["tensors", "keys", "items", "string"],
)
def test_gguf_claims(refused, tmp_path, start, words):
    refused(sparse(tmp_path / "m.gguf", start, 1 << 30), words)


def test_a_gguf_header_of_many_strings(refused, tmp_path):
    with open(tmp_path / "m.gguf", "wb") as file:
        file.write(header(keys=9))
        for key in b"abcdefghi":
            file.write(array(bytes([key]), 8, 2**22))
            file.seek(8 * 2**22, 1)
        file.truncate()
    refused(tmp_path / "m.gguf", "limit of 64 MiB")


def test_gguf_parts_share_the_limits(refused, tmp_path):
    def write_parts(keys, size):
        for part in range(40):
            start = header(keys=2 + len(keys)) + text(b"split.no") + struct.pack("<IH", 2, part)
            start += text(b"split.count") + struct.pack("<IH", 2, 40) + b"".join(keys)
            sparse(tmp_path / f"m-{part + 1:05}-of-00040.gguf", start, len(start) + size)

    def refused_at(part, words):
        refused(tmp_path / "m-00001-of-00040.gguf", f"m-{part:05}-of-00040.gguf {words}")

    write_parts([array(b"a", 10, 2**21)], 16 * MIB)
    refused_at(4, "takes the header past the limit of 64 MiB")
    write_parts([text(b"%d" % i) + bytes(5) for i in range(9998)], 0)
    refused_at(7, "takes the model past the limit of 65536 keys")


def listing(item, count):
    return b'{"a":[' + (item + b",") * (count - 1) + item + b"]}"


JSON_CASES = {
    "bytes": (lambda: listing(b"0" + b" " * MIB, 16), "limit of 16777216"),
    "objects": (lambda: listing(b"{}", 5_000_000), "limit of 100000 JSON objects"),
    "arrays": (lambda: listing(b"[]", 5_000_000), "limit of 750000 JSON values"),
    "numbers": (lambda: listing(b"0", 750_000), "limit of 750000 JSON values"),
    "string": (lambda: listing(b'"' + b',\\"' * 3 * MIB + b'"', 1), "limit of 8388608 bytes in one JSON value"),
    "nesting": (lambda: listing(b"[" * 63 + b"]" * 63, 1), "limit of 64 levels of nesting"),
}


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "model.safetensors.index.json"])
@pytest.mark.parametrize("case", JSON_CASES)
def test_json(refused, folder, name, case):
    make, words = JSON_CASES[case]
    (folder / "model.safetensors").unlink()
    (folder / name).write_bytes(text(make()) if name == "model.safetensors" else make())
    refused(folder, words)


def test_json_just_inside_the_limits(build, is_sanitized, folder):
    """The costliest values, and brackets in a string, which count for nothing."""
    config = json.loads((folder / "config.json").read_text())
    config |= {"deep": json.loads("[" * 63 + "]" * 63), "text": '\\"[{,' * 10**5 + "\\"}
    many = "".join(f',"{i}":' + ("{}" if i < 99_000 else "[]") for i in range(749_000))
    (folder / "config.json").write_text(json.dumps(config)[:-1] + many + "}")
    assert try_open(build, folder, **capped(is_sanitized, megabytes=384)) == [(OK, "")]


def write_shards(folder, headers):
    (folder / "model.safetensors").unlink()
    for i, content in enumerate(headers):
        (folder / f"{i}.safetensors").write_bytes(text(json.dumps(content).encode()))
    places = {str(i): f"{i}.safetensors" for i in range(len(headers))}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


EMPTY = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: [{}] * 513, "limit of 512 shards"),
        (lambda: [dict.fromkeys(range(65537), EMPTY)], "limit of 65536 tensors"),
        # These headers stay in memory, for torchao.
        (lambda: [{"__metadata__": {"tensor_names": [{}] * 60_000}}] * 30, "limit of 100000 JSON objects"),
        (lambda: [{"__metadata__": {"tensor_names": "a" * 6 * MIB}}] * 3, "limit of 16777216 bytes of JSON"),
    ],
    ids=["shards", "tensors", "objects", "bytes"],
)
def test_shards_share_the_limits(refused, folder, make, words):
    write_shards(folder, make())
    refused(folder, words)


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        ("num_hidden_layers", 1024),
        ("num_attention_heads", 1024),
        ("hidden_size", 2**20),
        ("intermediate_size", 2**20),
        ("vocab_size", 2**24),
        ("max_position_embeddings", 2**30),
    ],
)
def test_settings(refused, folder, key, limit):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {key: limit + 1}))
    refused(folder, f"{key} is {limit + 1}, needs a whole number from 1 to {limit}")
