"""The module's JSON reader against Python's json module and the native reader, on the native reader's own cases."""

import json
import random
import re
import shutil
import struct

import pytest
from base.test_json import CHARACTERS, NUMBERS, expected, parsed, random_value, read  # noqa: F401

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]

# Walks each text through the functions that C calls, and gives the line that tests/base/dump_json.c would.
DUMP = """async (texts) => {
    const names = ["abi", "wasm", "host_json"];
    const [abi, {Wasm}, {jsonImports}] = await Promise.all(names.map((name) => import(`/nibble/${name}.js`)));
    const wasm = new Wasm();
    await wasm.start({});
    const c = jsonImports(wasm);
    const [out, error, name] = [wasm.alloc(8), wasm.alloc(abi.nib_error.size), wasm.allocText("it").at];
    const hex = (at, length) => `"${wasm.bytes(at, length).toHex()}"`;

    function dumpMembers(object) {
        const [member, pairs] = [wasm.alloc(abi.nib_json_member.size), []];
        while (c.nib_json_next(object, member)) {
            const {key, keyLength, value} = wasm.read(abi.nib_json_member, member);
            if (!wasm.bytes(key, keyLength).includes(0) && c.nib_json_get(object, key) !== value) throw "a lost key";
            pairs.push(`[${hex(key, keyLength)},${dump(value)}]`);
        }
        if (pairs.length !== c.nib_json_count(object)) throw "a wrong count";
        return `{"members":[${pairs}]}`;
    }

    function dump(value) {
        if (!value) throw "a missing value";
        const [kind, text] = [c.nib_json_kind_of(value), c.nib_json_string(value, out)];
        if (text) return hex(text, wasm.u32(out));
        if (c.nib_json_integer(value, out)) return wasm.view.getBigInt64(out, true);
        if (c.nib_json_number(value, out)) return `{"bits":${hex(out, 8)}}`;
        if (kind === abi.nib_json_kind.object) return dumpMembers(value);
        if (kind === abi.nib_json_kind.array)
            return `[${Array.from({length: c.nib_json_count(value)}, (_, i) => dump(c.nib_json_at(value, i)))}]`;
        return kind === abi.nib_json_kind.null ? "null" : c.nib_json_is_true(value);
    }

    return texts.map((text) => {
        const bytes = Uint8Array.fromHex(text);
        const at = wasm.alloc(bytes.length);
        wasm.bytes(at, bytes.length).set(bytes);
        if (c.nib_json_parse(at, bytes.length, name, out, error))
            return wasm.text(error + abi.nib_error.members.message.offset);
        return dump(wasm.u32(out));
    });
}"""


@pytest.fixture
def read_in_browser(page):
    def as_real(found):
        return '{"real":"%s"}' % struct.unpack("<d", bytes.fromhex(found[1]))[0].hex()  # noqa: UP031

    def lines(*texts):
        dumps = page.evaluate(DUMP, [text.hex() for text in texts])
        return [re.sub(r'\{"bits":"(\w+)"\}', as_real, line) for line in dumps]

    return lines


def test_both_readers_take_what_python_writes(read, read_in_browser):  # noqa: F811
    rng = random.Random(1)
    lookalikes = {"number": "1", " number": {"number": "NaN"}, "__proto__": ['":', "1.5", "-Infinity"], "1": 0, "0": 1}
    values = [NUMBERS, CHARACTERS, lookalikes, *(random_value(rng, 0) for _ in range(400))]
    values += [[sign * 10**digits + step for sign in (1, -1) for step in (-1, 0)] for digits in range(14, 19)]
    texts = [
        json.dumps(value, indent=rng.choice([None, 2]), ensure_ascii=i % 2 == 1).encode(errors="backslashreplace")
        for i, value in enumerate(values)
    ]
    texts += [
        json.dumps({1: "a", "b": 2, "1": None, 0.5: 3, False: 4}).encode(),  # which repeats a key
        rb'{"a" : 1, "a\u0000": 2, "\ud800": 3, "\udc00": 4, "": 5}',
        b'\xef\xbb\xbf {"a": [1e999, 1E2, -0, "\xef\xbb\xbf"]}\r\n',
    ]
    for text, native, ours in zip(texts, read(*texts), read_in_browser(*texts), strict=True):
        assert parsed(ours) == parsed(native) == expected(json.loads(text)), text


def test_both_readers_refuse_what_is_not_json(read, read_in_browser):  # noqa: F811
    texts = [b"", b"5", b"1.5", b"NaN", b"null", b'"a"', b'{"a": ', b'["a', b'["a\\', b"[1,]", b"[1 2]", b"{} {}"]
    texts += [b"{1.5: 2}", b"{NaN: 2}", b'["a": 1]', b"[1.5.5]", b"[NaNNaN]", b'["\\x"]', b'{"a\0": 1}', b"{}\0"]
    texts += [b'["\xff"]', b'["\xc0\x80"]', b'["\xed\xa0\x80"]', b"\xef\xbb\xbf\xef\xbb\xbf{}"]
    for text, native, ours in zip(texts, read(*texts), read_in_browser(*texts), strict=True):
        assert native.startswith("it is not valid JSON: ") and ours.startswith("it is not valid JSON: "), text
    assert "line 3" in read_in_browser(b'{\n"a": NaN,\n"b" 2\n}')[0]


def test_the_longest_string_may_be_all_escapes(read_in_browser):
    count = (4 << 20) - 1
    assert read_in_browser(json.dumps(['"' * count]).encode()) == ['["' + "22" * count + '"]']
    assert "not valid JSON" in read_in_browser(b'["' + b'\\"' * count)[0]


def test_a_folder_with_such_values_in_every_file(page, load, reciter, tmp_path):
    folder = shutil.copytree(reciter, tmp_path / "model")
    odd = {"model_max_length": int(1e30), "notes": [*NUMBERS, *CHARACTERS], "\0": None}
    for path in folder.glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | odd), encoding="utf-8-sig")
    load(folder, baseline=True)
    assert page.evaluate("model.tokenize('a\\0é').then(Array.from)") == [0, 6, 5]
