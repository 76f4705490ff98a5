"""Embeddings and scores through the wheel, against transformers."""

import numpy as np
import pytest
from accuracy import assert_matches
from building import ONCE
from formats import encoders
from formats.encoders import LIMIT, random_texts, spelled

pytestmark = ONCE
TEXTS = random_texts([2, 40, 33])


def test_embeddings_match(package, tmp_path):
    encoder = encoders.make("bert")
    model, texts = package.Model(encoder.save(tmp_path)), list(map(spelled, TEXTS))
    too_long = spelled(*random_texts([LIMIT + 1]))
    with pytest.raises(package.Error, match="^text 1: .*tokens"):
        model.embed([texts[2], too_long])
    vectors = model.embed(iter(texts))
    assert vectors.dtype == np.float32
    assert_matches(vectors, [encoder.expected(ids) for ids in TEXTS])
    assert_matches([model.embed(texts[1], dimensions=8)], [vectors[1, :8] / np.linalg.norm(vectors[1, :8])])
    assert model.embed([]).shape == (0, 64) and model.embed([too_long], truncate=True).shape == (1, 64)
    for wrong, words in (
        (lambda: model.chat("Hi"), "does not generate"),
        (lambda: model.rerank("a", ["b"]), "no scores"),
    ):
        with pytest.raises(package.Error, match=words):
            wrong()


def test_scores_are_the_commands(package, nibble, tmp_path):
    case = next(name for name, (_, pooling, *_) in encoders.CASES.items() if not pooling)
    folder, (query, *documents) = encoders.make(case).save(tmp_path / "folder"), map(spelled, TEXTS[::-1])
    lines = "".join(f"{text}\n" for text in documents).encode()
    nibble("embed", folder, "--query", query, "-o", tmp_path / "out.npy", stdin=lines)
    assert_matches(package.Model(folder).rerank(query, documents).ravel(), np.load(tmp_path / "out.npy").ravel())


def test_a_chat_model_says_why_it_cannot_embed(package, caller):
    with pytest.raises(package.Error, match="embed"):
        caller.embed("Hi")
