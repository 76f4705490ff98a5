"""The JSON reader takes whatever Python's json module writes, and gives what that module reads back."""

import json
import math
import random
import re

import pytest
from formats.programs import BAD_FILE, OK, assert_refused, run, try_open
from formats.tiny_models import Tiny, write_folder
from tokenizers import Tokenizer, decoders, models

CHARACTERS = ["a", "b", "u0000", "\\", '"', "'", "/", "\0", "\n", "\x7f", "é", "ÿ", "\uffff", "😀", "\ud83d", "\ude00"]
CHARACTERS += ["\U0001d800", "\U0002dc00", "\U0010ffff"]  # the first two end like surrogates
NUMBERS = [0, -1, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64, -(2**63) + 1, -(2**63) - 1, int(1e30), -(10**400)]
NUMBERS += [1.0, -0.0, 1e-05, 5e-324, 1.7976931348623157e308, math.nan, math.inf, -math.inf]


@pytest.fixture
def read(build, tmp_path):
    def lines(*texts):
        paths = [tmp_path / f"{i}.json" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text)
        return run(build, "dump_json", *paths)

    return lines


def parsed(line):
    return json.loads(line, object_hook=lambda o: {"real": float.fromhex(o["real"]).hex()} if "real" in o else o)


def expected(value):
    """In the form that dump_json prints."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode().hex()
    if isinstance(value, dict):
        return {"members": [list(pair) for pair in {expected(k): expected(v) for k, v in value.items()}.items()]}
    if isinstance(value, list):
        return list(map(expected, value))
    if isinstance(value, int) and not -(2**63) < value < 2**63:
        value = float(value) if 0 < value < 2**64 - 1 else math.inf if value > 0 else -math.inf
    return {"real": value.hex()} if isinstance(value, float) else value


def random_value(rng, depth):
    def text():
        return "".join(rng.choices(CHARACTERS, k=rng.randrange(5)))

    kind = rng.randrange(5) if 0 < depth < 4 else rng.randrange(3) if depth else rng.randrange(3, 5)
    if kind < 3:
        return [text(), rng.choice(NUMBERS), rng.choice([None, True, False])][kind]
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(6))]
    return items if kind == 3 else {text(): item for item in items}


def test_what_python_writes(read):
    rng = random.Random(0)
    values = [NUMBERS, CHARACTERS, *(random_value(rng, 0) for _ in range(400))]
    texts = [
        json.dumps(value, indent=rng.choice([None, 2]), ensure_ascii=i % 2 == 1).encode(errors="backslashreplace")
        for i, value in enumerate(values)
    ]
    for text, line in zip(texts, read(*texts), strict=True):
        assert parsed(line) == expected(json.loads(text)), text


@pytest.mark.parametrize(
    "text",
    [
        rb'{"a": 1, "2": 2, "1": 3, "a": null}',
        rb'{"a": 1, "a\u0000": 2, "a\u0000b": 3, "a\\u0000": 4, "a\u0000": 5, "\u0000": null, "": 7}',
        b'\xef\xbb\xbf {"a": [1e999, 1E2, -0]}\r\n',
    ],
    ids=["repeated keys", "NUL in keys", "from an editor"],
)
def test_texts_that_python_reads(read, text):
    assert list(map(parsed, read(text))) == [expected(json.loads(text))]


def test_what_is_not_json_is_refused(read):
    texts = [b"", b"5", b"null", b'{"a": ', b"[1,]", b'{"a": 1,}', b'{"a\0": 1}', b"[1 2]", b"{} {}", b"{}\0x"]
    texts += [b"{'a': 1}", b'[1 /* " */]', b'["\\x"]', b'["\\u00"]', b"[" + b"9" * 30 + b" /**/]"]
    texts += [b'["%s"]' % text for text in (b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf5\x80\x80\x80", b"\xc3")]
    for text, line in zip(texts, read(*texts), strict=True):
        assert line.startswith("it is not valid JSON: "), text
    assert read(b'{\n"a": 1,\n"b" 2\n}')[0].endswith("on line 3")


def test_a_folder_with_such_values_in_every_file(build, nibble, tmp_path):
    """The vocabulary has keys that json-c would misread by itself, and the tokenizers library is the reference."""
    pieces = ["a", "\0", "a\0", "\0\0", "\U0002d800", "\ufffd"]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [("a", "\0"), ("\0", "\0")]))
    tokenizer.decoder = decoders.Fuse()
    folder = write_folder(tmp_path / "model", Tiny(layers=1), shards=2)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text("{}")
    odd = {"model_max_length": int(1e30), "notes": [*NUMBERS, *CHARACTERS], "\0": None}
    for path in folder.glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | odd), encoding="utf-8-sig")
    assert try_open(build, folder) == [(OK, "")]
    text = "a\0\0\0a\U0002d800\ufffd\0"
    printed = nibble("tokenize", folder, stdin=text.encode()).stdout
    assert list(map(int, re.findall(rb"\d+", printed))) == tokenizer.encode(text).ids


@pytest.mark.parametrize("key", ["hidden_size", "rms_norm_eps", "max_position_embeddings"])
def test_a_setting_that_is_not_finite_is_named(build, tmp_path, key):
    folder = write_folder(tmp_path, Tiny(layers=1))
    config = json.loads((folder / "config.json").read_text())
    for value in (math.nan, math.inf, -math.inf, 10**400):
        (folder / "config.json").write_text(json.dumps(config | {key: value}))
        assert_refused(build, folder, BAD_FILE, key)
