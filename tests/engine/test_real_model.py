"""The real model against transformers on the same dequantized weights."""

import re
from pydoc_data.topics import topics

import pytest
import torch
from formats.tiny_models import reference_logits, reference_model
from tokenizers import Tokenizer

# English that every Python has: two chapters of the language reference.
PROSE = re.sub(r"(?<!\n)\n(?!\n)", " ", topics["objects"] + topics["execmodel"])
CLAMPED = ["--max-binding", 16 << 20, "--max-buffer", 16 << 20, "--max-shared", 16384, "--max-invocations", 128]
QUESTION = "What is the capital of France?"

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def ids(real_model):
    return Tokenizer.from_file(str(real_model / "tokenizer.json")).encode(PROSE, add_special_tokens=False).ids


@pytest.fixture(scope="module")
def expected(real_model, ids):
    return reference_logits(reference_model(real_model, dtype=torch.float32), ids[:1024])


@pytest.fixture
def check(logits, backend, real_model, ids, expected, has_gpu, record_property):
    def run(count, *flags):
        ours = torch.tensor(logits(real_model, ids[:count], *flags)).double().log_softmax(1)
        theirs = torch.tensor(expected[:count]).double().log_softmax(1)
        divergence = (theirs.exp() * (theirs - ours)).sum(1).mean().item()
        perplexities = [(-x[range(count), ids[1 : count + 1]].mean()).exp().item() for x in (ours, theirs)]
        record_property("accuracy", {"divergence": divergence, "perplexities": perplexities})
        is_long_prompt = count >= 128 and not {"--step", "--batch"} & set(flags)
        has_matrices = has_gpu and backend == "vulkan" and not flags
        may_take_int8 = "--int8" in flags or (is_long_prompt and not has_matrices)
        assert divergence < (0.01 if may_take_int8 else 2e-5)
        if count >= 1024:
            assert perplexities[0] == pytest.approx(perplexities[1], rel=0.01)

    return run


def test_token_ids_equal_tokenizers(nibble, real_model, ids):
    assert list(map(int, nibble("tokenize", real_model, stdin=PROSE.encode()).stdout.split())) == ids


@pytest.mark.parametrize(
    "flags", [["--step"], ["--batch", 7], ["--batch", 20, *CLAMPED]], ids=["step", "sevens", "clamped"]
)
def test_a_few_tokens_match(request, check, flags):
    if flags == ["--step"]:
        request.getfixturevalue("optimized_shaders")
    check(21, *flags)


def test_prose_matches(check, optimized_shaders):
    check(1024)


@pytest.mark.parametrize(
    "flags",
    [
        ["--no-matrix"],
        ["--step"],
        *(["--batch", rows] for rows in (2, 8, 16, 100)),
        ["--batch", 8, "--int8"],
        ["--step", "--no-integer-dot"],
        CLAMPED,
        ["--no-subgroups", "--no-integer-dot"],
    ],
    ids=["int8 prompt", "step", "2", "8", "16", "100", "int8", "float step", "clamped", "baseline"],
)
def test_prose_matches_however_it_is_fed(real_gpu, check, flags):
    check(1024, *flags)


def test_a_cache_in_q8_changes_little(logits, backend, has_gpu, real_model, ids, expected, record_property):
    count = 1024 if has_gpu else 96
    ours = torch.tensor(logits(real_model, ids[:count], "--kv", "q8", "--no-integer-dot")).double().log_softmax(1)
    theirs = torch.tensor(expected[:count]).double().log_softmax(1)
    divergence = (theirs.exp() * (theirs - ours)).sum(1).mean().item()
    record_property("accuracy", {"divergence": divergence})
    assert divergence < 5e-4


def test_it_answers(nibble, backend, real_model):
    done = nibble("run", real_model, "--temp", 0, "-n", 30, stdin=QUESTION.encode())
    assert done.stdout.decode().startswith("The capital of France is Paris.")
    assert re.search(r"\d+ prompt tokens in .* new tokens", done.stderr)


def test_the_example_answers(program, real_model):
    assert b"Paris" in program("examples/generate", real_model, QUESTION).stdout
