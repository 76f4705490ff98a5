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
from text_driver import UNSUPPORTED, Refused
from text_samples import gguf_keys, texts, train, write_gguf

SEPARATOR = "\n__ggml_vocab_test__\n"
SPLITTERS = re.findall(r'\.name = "(.*?)"', (ROOT / "src/tokenizer/splitters.c").read_text())
MORE = [path for folder in filter(None, [os.getenv("NIBBLE_VOCABULARIES")]) for path in Path(folder).glob("*.gguf.inp")]


def assert_listed_ids(driver, path):
    samples = Path(f"{path}.inp").read_bytes().decode().split(SEPARATOR)[:-1]
    lines = Path(f"{path}.out").read_text().splitlines()
    assert len(samples) == len(lines) > 40
    for text, line in zip(samples, lines, strict=True):
        ids = list(map(int, line.split()))
        assert driver.encode(text) == ids, ascii(text)
        assert driver.decode(ids) == text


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
        pytest.skip("it is neither byte-level nor SentencePiece BPE")
    assert_listed_ids(driver, path)


@pytest.mark.parametrize("unit", [" ", "!"])
def test_deepseek_takes_a_megabyte_run(driver, tmp_path, unit):
    """Quadratic time would take hours here, so no clock is needed."""
    driver.open(write_gguf(tmp_path / "a.gguf", gguf_keys(train("gpt-2", size=400), "deepseek-llm")))
    one, two, whole = (len(driver.encode(unit * 4096 * blocks + "7")) for blocks in (1, 2, 256))
    assert whole == one + (two - one) * 255
