"""`nibble perplexity` against transformers."""

import math
import re

import pytest
import torch
from formats.tiny_models import Tiny, reference_model, write_gguf
from tokenizers import Tokenizer

pytestmark = pytest.mark.of_host

TEXT = (
    "The ferry left at seven, and the café on the quay had not yet opened.\n"
    "We counted 14 gulls on the rail.\n\nNobody spoke until the island came out of the fog.\n"
)


@pytest.fixture(scope="module")
def ids(real_model):
    return Tokenizer.from_file(str(real_model / "tokenizer.json")).encode(TEXT).ids


def score(nibble, *args, **how):
    found = re.match(rb"perplexity (\S+) over (\d+) tokens", nibble("perplexity", *args, **how).stdout)
    return float(found[1]), int(found[2])


@pytest.fixture(scope="module")
def reference(shape, tmp_path_factory):
    """From a file with no tokenizer, which the gguf package takes seconds to read."""
    return reference_model(write_gguf(tmp_path_factory.mktemp("perplexity") / "m.gguf", shape, "Q4_0"))


def expected(model, ids, context, lead=()):
    window, loss, count = context - len(lead), 0, 0
    for start in range(0, len(ids) - 1, window):
        tokens = torch.tensor([[*lead, *ids[start : start + window + 1]]])
        labels = tokens.clone()
        if start:
            labels[0, : len(lead) + 1] = -100
        scored = int((labels[0, 1:] >= 0).sum())
        loss, count = loss + float(model(tokens, labels=labels).loss) * scored, count + scored
    return pytest.approx(math.exp(loss / count), rel=5e-3), count


def test_a_text_saved_on_windows(nibble, model, reference, ids, tmp_path):
    (tmp_path / "téxt 1.txt").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    from_file = score(nibble, model, tmp_path / "téxt 1.txt")
    assert from_file == expected(reference, ids, 128)
    assert from_file == score(nibble, model, stdin=TEXT.encode())


def test_windows_a_token_at_a_time(nibble, model, reference, ids):
    assert score(nibble, model, "--ctx", 7, "--step", stdin=TEXT.encode()) == expected(reference, ids, 7)


def test_each_window_starts_with_the_beginning_token(nibble, fails, shape, real_model, reference, ids, tmp_path):
    def edit(writer):
        writer.kv_data[0]["tokenizer.ggml.add_bos_token"].value = True

    path = write_gguf(tmp_path / "m.gguf", shape, "Q4_0", real_model, edit)
    assert score(nibble, path, "--ctx", 7, "--step", stdin=TEXT.encode()) == expected(reference, ids, 7, lead=[1])
    fails("no room", "perplexity", path, "--ctx", 1, stdin=TEXT.encode())


def test_bad_input_is_named(fails, model, shape, real_model, tmp_path):
    fails("too short", "perplexity", model, stdin=b"Hi")
    fails("UTF-16", "perplexity", model, stdin=TEXT.encode("utf-16"))
    fails("UTF-8", "perplexity", model, stdin=TEXT.encode("cp1252"))
    fails("missing.txt", "perplexity", model, tmp_path / "missing.txt")
    fails("Is a directory", "perplexity", model, tmp_path)
    damaged = Tiny(**vars(shape) | {"gains": {"output_norm": float("nan")}})
    path = write_gguf(tmp_path / "m.gguf", damaged, "Q4_0", real_model)
    fails("not finite", "perplexity", path, "--step", stdin=b"One two three")
