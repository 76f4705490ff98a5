"""A tokenizer or a template past a limit in docs/text.md is refused by name, in little memory."""

import json
import struct

import pytest
from formats.memory_cap import capped
from test_template import MESSAGES, REFUSED
from text_driver import Driver, Refused
from text_samples import write_folder

pytestmark = pytest.mark.runs_programs  # for the release build, which has the cap
MIB = 1 << 20


@pytest.fixture
def driver(build, is_sanitized):
    with Driver(build / "tests" / "text_driver", **capped(is_sanitized)) as process:
        yield process


def listing(item, count):
    return "[" + (item + ",") * (count - 1) + item + "]"


JSON_CASES = {
    "objects": (lambda: listing("{}", 3_000_000), "limit of 500000 JSON objects"),
    "values": (lambda: listing(listing("0", 10**6), 8), "limit of 8000000 JSON values"),
    "items": (lambda: listing("0", 2**22 + 1), "limit of 4194304 items in one JSON array or object"),
    "number": (lambda: listing("1" * (8 * MIB + 1), 1), "limit of 8388608 bytes in one JSON value"),
    "nesting": (lambda: "[" * 65 + "]" * 65, "limit of 64 levels of nesting"),
}


@pytest.mark.parametrize("case", JSON_CASES)
def test_json(driver, tmp_path, case):
    make, words = JSON_CASES[case]
    with pytest.raises(Refused, match=f"tokenizer.json: .* {words}"):
        driver.open(write_folder(tmp_path, make()))


@pytest.mark.parametrize(
    ("name", "size", "words"),
    [
        ("tokenizer.json", 128 * MIB, "bytes in one JSON value"),
        ("tokenizer.json", 128 * MIB + 1, f"limit of {128 * MIB}"),
        ("tokenizer_config.json", 128 * MIB + 1, f"limit of {128 * MIB}"),
        ("chat_template.jinja", 8 * MIB + 1, f"limit of {8 * MIB}"),
    ],
)
def test_sizes(driver, tmp_path, small_json, name, size, words):
    with open(write_folder(tmp_path, small_json) / name, "wb") as file:
        file.truncate(size)
    with pytest.raises(Refused, match=f"{name}.* {words}"):
        driver.open(tmp_path)


def added(spellings):
    return {"added_tokens": [{"id": 1000 + i, "content": spelling} for i, spelling in enumerate(spellings)]}


def sequences(depth):
    return {"type": "Sequence", "normalizers": [sequences(depth - 1)] if depth > 1 else []}


def test_parts(driver, tmp_path, small_json):
    split = {"type": "Split", "pattern": {"Regex": "a" * 65537}, "behavior": "Isolated"}
    for changes, words in [
        ({"added_tokens": [{"id": 2**22, "content": "new"}]}, "below 4194304"),
        (added(["a" * 4097]), "limit is 4096"),
        (added(["a" * 513]), "limit is 512"),
        (added(str(i).ljust(512, "a") for i in range(4200)), "more than 2097152 bytes in all"),
        ({"normalizer": sequences(5)}, "too deep"),
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 17}}, "more than 16 steps"),
        ({"pre_tokenizer": split}, "limit is 65536"),
    ]:
        with pytest.raises(Refused, match=words):
            driver.open(write_folder(tmp_path, json.loads(small_json) | changes))


def test_too_many_gguf_merges(driver, tmp_path):
    key, count = b"tokenizer.ggml.merges", 2**22 + 1
    with open(tmp_path / "m.gguf", "wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, len(key)) + key + struct.pack("<IIQ", 9, 8, count))
        file.truncate(file.tell() + 8 * count)
    with pytest.raises(Refused, match="limit of 4194304"):
        driver.open(tmp_path / "m.gguf")


def test_templates(driver):
    for template, words in REFUSED:
        with pytest.raises(Refused) as refusal:
            driver.render(template, MESSAGES)
        assert words in str(refusal.value), template[:100]


@pytest.mark.long  # a sanitized build has no memory cap
@pytest.mark.runs_programs
def test_want_of_memory_is_not_called_bad_json(driver, tmp_path):
    with pytest.raises(Refused, match="out of host memory"):
        driver.open(write_folder(tmp_path, listing("[]", 3_000_000)))
