"""Writing scripts for script.c, whose commands are:

adapter PATH; use SEQUENCE ADAPTER STRENGTH; assign SEQUENCE IDS...; generate COUNT SEQUENCES...;
save SEQUENCE PATH; restore SEQUENCE PATH; add IDS...; take; clear; drafter PATH, for later contexts;
sampling SEED PENALTY PREDICTION...; temperature T; watch COUNT, which lists a draft head's steps;
and the one that `context` makes.
"""

import json

import numpy as np
import torch
from formats.tiny_models import reference_logits


def context(
    tokens=256, sequences=1, adapters=0, embeds=False, sliced=False, drafts=False, deterministic=False, kv="f16"
):
    return (
        "context",
        tokens,
        0 if embeds else sequences,
        adapters,
        int(embeds),
        int(sliced),
        int(drafts),
        int(deterministic),
        ["auto", "f16", "q8"].index(kv),
    )


class Answers(list):
    warnings = ""


def run(program, model, *commands, quant="none", backend=None):
    script = "".join(" ".join(map(str, command)) + "\n" for command in commands)
    env = {"NIBBLE_TEST_BACKEND": backend, "VK_INSTANCE_LAYERS": ""} if backend else {}
    number = ["auto", "q4", "q8", "none"].index(quant)
    done = program("tests/engine_script", model, number, stdin=script.encode(), env=env)
    answers = Answers(map(json.loads, done.stdout.splitlines()))
    answers.warnings = done.stderr
    return answers


def logprob_error(reply, model):
    """How far the reply's worst log-probability is from the one that transformers gives its token."""
    tokens, count = reply["tokens"], len(reply["logprobs"])
    expected = torch.tensor(reference_logits(model, tokens[:-1])).log_softmax(-1)[-count:]
    return np.abs(expected[range(count), tokens[-count:]].numpy() - reply["logprobs"]).max()
