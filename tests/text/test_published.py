"""Vocabularies in the form of llama.cpp's own tokenizer tests: NAME.gguf, texts in NAME.gguf.inp, ids in NAME.gguf.out.

The tests make such files with llama.cpp's ids for each splitter that nibble knows. NIBBLE_VOCABULARIES may name a
folder with more, such as the published ones in llama.cpp's models/.
"""

import os
import re
import unicodedata
from pathlib import Path

import pytest
from building import ROOT
from formats.converter import require_source
from text_driver import PARSE_SPECIAL, UNSUPPORTED, Refused
from text_samples import gguf_keys, texts, train, write_gguf

SEPARATOR = "\n__ggml_vocab_test__\n"
SPLITTERS = re.findall(r'\.name = "(.*?)"', (ROOT / "src/tokenizer/splitters.c").read_text())
MORE = [path for folder in filter(None, [os.getenv("NIBBLE_VOCABULARIES")]) for path in Path(folder).glob("*.gguf.inp")]


def assert_listed_ids(driver, path):
    samples = Path(f"{path}.inp").read_bytes().decode().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = Path(f"{path}.out").read_text().splitlines()
    assert len(samples) == len(lines) > 40
    for text, line in zip(samples, lines, strict=True):
        ids = list(map(int, line.split()))
        if "qwen35" in path.name and not unicodedata.is_normalized("NFC", text):
            continue  # listed without the normalizer that Qwen's own tokenizer has
        assert driver.encode(text) == ids, ascii(text)
        assert "bert" in path.name or driver.decode(ids) == text  # BERT loses capitals and spaces


def without_llama_cpps_shortcuts(splitter, text):
    """Takes out what it encodes otherwise than a model's own tokenizer. test_encode.py has such texts."""
    if splitter in ("tekken", "gpt-4o"):  # it knows the case of ASCII letters alone
        return text.encode("ascii", "ignore").decode()
    if "qwen" in splitter:  # it does not normalize
        return unicodedata.normalize("NFC", text)
    if "deepseek" in splitter:  # to it, no range of characters holds a space that is not ASCII
        return re.sub(r"(?![\0-\x7f])\s", " ", text)
    return text.replace("<0x", "").replace("▁", "")  # it merges pieces into byte tokens, and ▁ decodes as a space


def make_listing(llama_cpp, folder, splitter):
    tokenizer = train("llama2" if splitter == "sentencepiece" else "gpt-2")
    keys = gguf_keys(tokenizer, "llama2" if splitter == "sentencepiece" else splitter)
    path = write_gguf(folder / "vocabulary.gguf", keys)
    samples = [without_llama_cpps_shortcuts(splitter, text) for text in texts(splitter, 400)]
    # A control token between the texts lets one call encode them all.
    ids = llama_cpp.tokenize(path, "".join(text + "[INST]" for text in samples))
    end = tokenizer.token_to_id("[INST]")
    Path(f"{path}.inp").write_bytes("".join(text + SEPARATOR for text in samples).encode())
    Path(f"{path}.out").write_text("".join("\n" if id == end else f" {id}" for id in ids))
    return path


@pytest.mark.parametrize("source", [*SPLITTERS, "sentencepiece", *sorted(MORE)], ids=lambda s: Path(s).name)
def test_ids_equal_llama_cpps(driver, llama_cpp, tmp_path, source):
    path = source.with_suffix("") if source in MORE else make_listing(llama_cpp, tmp_path, source)
    try:
        driver.open(path)
    except Refused as refusal:
        assert source in MORE and refusal.status == UNSUPPORTED and "the tokenizer model" in str(refusal)
        pytest.skip("nibble does not read its kind of tokenizer")
    assert_listed_ids(driver, path)


@pytest.mark.parametrize("name", ["gemma-4", "qwen35"])
def test_a_real_vocabulary_gives_llama_cpps_ids(driver, llama_cpp, name):
    path = Path(require_source()) / f"models/ggml-vocab-{name}.gguf"
    driver.open(path)
    assert_listed_ids(driver, path)
    text = without_llama_cpps_shortcuts(name, "".join(texts(name, 3000)))
    assert driver.encode(text, PARSE_SPECIAL) == llama_cpp.tokenize(path, text)


def test_berts_published_ids(driver):
    driver.open(path := Path(require_source()) / "models/ggml-vocab-bert-bge.gguf")
    assert_listed_ids(driver, path)
    assert driver.encode_input("a", "b") == ([101, 1037, 102, 1038, 102], [0, 0, 0, 1, 1], 5)


@pytest.mark.parametrize("name, ends", [("gemma-4", {1, 50, 106}), ("qwen35", {151643, 151645})])
def test_a_real_vocabularys_end_tokens(driver, name, ends):
    assert set(driver.open(Path(require_source()) / f"models/ggml-vocab-{name}.gguf")) == ends


def test_the_end_of_a_message_does_not_end_a_reply_of_gpt_oss(driver, tmp_path):
    tokenizer = train("gpt-4o", size=400)
    tokenizer.add_special_tokens(["<|end|>", "<|return|>", "<|call|>"])
    ends = driver.open(write_gguf(tmp_path / "a.gguf", gguf_keys(tokenizer, "gpt-4o")))
    assert {tokenizer.id_to_token(end) for end in ends} == {"</s>", "<|im_end|>", "<|return|>", "<|call|>"}


@pytest.mark.parametrize("unit", [" ", "!"])
def test_deepseek_takes_a_megabyte_run(driver, tmp_path, unit):
    """Quadratic time would take hours here, so no clock is needed."""
    driver.open(write_gguf(tmp_path / "a.gguf", gguf_keys(train("gpt-2", size=400), "deepseek-llm")))
    one, two, whole = (len(driver.encode(unit * 4096 * blocks + "7")) for blocks in (1, 2, 256))
    assert whole == one + (two - one) * 255
