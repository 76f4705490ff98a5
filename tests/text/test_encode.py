"""Token ids and decoded text against the `tokenizers` library."""

import json
import random
import unicodedata

import pytest
from text_driver import ADD_SPECIAL, BAD_ARGUMENT, PARSE_SPECIAL, Refused
from text_samples import (
    ADDED,
    BYTE_LEVEL,
    SENTENCEPIECE,
    SPECIAL,
    bytes_after,
    gguf_keys,
    store,
    texts,
    train,
    write_folder,
    write_gguf,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers, processors


def assert_same(driver, reference, samples, decode=True):
    for i, text in enumerate(samples):
        flags = i % 4
        reference.encode_special_tokens = not flags & PARSE_SPECIAL
        expected = reference.encode(text, add_special_tokens=bool(flags & ADD_SPECIAL)).ids
        assert driver.encode(text, flags) == expected, ascii(text[:200])
        if decode:
            assert driver.decode(expected) == reference.decode(expected), ascii(text)


@pytest.fixture(scope="module")
def real(real_model):
    return Tokenizer.from_file(str(real_model / "tokenizer.json"))


def test_real_model(driver, real, real_model):
    assert sorted(driver.open(real_model)) == [real.token_to_id("<|endoftext|>"), real.token_to_id("<|im_end|>")]
    special = [token.content for token in real.get_added_tokens_decoder().values()]
    assert_same(driver, real, texts(1, 3000, special))


def test_real_model_as_gguf(driver, real, tmp_path):
    driver.open(write_gguf(tmp_path / "real.gguf", gguf_keys(real, "smollm")))
    assert_same(driver, real, texts(2, 1000, ["<|im_start|>", "<|im_end|>"]))


@pytest.mark.parametrize("container", ["folder", "gguf"])
@pytest.mark.parametrize("style", BYTE_LEVEL + SENTENCEPIECE)
def test_styles(driver, tmp_path, style, container):
    reference = train(style)
    ends = driver.open(store(tmp_path, reference, style, container))
    assert ends == [reference.token_to_id("</s>"), reference.token_to_id("<|im_end|>")]
    assert_same(driver, reference, texts(style + container, 400, SPECIAL + ADDED))


def check(driver, tmp_path, reference, extra=(), decode=False):
    driver.open(write_folder(tmp_path, reference))
    assert_same(driver, reference, texts(3, 150, [*SPECIAL, *extra]), decode)


@pytest.mark.parametrize("behavior", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"])
def test_split_behaviors(driver, tmp_path, behavior):
    reference = train("gpt-2")
    for pattern, invert in [(" ", False), (".", True), (Regex(r"\s|\d"), True), (Regex(r"[a-z]*"), False)]:
        reference.pre_tokenizer = bytes_after(pre_tokenizers.Split(pattern, behavior, invert))
        check(driver, tmp_path, reference)


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{Han}+|\p{Katakana}+",
        r"[\u4e00-\u9fa5\x{3040}-\x{30ff}]+",
        r"^\S|\s+$",
        r"(?=(\d{3})+(?!\d))",
        r"\w+|\v",
        r"[^\w\s]+",
        r"\W\W",
        r"\d{1,3}(?=(?:\d{3})*\b)",
    ],
)
def test_regex_dialect(driver, tmp_path, pattern):
    reference = train("gpt-2")
    reference.pre_tokenizer = bytes_after(pre_tokenizers.Split(Regex(pattern), "isolated"))
    check(driver, tmp_path, reference, ["世界。你好", "カタカナー、"])


def test_steps_after_byte_level(driver, tmp_path):
    reference = train("gpt-2")
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=True), pre_tokenizers.Digits(individual_digits=False)]
    reference.pre_tokenizer = pre_tokenizers.Sequence(steps)
    special_tokens = [(word, reference.token_to_id(word)) for word in SPECIAL]
    reference.post_processor = processors.TemplateProcessing("<s> [INST] $A </s>", special_tokens=special_tokens)
    check(driver, tmp_path, reference)


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms(driver, tmp_path, form):
    reference = train("gpt-2")
    reference.normalizer = getattr(normalizers, form)()
    check(driver, tmp_path, reference, ["\ufdfa", "가\u11a7", ">\u0338"])
    for text in texts(4, 200):
        assert driver.decode(driver.encode(text)) == unicodedata.normalize(form, text)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["first", "always", "never"])
