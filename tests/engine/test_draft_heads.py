"""Qwen's MTP head and Gemma 4's assistant: their logits against transformers, and the tokens against plain decoding."""

import json
from functools import partial

import numpy as np
import pytest
from accuracy import assert_matches
from engine.scripts import context, logprob_error, run
from formats.converter import convert
from formats.draft_heads import assistant_for, assistants_last_logits, with_mtp
from formats.layer_kinds import make
from safetensors.torch import load_file, save_file

AUTO, SELF = 1, 3
HOT = "temperature", 4  # the noise that they share then makes a random head right most of the time
PROMPT = np.random.default_rng(0).integers(0, 101, 56).tolist()  # so that drafts cross the end of a page
AS_ON_A_GPU = "--tuning", "other", "--no-matrix"


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    path = tmp_path_factory.mktemp("mtp")
    return path, *with_mtp(path)


def check_steps(steps, reference, fewest=3):
    steps = steps[:-1]
    assert len(steps) >= fewest and max(len(step["tokens"]) - step["known"] for step in steps) >= 3
    expected = np.array([reference(step["tokens"], step["known"]) for step in steps])
    assert_matches(np.array([step["logits"] for step in steps], np.float32), expected)


def watch(program, path, *before, drafts=SELF, **how):
    prompts = ("assign", 0, *PROMPT), ("assign", 1, *PROMPT[:30])
    return run(program, path, *before, context(sequences=2, drafts=drafts), HOT, *prompts, ("watch", 20), **how)[-1]


@pytest.mark.long
@pytest.mark.webgpu("webgpu")
def test_the_mtp_heads_logits(program, backend, qwen):
    path, model, head = qwen
    check_steps(watch(program, path, backend=backend), partial(head.last_logits, model))


@pytest.mark.long
def test_a_mixtures_head_from_llama_cpps_converter(program, tmp_path):
    model, head = with_mtp(tmp_path / "folder", "qwen3.5 mixture", num_experts_per_tok=4)
    for path in (tmp_path / "folder", convert(tmp_path / "folder", tmp_path / "model.gguf")):
        check_steps(watch(program, path), partial(head.last_logits, model))


@pytest.mark.long
def test_the_tokens_stay_the_models_own(program, qwen, tmp_path):
    """In a batch with penalties, in slices, after a shared prefix, and from states with and without the head."""
    path, model, _ = qwen
    start, reply = ("assign", 0, *PROMPT), ("generate", 24, 0)
    both = start, ("assign", 1, *PROMPT[:9]), ("generate", 24, 0, 1)
    script = [HOT, ("sampling", 1, 0.3), context(sequences=2), *both, start, ("save", 0, tmp_path / "plain")]
    script += [context(sequences=2, drafts=AUTO), *both, start, ("save", 0, tmp_path / "drafted")]
    script += [("assign", 1, *PROMPT), ("generate", 24, 1), context(sliced=True, drafts=SELF), start, reply]
    script += [context(drafts=SELF), ("restore", 0, tmp_path / "plain"), reply]
    script += [context(drafts=SELF), ("restore", 0, tmp_path / "drafted"), reply]
    script += [context(), ("restore", 0, tmp_path / "drafted"), reply]
    answers = run(program, path, *script)
    assert [answer for answer in answers if isinstance(answer, bool)] == [True] * 3
    plain, batch, (shared,), *others, (headless,) = (answer for answer in answers if isinstance(answer, list))
    assert batch[1]["tokens"] == plain[1]["tokens"] and headless["tokens"] == plain[0]["tokens"] and shared["reused"]
    for drafted in (batch[0], shared, *(replies[0] for replies in others)):
        assert drafted["tokens"] == plain[0]["tokens"] and drafted["accepted"] > 0 and drafted["rejected"] > 0
        assert logprob_error(drafted, model) < 0.02


@pytest.mark.long
def test_a_saved_state_has_the_heads_cache(program, qwen, tmp_path):
    path, model, head = qwen
    saving = context(drafts=SELF), HOT, ("assign", 0, *PROMPT), ("save", 0, tmp_path / "state")
    *_, steps = run(program, path, *saving, context(drafts=SELF), ("restore", 0, tmp_path / "state"), ("watch", 20))
    # The hidden state before the last token is not saved.
    check_steps(steps, partial(head.last_logits, model, lost=len(PROMPT) - 1))


@pytest.mark.long
def test_a_head_goes_on_from_a_q8_state_that_lacks_its_cache(program, qwen, tmp_path):
    reply, state = ("generate", 12, 0), tmp_path / "state"
    script = HOT, context(kv="q8"), ("assign", 0, *PROMPT), ("save", 0, state), reply
    script += context(kv="q8", drafts=SELF), ("restore", 0, state), reply
    *_, (plain,), _, has_cache, (drafted,) = run(program, qwen[0], *script)
    assert has_cache and drafted["tokens"] == plain["tokens"] and drafted["accepted"] > 0


@pytest.mark.long
@pytest.mark.parametrize("case", ["gemma4 e", "gemma4"])
def test_the_assistants_logits(program, tmp_path, case):
    model = make(case)
    assistant = assistant_for(model)
    model.save_pretrained(tmp_path / "model")
    assistant.save_pretrained(path := tmp_path / "assistant")
    if case == "gemma4":
        path = convert(path, tmp_path / "assistant.gguf")
    steps = watch(program, tmp_path / "model", ("drafter", path), drafts=AUTO)
    check_steps(steps, partial(assistants_last_logits, assistant, model))


@pytest.mark.of_host
def test_an_assistant_needs_its_own_model(fails, model, tmp_path):
    gemma = make("gemma4")
    gemma.save_pretrained(tmp_path / "gemma")
    assistant_for(gemma, head_dim=32).save_pretrained(assistant := tmp_path / "assistant")
    flags = "-p", 0, "-n", 1, "--json", "--draft"
    fails("runs only as another's draft model", "bench", assistant, *flags, "none")
    fails("is for a model of width 64 with 101 tokens", "bench", model, *flags, assistant)
    fails("layer 0 reads 2 KV heads of 32", "bench", tmp_path / "gemma", *flags, assistant)


@pytest.mark.of_host
def test_a_broken_head_is_left_out_with_a_warning(nibble, tmp_path):
    with_mtp(tmp_path)
    tensors = load_file(file := tmp_path / "model.safetensors")
    del tensors["mtp.norm.weight"]
    save_file(tensors, file)
    assert "lacks tensor mtp.norm.weight" in nibble("inspect", tmp_path).stderr


@pytest.mark.long
def test_bench_gives_the_tokens_of_a_step(nibble, tmp_path):
    """In a model of a few layers, the head costs more than it could save."""
    with_mtp(tmp_path, num_hidden_layers=24, layer_types=["linear_attention", "full_attention"] * 12)
    flags = (
        "-p",
        0,
        "-n",
        40,
        "-r",
        1,
        "--warm-up",
        0,
        "--temp",
        20,
        "--top-k",
        0,
        "--quant",
        "none",
        "--json",
        *AS_ON_A_GPU,
    )
    (result,) = json.loads(nibble("bench", tmp_path, "--draft", "self", *flags).stdout)["results"]
    assert result["tokens_per_step"] == pytest.approx(40 / (40 - result["accepted_drafts"]), 1e-3)
    assert result["tokens_per_step"] > 1.5
