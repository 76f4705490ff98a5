"""WordPiece and Unigram, their normalizers and splitters, and pairs, against `tokenizers` and llama.cpp."""

import base64
import json
import random
import struct

import pytest
from encoder_samples import (
    BERT_SPECIAL,
    MULTILINGUAL,
    ROBERTA_SPECIAL,
    encoder_keys,
    real_charsmap,
    real_folder,
    unigram,
    wordpiece,
)
from text_driver import ADD_SPECIAL, BAD_ARGUMENT, BAD_FILE, PARSE_SPECIAL, UNSUPPORTED, Refused
from text_samples import texts, train, write_folder, write_gguf
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, processors

# What the charsmap and BERT's normalizer treat in a way of their own.
AWKWARD = ["ﬁ\u0301", "\r\n", "ｶﾞ", "²\u0308", "\ufdfa", "\u0600a", "İ", "ΟΔΟΣ", "\ue000", "\U0002b820", "\U0002f800"]
AWKWARD += ["##", "a" * 100, "é" * 101, "¿¡«»", "$+^`|~", "\u0378", "🇯🇵🇯", "＜s＞", "-" * 13]


def assert_same_ids(driver, reference, samples):
    for text in samples:
        assert driver.encode(text, ADD_SPECIAL | PARSE_SPECIAL) == reference.encode(text).ids, ascii(text)


def assert_same_inputs(driver, reference, samples, count):
    rng = random.Random(0)
    for _ in range(count):
        text, second = rng.choice(samples), rng.choice(samples) if rng.random() < 0.8 else None
        uncut = reference.encode(text, second)
        assert driver.encode_input(text, second) == (uncut.ids, uncut.type_ids, len(uncut.ids)), ascii((text, second))
        reference.enable_truncation(most := rng.randint(5, 60), strategy="longest_first")
        cut = reference.encode(text, second)
        reference.no_truncation()
        assert driver.encode_input(text, second, most) == (cut.ids, cut.type_ids, len(uncut.ids)), (most, text, second)


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "intfloat/e5-small-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        MULTILINGUAL,
    ],
)
def test_real_tokenizers(driver, name):
    driver.open(folder := real_folder(name))
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    samples = texts(name, 500, [*BERT_SPECIAL, *ROBERTA_SPECIAL, "<mask>", *AWKWARD])
    assert_same_ids(driver, reference, samples)
    assert_same_inputs(driver, reference, samples, 100)
    for ids in (reference.encode(text).ids for text in samples[:100]):
        assert driver.decode(ids) == reference.decode(ids)


def with_parts(tokenizer, **parts):
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer


def variants():
    n, p = normalizers, pre_tokenizers
    yield wordpiece(lowercase=False)
    yield wordpiece(longest_word=5, strip_accents=False, clean_text=False)
    yield wordpiece(lowercase=False, strip_accents=True, handle_chinese_chars=False)
    yield with_parts(wordpiece(), normalizer=n.Sequence([n.NFKD(), n.StripAccents()]), pre_tokenizer=p.Whitespace())
    for behavior in ("isolated", "contiguous", "merged_with_next"):
        splitter = p.Sequence([p.WhitespaceSplit(), p.Punctuation(behavior)])
        yield with_parts(wordpiece(), normalizer=n.Lowercase(), pre_tokenizer=splitter)
    yield unigram(byte_fallback=True)
    shorten = n.Replace(Regex(" {2,}"), "▁")
    for steps in (
        [n.Precompiled(real_charsmap()), n.Strip(left=False), shorten],
        [n.Nmt(), n.NFKC(), n.Strip(right=False)],
        [n.Replace(Regex("e*|(?=7)"), "t")],
    ):
        yield with_parts(unigram(), normalizer=n.Sequence(steps), pre_tokenizer=p.Metaspace(split=False))
    yield with_parts(train("gpt-2", size=400), post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 0)))
    yield with_parts(wordpiece(), post_processor=None)
    template = processors.TemplateProcessing("$A [SEP]", "$B [SEP] [CLS]:1 $A:1", [("[SEP]", 3), ("[CLS]", 2)])
    yield with_parts(wordpiece(), post_processor=template)


def test_each_normalizer_splitter_and_post_processor(driver, tmp_path):
    for seed, reference in enumerate(variants()):
        driver.open(write_folder(tmp_path, reference))
        samples = texts(seed, 200, BERT_SPECIAL + ROBERTA_SPECIAL + AWKWARD)
        assert_same_ids(driver, reference, samples)
        assert_same_inputs(driver, reference, samples, 15)