def test_metaspace(driver, tmp_path, scheme, split):
    reference = train("gemma")
    reference.normalizer = None
    reference.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    check(driver, tmp_path, reference, decode=True)
    reference.decoder = decoders.Metaspace(prepend_scheme=scheme)
    driver.open(write_folder(tmp_path, reference))
    ids = reference.encode(" the quick").ids
    assert driver.decode(ids) == reference.decode(ids)


@pytest.mark.parametrize("change", [{"fuse_unk": True}, {"fuse_unk": False}, {"unk_token": None}])
def test_characters_outside_the_vocabulary(driver, tmp_path, change):
    description = json.loads(train("llama2").to_str())
    description["model"] |= change | {"byte_fallback": False}
    check(driver, tmp_path, Tokenizer.from_str(json.dumps(description)))


@pytest.mark.parametrize("style", ["qwen2", "llama2"])
def test_added_token_options(driver, tmp_path, style):
    reference = train(style)
    words = ["<left>", "<right>", "<both>", "<norm>", "<né>", "<|a|>", "<|a|>b", "a|>", "two words"]
    reference.add_special_tokens(
        [
            AddedToken("<left>", lstrip=True),
            AddedToken("<right>", rstrip=True),
            AddedToken("<norm>", normalized=True),
            AddedToken("<|a|>"),
        ]
    )
    reference.add_tokens([AddedToken("<both>", lstrip=True, rstrip=True), "<né>", "two words"])
    reference.add_tokens([AddedToken(word, normalized=False) for word in ("<|a|>b", "a|>")])
    check(driver, tmp_path, reference, [*words, "<ne\u0301>"] * 3)


def test_merging_never_gives_a_control_token(driver, tmp_path):
    reference = train("llama-bpe")
    [the] = reference.encode("the", add_special_tokens=False).ids
    reference.add_special_tokens(["the"])
    driver.open(write_folder(tmp_path, reference))
    assert driver.encode("the", PARSE_SPECIAL) == [the]
    assert the not in driver.encode("the")
    assert driver.decode(driver.encode("the")) == "the"


RUNS = ["a", "the", " ", "\n", " \n", "7", "你好", "A", "!", "\u0307\u0323", "<|im_star"]


@pytest.mark.parametrize("style", ["real", "qwen2", "llama2"])
def test_megabyte_runs(driver, tmp_path, real, real_model, style):
    """Quadratic time would take hours here, so no clock is needed."""
    reference = real if style == "real" else train(style)
    driver.open(real_model if style == "real" else store(tmp_path, reference, style, "gguf"))
    assert_same(driver, reference, [unit * 3000 for unit in RUNS], decode=False)
    for unit in RUNS if style == "qwen2" else ["a", " ", "7", "你好"]:
        # Each further block of a long run adds the same number of tokens.
        block = unit * 4096
        blocks = (1 << 20) // len(block.encode())
        one, two, whole = (len(driver.encode(block * count)) for count in (1, 2, blocks))
        assert whole == one + (two - one) * (blocks - 1), ascii(unit)


@pytest.mark.parametrize("bad", [b"\x80", b"\xc0\xaf", b"\xe4\xbd", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff"])
def test_invalid_utf8(driver, tmp_path, small_json, bad):
    driver.open(write_folder(tmp_path, small_json))
    for tail in (b"", b"z"):
        with pytest.raises(Refused, match=f"not valid UTF-8: byte 0x{bad[0]:02X} at offset 3") as refusal:
            driver.encode(b"abc" + bad + tail)
        assert refusal.value.status == BAD_ARGUMENT


def test_a_character_is_held_until_whole(driver, tmp_path):
    reference = train("llama2")
    driver.open(write_folder(tmp_path, reference))
    a, b, c, d = (reference.token_to_id(f"<0x{byte:02X}>") for byte in "😀".encode())
    assert driver.stream([a, b, c, d, None]) == ["", "", "", "😀", ""]
    assert driver.stream([a, b, None, c, None]) == ["", "", "\ufffd", "\ufffd", ""]
    assert driver.stream([reference.token_to_id("<s>"), reference.get_vocab_size(), 2**32 - 1]) == ["", "", ""]
    space = reference.token_to_id("▁")
    assert driver.stream([space, space, None, space, space]) == ["", " ", "", "", " "]


def test_random_ids_stream_like_the_whole(driver, tmp_path):
    reference = train("gpt-2")
    driver.open(write_folder(tmp_path, reference))
    rng = random.Random(5)
    for _ in range(1000):
        ids = [rng.randrange(rng.choice([256, reference.get_vocab_size()])) for _ in range(20)]
        assert driver.decode(ids) == reference.decode(ids)
