"""End tokens, and tokenizer files that are foreign, damaged or beyond what nibble supports."""

import contextlib
import json
import random

import pytest
from text_driver import ADD_SPECIAL, BAD_FILE, IO_ERROR, PARSE_SPECIAL, UNSUPPORTED, Refused
from text_samples import gguf_keys, train, write_folder, write_gguf
from tokenizers import Tokenizer

SAMPLE = "<s>The quick 你好 1234 <think>\n"


def assert_refused(driver, path, status, words):
    with pytest.raises(Refused) as refusal:
        driver.open(path)
    assert words in str(refusal.value) and refusal.value.status == status, (words, refusal.value)


def test_end_tokens(driver, tmp_path, small_json):
    tokenizer = Tokenizer.from_str(small_json)
    known = {tokenizer.token_to_id("</s>"), tokenizer.token_to_id("<|im_end|>")}
    assert set(driver.open(write_folder(tmp_path, small_json, config={"eos_token_id": 5}))) == known | {5}
    write_folder(tmp_path, small_json, generation_config={"eos_token_id": [6, 7, 6, -1, 10**9]})
    assert sorted(driver.open(tmp_path)) == sorted(known | {6, 7})
    write_folder(tmp_path, small_json, tokenizer_config={"eos_token": "[INST]"})
    assert set(driver.open(tmp_path)) == known | {6, 7, tokenizer.token_to_id("[INST]")}
    write_folder(tmp_path, small_json, generation_config={"eos_token_id": "x"})
    assert_refused(driver, tmp_path, BAD_FILE, "generation_config.json: eos_token_id")
    keys = gguf_keys(tokenizer, "llama-bpe") | {"eot_token_id": 8, "eom_token_id": 9, "add_eos_token": True}
    assert set(driver.open(write_gguf(tmp_path / "a.gguf", keys))) == known | {8, 9}
    assert driver.encode("", ADD_SPECIAL) == [keys["bos_token_id"], keys["eos_token_id"]]


def test_missing_and_cut_files(driver, tmp_path, small_json):
    assert_refused(driver, tmp_path / "nothing", IO_ERROR, "nothing")
    (tmp_path / "config.json").write_text("{}")
    assert_refused(driver, tmp_path, UNSUPPORTED, "tokenizer.json is missing")
    assert_refused(driver, write_folder(tmp_path, small_json[:999]), BAD_FILE, "tokenizer.json: the file is not valid")


