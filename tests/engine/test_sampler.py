"""The GPU's draws against the distribution that transformers' logits processors leave."""

import numpy as np
import pytest
import torch
import transformers as hf

BROKEN = 2**32 - 1
NO_SUBGROUPS = 1

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("backend")]


def reference(logits, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0, penalty=1.0, recent=(0,)):
    steps = [hf.RepetitionPenaltyLogitsProcessor(penalty), hf.TemperatureLogitsWarper(temperature)]
    steps += [hf.TopKLogitsWarper(top_k)] if top_k else []
    steps += [hf.TopPLogitsWarper(top_p), hf.MinPLogitsWarper(min_p)]
    scores = hf.LogitsProcessorList(steps)(torch.tensor([recent]), torch.tensor(logits[None], dtype=torch.float64))
    return scores[0].softmax(0).numpy()


@pytest.fixture
def draw(program):
    def run(
        logits,
        draws,
        temperature=1.0,
        top_k=0,
        top_p=1.0,
        min_p=0.0,
        penalty=1.0,
        recent=(0,),
        off=0,
        env=None,
        after=b"",
    ):
        args = len(logits), draws, off, temperature, top_k, top_p, min_p, penalty, *recent
        done = program("tests/sample_driver", *args, stdin=np.float32(logits).tobytes() + after, env=env)
        return np.frombuffer(done.stdout, np.uint32)

    return run


def assert_drawn_from(tokens, expected):
    counts = np.bincount(tokens, minlength=len(expected))
    assert not counts[expected == 0].any(), "a token past the cut was drawn"
    assert counts[expected * len(tokens) > 10].all(), "a likely token was never drawn"
    # Chi-square, with rare tokens pooled by rank.
    order = np.argsort(-expected)[: np.count_nonzero(expected)]
    pools = ((np.cumsum(expected[order]) - expected[order]) * min(len(tokens) // 16, 50)).astype(int)
    seen, due = np.bincount(pools, counts[order]), np.bincount(pools, expected[order] * len(tokens))
    seen, due = seen[due > 0], due[due > 0]
    assert ((seen - due) ** 2 / due).sum() < len(due) + 5 * (2 * len(due)) ** 0.5


def normal(count, spread):
    return np.float32(np.random.default_rng(count).normal(0, spread, count))


SETTINGS = [
    {},
    {"temperature": 0.3},
    {"top_k": 5},
    {"top_k": 700, "temperature": 5.0},
    {"top_p": 0.3},
    {"min_p": 0.2},
    {"top_k": 40, "top_p": 0.7, "min_p": 0.05, "temperature": 0.8},
    {"top_k": 9999, "top_p": 0.999},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.webgpu
def test_draws_follow_the_distribution(draw, settings):
    logits = normal(2500, 2)
    assert_drawn_from(draw(logits, 2000, **settings), reference(logits, **settings))


@pytest.mark.parametrize("lanes", [0, 4, 16])
def test_every_variant_does(draw, lavapipe, lanes):
    logits, settings = normal(2500, 2), {"top_k": 40, "top_p": 0.7}
    where = {"env": lavapipe(lanes)} if lanes else {"off": NO_SUBGROUPS}
    assert_drawn_from(draw(logits, 1000, **settings, **where), reference(logits, **settings))


# Nearly flat logits make the last token kept as likely as the first, so a cut that is off by one shows.
@pytest.mark.parametrize(
    "spread, settings",
    [(1e-3, {"top_k": 6}), (1e-3, {"top_p": 6.5 / 262144}), (1e-3, {"top_p": 0.5}), (4, {"top_p": 0.9})],
    ids=str,
)
def test_262144_entries(draw, has_gpu, spread, settings):
    logits = normal(262144, spread)
    assert_drawn_from(draw(logits, 8000 if has_gpu else 80, **settings), reference(logits, **settings))


@pytest.mark.parametrize("shift", [0, -20], ids=["positive", "negative"])
@pytest.mark.webgpu
def test_recent_tokens_are_penalized_once(draw, shift):
    logits = normal(1500, 2) + shift
    best = np.argsort(-logits).tolist()
    settings = {"penalty": 1.1, "recent": (best[0], best[2], best[0], best[0], 1499), "top_k": 10}
    assert_drawn_from(draw(logits, 2000, **settings), reference(logits, **settings))


@pytest.mark.webgpu
def test_greedy_takes_the_first_of_the_best(draw):
    logits = normal(5000, 1)
    logits[[4999, 1234, 3000]] = 9
    assert set(draw(logits, 8, temperature=0)) == {1234}
    assert set(draw(logits, 8, temperature=0, penalty=1.5, recent=(1234,))) == {3000}


@pytest.mark.webgpu
def test_ties_at_the_cut_are_kept(draw):
    assert set(draw([1, 3, 1, -np.inf, 0, 1], 400, top_k=2)) == {0, 1, 2, 5}


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.webgpu
def test_broken_logits_give_no_token(draw, bad, temperature):
    logits = normal(3000, 1)
    logits[2000] = bad
    assert set(draw(logits, 8, temperature=temperature, top_p=0.9)) == {BROKEN}


@pytest.mark.parametrize("settings", [{}, {"top_k": 20, "top_p": 0.8, "temperature": 0.7}], ids=str)
@pytest.mark.webgpu
def test_draws_are_exact_over_the_allowed_tokens_with_their_biases(draw, settings):
    logits, is_allowed = normal(2500, 2), np.random.default_rng(0).random(2528) < 0.1
    allowed = np.flatnonzero(is_allowed[:2500])
    biases = np.array([(allowed[0], 7), (allowed[-1], 6.5), (allowed[logits[allowed].argmax()], -100)], "u4,f4")
    logits[~is_allowed[:2500]] += 1000  # so that the allowed ones are out of the best one's reach
    row = np.packbits(is_allowed, bitorder="little").tobytes() + biases.tobytes()
    expected = np.where(is_allowed[:2500], logits, -np.inf)
    expected[biases["f0"]] += biases["f1"]
    assert_drawn_from(draw(logits, 2000, after=row, **settings), reference(expected, **settings))
    assert set(draw(logits, 8, temperature=0, after=row)) == {expected.argmax()}
