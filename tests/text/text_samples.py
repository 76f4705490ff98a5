"""Seeded texts in many scripts, small tokenizers trained on them, and the two ways to store one."""

import json
import random
from functools import cache

import gguf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

WORD_TEXT = (
    "the The THE quick don't I'LL we've it'S she'd they're I'm 'ſ HTTPServer camelCase naïve "
    "Straße İstanbul ǅungla привет Мир ελληνικά שלום مرحبا नमस्ते தமிழ் สวัสดี 你好 世界 こんにちは カタカナー "
    "한국어 Việt 、 。 e\u0301 a\u0323\u0307 o\u0307\u0323 \u1112\u1161\u11ab \u212b \u0958 ﬁ ① ㌀ ½ ² "
    "Ⅷ ٣٤٥ １２ 7 42 2024 1234567 3.14 😀 👩\u200d👩\u200d👧 🇯🇵 ❤\ufe0f x=y+1; a/b// (x) ... --> #! "
    "http://a.b/c ▁ Ġ <0x41> <| |> < > \ufffd "
)
WORDS = WORD_TEXT.split()
GAPS = [" "] * 12 + ["", "", "", "  ", "    ", "\n", "\n\n", "\r\n", " \n ", "\t", ", ", ".\n"]
GAPS += list("\0\x04\x0b\x1c\x7f\x85\xa0\xad\u180e\u2003\u200b\u2028\u3000\ufeff")
# Blocks that Unicode has left alone for years, since the two sides' tables differ in age.
BLOCKS = [(0, 0x7F), (0x80, 0x24F), (0x300, 0x52F), (0x900, 0x97F), (0x1100, 0x11FF), (0x1E00, 0x206F)]
BLOCKS += [(0x3041, 0x30FF), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0x1D400, 0x1D7FF), (0x1F600, 0x1F64F)]


def texts(seed, count, extra=()):
    rng = random.Random(seed)

    def piece():
        roll = rng.random()
        if extra and roll < 0.15:
            word = rng.choice(extra)
            return word if rng.random() < 0.8 else word[: rng.randrange(len(word))]
        if roll < 0.8:
            return rng.choice(WORDS) * rng.choice([1, 1, 1, 1, 2, 5])
        block = rng.choice(BLOCKS)
        return "".join(chr(rng.randint(*block)) for _ in range(rng.randint(1, 6)))

    def text():
        parts = [part for _ in range(rng.randint(1, 12)) for part in (rng.choice(GAPS), piece())]
        return "".join(parts[rng.randrange(2) : len(parts) - rng.randrange(2)])

    return ["", " ", *(text() for _ in range(count))]


LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def cased(ending, digits):
    words = [rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}{a}{LOWER}{b}{ending}" for a, b in ("*+", "+*")]
    return "|".join([*words, digits, r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"])


REGEXES = {
    "llama-bpe": LLAMA3,
    "smaug-bpe": LLAMA3,
    "qwen2": LLAMA3.replace("{1,3}", ""),
    "qwen35": LLAMA3.replace("{1,3}", "").replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}"),
    "tekken": cased("", r"\p{N}"),
    "gpt-4o": cased("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}"),
}
DEEPSEEK_CODER = ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"]
BYTE_LEVEL = ["gpt-2", "smollm", *REGEXES, "deepseek-coder"]
SENTENCEPIECE = ["llama2", "gemma"]
SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "[INST]"]
ADDED = ["<think>", "</think>"]