def split(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


def test_refused_json(driver, tmp_path, small_json):
    for path, value, status, words in [
        ("model.type", "WordLevel", UNSUPPORTED, 'model "WordLevel"'),
        ("model", None, BAD_FILE, "model is not named"),
        ("model.dropout", 0.1, UNSUPPORTED, '"dropout"'),
        ("model.end_of_word_suffix", "</w>", UNSUPPORTED, '"end_of_word_suffix"'),
        ("model.vocab", [], BAD_FILE, "no vocabulary"),
        ("model.vocab.a", -1, BAD_FILE, 'the id of token "a"'),
        ("model.vocab.a", 2**40, BAD_FILE, 'the id of token "a"'),
        ("model.vocab.a", 0, BAD_FILE, "token 0 is both"),
        ("model.vocab", {"a" * 5000: 0}, UNSUPPORTED, "5000 bytes"),
        ("model.merges", ["ab"], BAD_FILE, "merge 0 is not a pair"),
        ("model.merges", [["~", "^"]], BAD_FILE, "needs a token that is missing"),
        ("normalizer", {"type": "ByteLevel"}, UNSUPPORTED, 'normalizer "ByteLevel"'),
        ("normalizer", {"type": "Replace", "pattern": {"Regex": ""}, "content": ""}, BAD_FILE, '"Replace"'),
        ("normalizer", {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 17}, UNSUPPORTED, "16 steps"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, UNSUPPORTED, 'splitter "UnicodeScripts"'),
        ("pre_tokenizer", split("(a"), UNSUPPORTED, "does not compile"),
        ("pre_tokenizer", split("[a-z&&[^b]]"), UNSUPPORTED, "at &&"),
        ("pre_tokenizer", split(r"a\h"), UNSUPPORTED, r"at \h"),
        ("post_processor", {"type": "Other"}, UNSUPPORTED, 'post-processor "Other"'),
        ("decoder", {"type": "CTC"}, UNSUPPORTED, 'decoder "CTC"'),
        ("added_tokens", [{"id": 500, "content": "ab c", "single_word": True}], UNSUPPORTED, "single_word"),
    ]:
        description = place = json.loads(small_json)
        *parents, key = path.split(".")
        for parent in parents:
            place = place[parent]
        place[key] = value
        assert_refused(driver, write_folder(tmp_path, description), status, words)


def test_runaway_steps(driver, tmp_path, small_json):
    description = json.loads(small_json)
    driver.open(write_folder(tmp_path, description | {"pre_tokenizer": split("(a+)+[bc]")}))
    with pytest.raises(Refused, match="backtracks too much"):
        driver.encode("a" * 100)
    growth = [{"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 15}] * 16
    driver.open(write_folder(tmp_path, description | {"normalizer": {"type": "Sequence", "normalizers": growth}}))
    with pytest.raises(Refused, match="makes the text longer"):
        driver.encode("a")


def test_refused_gguf(driver, tmp_path, small_json):
    keys = gguf_keys(Tokenizer.from_str(small_json), "llama-bpe")
    for change, status, words in [
        ({"model": None}, UNSUPPORTED, "has no tokenizer"),
        ({"model": "none"}, UNSUPPORTED, "has no tokenizer"),
        ({"model": "rwkv"}, UNSUPPORTED, 'model "rwkv"'),
        ({"pre": "falcon"}, UNSUPPORTED, 'splitter "falcon"'),
        ({"pre": None}, UNSUPPORTED, "tokenizer.ggml.pre is missing"),
        ({"tokens": [1, 2]}, BAD_FILE, "tokens needs to be a list of strings"),
        ({"tokens": [b"\xff"]}, BAD_FILE, "token 0: its spelling is not valid UTF-8"),
        ({"token_type": [1, 1]}, BAD_FILE, "no known type for token 2"),
        ({"token_type": [9]}, BAD_FILE, "no known type for token 0"),
        ({"merges": None}, BAD_FILE, "merges needs to be a list of strings"),
        ({"merges": ["~ ^"]}, BAD_FILE, "needs a token that is missing"),
        ({"model": "llama", "scores": [0.0]}, BAD_FILE, "no number for token 1"),
    ]:
        assert_refused(driver, write_gguf(tmp_path / "a.gguf", keys | change), status, words)


def works(driver, path):
    with contextlib.suppress(Refused):
        driver.open(path)
        driver.decode([*driver.encode(SAMPLE, ADD_SPECIAL), *driver.encode(SAMPLE, PARSE_SPECIAL), *range(0, 700, 7)])
        return True
    return False


def places(node):
    """Each (container, key) of a JSON tree, but only the first few of a long container."""
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    for key in keys[: 2 if len(keys) > 20 else 20]:
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("style", ["llama-bpe", "llama2"])
def test_every_json_value_replaced(driver, tmp_path, style):
    description = json.loads(train(style, size=480).to_str())
    rng, outcomes = random.Random(8), set()
    for node, key in list(places(description)):
        original = node[key]
        for node[key] in rng.sample([None, True, -1, 9999, 0.5, "", "\0", "Sequence", [], [[]], {}, {"a": 1}], 3):
            outcomes.add(works(driver, write_folder(tmp_path, description)))
        node[key] = original
    assert outcomes == {True, False}


@pytest.mark.parametrize("style", ["llama-bpe", "llama2"])
def test_damaged_gguf(driver, tmp_path, style):
    path = write_gguf(tmp_path / "a.gguf", gguf_keys(train(style, size=480), style))
    whole, rng, outcomes = path.read_bytes(), random.Random(9), set()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.choice([0, 1, 0x20, 0x80, 0xFF, rng.randrange(256)])
        path.write_bytes(damaged[: rng.randrange(len(whole))] if rng.random() < 0.1 else damaged)
        outcomes.add(works(driver, path))
    assert outcomes == {True, False}
