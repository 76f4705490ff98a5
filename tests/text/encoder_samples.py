"""WordPiece and Unigram tokenizers: real ones, small ones made here, and their keys in GGUF."""

import base64
import json
from collections import Counter
from functools import cache

import numpy as np
from published import download
from text.text_samples import texts
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

BERT_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def real_folder(name):
    return download(name, "tokenizer.json")


@cache
def real_charsmap():
    text = (real_folder(MULTILINGUAL) / "tokenizer.json").read_text()
    return base64.b64decode(text.partition('"precompiled_charsmap":')[2].split('"', 2)[1])


@cache
def common_pieces():
    """WordPiece's: the commonest parts of words. The trainer of `tokenizers` would give other ones each time."""
    words = [
        word for text in texts(0, 300) for word in text.split() if word.isprintable() and not set(word) & set("<▁")
    ]
    parts = Counter(
        "##" * (at > 0) + word[at : at + size]
        for word in words
        for at in range(len(word))
        for size in (1, 1, 1, 2, 3, 5)
    )
    return {piece: i for i, piece in enumerate(BERT_SPECIAL + [part for part, _ in parts.most_common(1500)])}


def wordpiece(longest_word=100, **normalizing):
    tokenizer = Tokenizer(models.WordPiece(common_pieces(), unk_token="[UNK]", max_input_chars_per_word=longest_word))
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizing)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(BERT_SPECIAL)
    return tokenizer


def unigram(byte_fallback=False):
    """Like XLM-RoBERTa's. Scores are few and whole, so that many ways to cut a word tie."""
    words = sorted({"▁"} | {w[2:] if w.startswith("##") else "▁" + w for w in common_pieces() if "[" not in w} - {""})
    words += [f"<0x{byte:02X}>" for byte in range(256)] * byte_fallback
    scores = -np.random.default_rng(0).integers(1, 6, len(words)).astype(float)
    pieces = [(word, 0.0) for word in ROBERTA_SPECIAL] + list(zip(words, scores, strict=True))
    tokenizer = Tokenizer(models.Unigram(pieces, 3, byte_fallback))
    tokenizer.normalizer = normalizers.Precompiled(real_charsmap())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens(ROBERTA_SPECIAL)
    return tokenizer


def encoder_keys(description):
    """The keys after "tokenizer.ggml.", as llama.cpp's converter writes them for what tokenizer.json describes."""
    if not isinstance(description, dict):
        description = json.loads(description.to_str())
    vocab, special = description["model"]["vocab"], {token["content"] for token in description["added_tokens"]}
    if isinstance(vocab, dict):
        words = sorted(vocab, key=vocab.get)
        keys = {"model": "bert", "tokens": [w if w in special else w[2:] if w[:2] == "##" else "▁" + w for w in words]}
        keys |= {"unknown_token_id": vocab["[UNK]"], "bos_token_id": vocab["[CLS]"]}
        keys |= {"seperator_token_id": vocab["[SEP]"], "normalizer.lowercase": description["normalizer"]["lowercase"]}
    else:
        words = [word for word, _ in vocab]
        keys = {"model": "t5", "tokens": words, "scores": [score for _, score in vocab]}
        keys |= {"bos_token_id": 0, "eos_token_id": 2, "seperator_token_id": 2, "unknown_token_id": 3}
        keys |= {"add_bos_token": True, "add_space_prefix": True, "remove_extra_whitespaces": True}
        keys["precompiled_charsmap"] = base64.b64decode(description["normalizer"]["precompiled_charsmap"])
    return keys | {"token_type": [3 if word in special else 6 if word.startswith("<0x") else 1 for word in words]}
