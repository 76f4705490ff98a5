"""Drafts with the real shaders, and through the command. test_drafts.c has the scheduling."""

import json
import re

import numpy as np
import pytest
import torch
from engine.scripts import context, logprob_error, run
from formats.layer_kinds import make
from formats.tiny_models import Tiny, reference_logits, reference_model, write_folder, write_gguf

PROMPT, REPLY = [1, 2, 3, 4, 5], 45
AS_ON_A_GPU = "--tuning", "other", "--no-matrix"  # a software driver gains nothing by drafts, and gets none
EVERY_EXPERT = {"num_experts_per_tok": 4}  # since among so many tokens some choice would be close


def with_and_without(program, path, penalty=0, **how):
    """A reply, and the one that the same seed gives when it is predicted with two mistakes."""
    steps = ("assign", 0, *PROMPT), ("generate", REPLY, 0)
    (plain,) = run(program, path, context(), ("sampling", 1, penalty), *steps, **how)[-1]
    prediction = [token ^ (i in (12, 30)) for i, token in enumerate(plain["tokens"][len(PROMPT) :])]
    (drafted,) = run(program, path, context(drafts=True), ("sampling", 1, penalty, *prediction), *steps, **how)[-1]
    assert drafted["tokens"] == plain["tokens"]
    assert drafted["accepted"] > REPLY / 3 and drafted["rejected"] > 0 == plain["accepted"]
    return plain, drafted


@pytest.mark.long
@pytest.mark.parametrize("case", ["qwen3.5", "gemma4 e", "lfm2", "gpt-oss", "qwen3.5 mixture"])
def test_each_kind_of_layer_gives_the_same_tokens(program, backend, has_gpu, tmp_path, case):
    if case not in ("qwen3.5", "gemma4 e") and not has_gpu:
        pytest.skip("needs a real GPU")
    model = make(case, **EVERY_EXPERT)
    model.save_pretrained(tmp_path)
    _, drafted = with_and_without(program, tmp_path, backend=backend)
    assert logprob_error(drafted, model) < 0.02


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_drafts_are_not_rounded_to_int8_and_count_for_penalties(program, backend, has_gpu, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", Tiny(layers=1), "Q4_0")
    plain, drafted = with_and_without(program, path, penalty=0.5, backend=backend)
    assert np.abs(np.subtract(plain["logprobs"], drafted["logprobs"])).max() < (5e-3 if has_gpu else 1e-3)


def is_drawn_from(tokens, chances, order):
    """A chi-square test of where each token falls in its own distribution, whose tokens are ranked by `order`."""
    chances, places = np.take_along_axis(chances, order, 1), (order == tokens[:, None]).argmax(1)
    own, up_to = (values[range(len(tokens)), places] for values in (chances, chances.cumsum(1)))
    uniform = up_to - own * np.random.default_rng(0).random(len(tokens))
    counts = np.histogram(uniform, bins=5, range=(0, 1))[0]
    return ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 23.5  # p = 0.0001


@pytest.mark.long
def test_samples_follow_the_models_distribution_and_not_the_draft_models(program, tmp_path):
    folder = write_folder(tmp_path / "model", Tiny(layers=1), "F32")
    model, drafter = reference_model(folder, "none"), reference_model(folder, "none")
    with torch.no_grad():
        weight = drafter.lm_head.weight
        weight += weight.std() * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0)) * 0.7
    drafter.float().save_pretrained(tmp_path / "drafter")
    replies = [step for seed in range(20) for step in (("sampling", seed, 0), ("assign", 0, 1), ("generate", 100, 0))]
    answers = run(program, folder, context(), *replies, ("drafter", tmp_path / "drafter"), context(), *replies)
    replies = [answer[0] for answer in answers if isinstance(answer, list)]
    for half in (replies[:20], replies[20:]):
        tokens = np.concatenate([reply["tokens"][1:] for reply in half])
        own, drafts = (
            torch.tensor(np.concatenate([reference_logits(each, reply["tokens"][:-1]) for reply in half])).softmax(1)
            for each in (model, drafter)
        )
        # The tokens that the draft model overrates come first, which is where accepting too much would show.
        order = (own / drafts).argsort(1).numpy()
        assert is_drawn_from(tokens, own.numpy(), order)
        unchecked = torch.multinomial(drafts, 1, generator=torch.Generator().manual_seed(0))[:, 0].numpy()
        assert not is_drawn_from(np.where(np.arange(len(tokens)) % 3, tokens, unchecked), own.numpy(), order)
    assert replies[-1]["accepted"] > 500 and replies[-1]["rejected"] > 500


@pytest.mark.long
def test_the_command_drafts_by_lookup_or_a_model(nibble, model):
    def reply(*flags):
        done = nibble("run", model, "--raw", "a", "-n", 60, "--temp", 0, *AS_ON_A_GPU, *flags)
        return done.stdout, re.findall(r"(\d+) of \d+ drafts accepted", done.stderr)

    plain, no_counts = reply("--draft", "none")
    assert not no_counts
    for flags in ((), ("--draft", model)):
        text, (accepted,) = reply(*flags)
        assert text == plain and int(accepted) > 0


@pytest.mark.of_host
def test_bench_counts_drafts(nibble, model):
    flags = "-p", 0, "-n", 60, "-r", 1, "--warm-up", 0, "--temp", 0, "--json", *AS_ON_A_GPU
    (result,) = json.loads(nibble("bench", model, "--draft", "lookup", *flags).stdout)["results"]
    assert 0 < result["accepted_drafts"] < 60


@pytest.mark.of_host
def test_a_wrong_draft_model_is_named(fails, model, tool_caller, tmp_path):
    fails("another tokenizer", "run", model, "a", "--draft", tool_caller)
    fails(f"--draft {tmp_path}/none.gguf", "run", model, "a", "--draft", tmp_path / "none.gguf")
    fails("no draft head", "run", model, "a", "--draft", "self")