def bytes_after(*splitters):
    return pre_tokenizers.Sequence([*splitters, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


@cache
def trained_model(sentencepiece, size):
    """Trained without splitting, so that merges cross every boundary that a splitter has to find."""
    tokenizer = Tokenizer(models.BPE())
    corpus = texts(0, 1500)
    if sentencepiece:
        corpus = [text.replace(" ", "▁").replace("<", "").replace("\0", "") for text in corpus]
        options = {"limit_alphabet": 200, "special_tokens": SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)]}
    else:
        tokenizer.pre_tokenizer = bytes_after()
        options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    trainer = trainers.BpeTrainer(vocab_size=size, max_token_length=12, show_progress=False, **options)
    tokenizer.train_from_iterator(corpus, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def train(style, size=3000):
    """A tokenizer built like the real ones of that style."""
    vocab, merges = trained_model(style in SENTENCEPIECE, size)
    if style in SENTENCEPIECE:
        # As converters do: every way to make a piece from two others, the best piece first.
        cuts = [(piece[:i], piece[i:]) for piece in sorted(vocab, key=vocab.get) for i in range(1, len(piece))]
        merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
        tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
        spaces = [normalizers.Replace(" ", "▁")]
        restore = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        if style == "llama2":
            spaces, restore = [normalizers.Prepend("▁"), *spaces], [*restore, decoders.Strip(" ", 1, 0)]
        else:
            tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        tokenizer.normalizer, tokenizer.decoder = normalizers.Sequence(spaces), decoders.Sequence(restore)
    else:
        # Without its last merges, some tokens can be reached only as whole words.
        whole_words = style in ("llama-bpe", "tekken")
        tokenizer = Tokenizer(models.BPE(vocab, merges[: len(merges) * 3 // 4], ignore_merges=whole_words))
        tokenizer.decoder = decoders.ByteLevel()
        if style in REGEXES:
            tokenizer.pre_tokenizer = bytes_after(pre_tokenizers.Split(Regex(REGEXES[style]), "isolated"))
        elif style == "deepseek-coder":
            splits = [pre_tokenizers.Split(Regex(regex), "isolated") for regex in DEEPSEEK_CODER]
            tokenizer.pre_tokenizer = bytes_after(*splits, pre_tokenizers.Digits(individual_digits=True))
        else:
            digits = [pre_tokenizers.Digits(individual_digits=True)] if style == "smollm" else []
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*digits, pre_tokenizers.ByteLevel(False)])
        if style in ("qwen2", "qwen35"):
            tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens([AddedToken(word, normalized=False) for word in ADDED])
    if style in ("llama-bpe", "tekken", *SENTENCEPIECE):
        beginning = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), beginning])
    return tokenizer


def write_folder(folder, tokenizer, **files):
    """`tokenizer` is one, or its JSON as text or as a dict. Each keyword names another JSON file."""
    folder.mkdir(exist_ok=True)
    if not isinstance(tokenizer, str):
        tokenizer = json.dumps(tokenizer) if isinstance(tokenizer, dict) else tokenizer.to_str()
    (folder / "tokenizer.json").write_text(tokenizer)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def gguf_keys(tokenizer, style):
    """The keys after "tokenizer.ggml."."""
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    types = [6 if style in SENTENCEPIECE and token.startswith("<0x") else 1 for token in tokens]
    for i, token in tokenizer.get_added_tokens_decoder().items():
        types[i] = 3 if token.special else 4
    keys = {"tokens": tokens, "token_type": types}
    for name, spelling in (("bos", "<s>"), ("eos", "</s>"), ("unknown", "<unk>")):
        if tokenizer.token_to_id(spelling) is not None:
            keys[f"{name}_token_id"] = tokenizer.token_to_id(spelling)
    if style in SENTENCEPIECE:
        keys |= {"model": "llama", "scores": [-float(i) for i in range(len(tokens))]}
        return keys | ({"add_space_prefix": False} if style == "gemma" else {})
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    return keys | {"model": "gpt2", "pre": style, "merges": [" ".join(merge) for merge in merges]}


def write_gguf(path, keys, template=None, architecture="llama", name=None):
    """A key whose value is None is left out."""
    writer = gguf.GGUFWriter(path, architecture)
    if name:
        writer.add_name(name)
    for key, value in keys.items():
        if value is not None:
            kind = gguf.GGUFValueType.UINT32 if key.endswith("_id") else gguf.GGUFValueType.get_type(value)
            kind = gguf.GGUFValueType.ARRAY if isinstance(value, bytes) else kind
            writer.add_key_value(f"tokenizer.ggml.{key}", value, kind)
    if template:
        writer.add_chat_template(template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def store(folder, tokenizer, style, container, template=None):
    if container == "gguf":
        return write_gguf(folder / "model.gguf", gguf_keys(tokenizer, style), template)
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": template}
    return write_folder(folder / "model", tokenizer, tokenizer_config=config)


def conversations(seed, count, extra=()):
    """Most take turns, after a system message or none; a few have their roles at random."""
    rng = random.Random(seed)
    contents = [text.replace("\0", "") for text in texts(seed, 300, extra)]
    for _ in range(count):
        roles = ["system"] * rng.randrange(2) + (["user", "assistant"] * 3)[: rng.randint(1, 6)]
        if rng.random() < 0.15:
            rng.shuffle(roles)
        yield [{"role": role, "content": rng.choice(contents)} for role in roles]