def without_prefix():
    steps = [normalizers.Precompiled(real_charsmap()), normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")]
    splitter = pre_tokenizers.Metaspace(prepend_scheme="never")
    return with_parts(unigram(), normalizer=normalizers.Sequence(steps), pre_tokenizer=splitter)


def test_gguf_gives_the_ids_of_tokenizer_json(driver, tmp_path):
    unnamed = dict.fromkeys(["unknown_token_id", "bos_token_id", "seperator_token_id", "normalizer.lowercase"])
    roberta = processors.RobertaProcessing(("[SEP]", 3), ("[CLS]", 2))
    spaces_kept = with_parts(unigram(), pre_tokenizer=pre_tokenizers.Metaspace())
    for reference, keys in [
        (wordpiece(), encoder_keys(wordpiece()) | unnamed),
        (wordpiece(lowercase=False), encoder_keys(wordpiece(lowercase=False))),
        (with_parts(wordpiece(), post_processor=roberta), encoder_keys(wordpiece()) | {"add_sep_token": True}),
        (unigram(byte_fallback=True), encoder_keys(unigram(byte_fallback=True))),
        (spaces_kept, encoder_keys(unigram()) | {"remove_extra_whitespaces": False}),
        (without_prefix(), encoder_keys(unigram()) | {"add_space_prefix": False}),
    ]:
        driver.open(write_gguf(tmp_path / "a.gguf", keys, architecture="bert"))
        # In GGUF a control token or a byte is no piece, so the text has none that normalizing could spell.
        samples = [text.replace("<0x", "").replace("＜", "") for text in texts(1, 150, BERT_SPECIAL + AWKWARD)]
        assert_same_ids(driver, reference, samples)
        assert_same_inputs(driver, reference, samples, 15)


def test_unigram_equals_llama_cpps(driver, llama_cpp, tmp_path):
    keys = encoder_keys(unigram()) | {"add_eos_token": False}
    driver.open(path := write_gguf(tmp_path / "a.gguf", keys, architecture="llama"))
    text = "the quick  HTTPServer ﬁ ① １２ привет\t你好世界 Straße ㌀ e\u0301 한국어 don't\n" * 3
    assert driver.encode(text) == llama_cpp.tokenize(path, text)


def test_a_text_never_spells_a_control_token(driver, tmp_path):
    """`tokenizers` would find these among the pieces."""
    for reference in (unigram(), with_parts(wordpiece(), normalizer=None, pre_tokenizer=None)):
        driver.open(write_folder(tmp_path, reference))
        for text in ("</s>", "＜/s＞", "[SEP]"):
            ids, _, _ = driver.encode_input(text, text, flags=0)
            ends = [i for i in ids if reference.id_to_token(i) in ("</s>", "[SEP]")]
            assert len(ends) == len(reference.encode("", "").ids) - 1


@pytest.mark.parametrize("make", [wordpiece, unigram])
def test_megabyte_runs_for_encoders(driver, tmp_path, make):
    """Quadratic time would take hours here, so no clock is needed."""
    driver.open(write_folder(tmp_path, reference := make()))
    for unit in ("t", " ", "\u0301", "🇯", "!"):
        one, two = (len(reference.encode(unit * 7200 * blocks).ids) for blocks in (1, 2))
        blocks = 144 // len(unit.encode())
        assert driver.encode_input(unit * 7200 * blocks, most=8)[2] == one + (two - one) * (blocks - 1), ascii(unit)


def assert_refused(status, words, call, *args):
    with pytest.raises(Refused, match=words) as refusal:
        call(*args)
    assert refusal.value.status == status


def test_refused_inputs(driver, tmp_path):
    driver.open(write_folder(tmp_path, wordpiece()))
    assert driver.encode_input("the", "the", 3)[:2] == ([2, 3, 3], [0, 0, 1])
    assert_refused(BAD_ARGUMENT, "special tokens alone are 3", driver.encode_input, "a", "b", 2)
    assert_refused(BAD_ARGUMENT, "the second text is not valid UTF-8", driver.encode_input, "a", b"\xff")
    assert_refused(UNSUPPORTED, "flags 0x4", driver.encode_input, "a", None, 0, 4)
    xlnet = processors.TemplateProcessing("$A [CLS]:2", "$A $B:1 [CLS]:2", [("[CLS]", 2)])
    driver.open(write_folder(tmp_path, with_parts(wordpiece(), post_processor=xlnet)))
    assert driver.encode_input("")[0] == [2]
    assert_refused(UNSUPPORTED, "template for a pair", driver.encode_input, "a", "b")


def charsmap(table):
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(table).decode()}


def test_refused_encoder_files(driver, tmp_path):
    for make, part, change, status, words in [
        (wordpiece, "model", {"unk_token": "?!?"}, BAD_FILE, "not in the vocabulary"),
        (wordpiece, "model", {"continuing_subword_prefix": "@@"}, UNSUPPORTED, "prefix ##"),
        (wordpiece, "model", {"max_input_chars_per_word": -1}, BAD_FILE, "max_input_chars_per_word"),
        (wordpiece, "post_processor", {"cls": ["[CLS]", 9999]}, BAD_FILE, 'the id of token "cls"'),
        (unigram, "model", {"unk_id": 9999}, BAD_FILE, "unk_id"),
        (unigram, "model", {"vocab": [["a", 0], ["b"]]}, BAD_FILE, "piece 1 needs to be a spelling and a score"),
        (unigram, "normalizer", {"precompiled_charsmap": "AA*A"}, BAD_FILE, "not base64 at byte 2"),
        (unigram, "normalizer", charsmap(real_charsmap()[:999]), BAD_FILE, "has 999 bytes, and a trie of"),
        (unigram, "normalizer", charsmap(struct.pack("<II", 4, 0) + b"\xff"), BAD_FILE, "not valid UTF-8"),
    ]:
        description = json.loads(make().to_str())
        description[part] |= change
        assert_refused(status, words, driver.open, write_folder(tmp_path, description))
