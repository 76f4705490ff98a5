"""--deterministic gives the same bits in any company. test_planning.c sees that it uses the same pipelines."""

import numpy as np
import pytest
import torch
from accuracy import assert_matches, worst_row_error
from engine.scripts import context, run
from formats.adapters import random_adapter
from formats.layer_kinds import CASES, clear_ids, make
from formats.tiny_models import Tiny, reference_logits, reference_model, write_gguf

pytestmark = pytest.mark.long
IDS = [(7 * i + 3) % 101 for i in range(90)]
EVERYWHERE = ["qwen3.5 mixture", "gemma4 e"]


def assert_same_however_it_is_cut(logits, path, ids, *flags, more_batches=()):
    whole = logits(path, ids, "--deterministic", *flags)
    for feed in (["--batch", 7], ["--step"], *(["--batch", rows] for rows in more_batches)):
        assert logits(path, ids, "--deterministic", *flags, *feed).tobytes() == whole.tobytes(), feed
    return whole


@pytest.mark.parametrize("case", CASES)
def test_each_family(logits, backend, has_gpu, tmp_path, case):
    if case not in EVERYWHERE and not has_gpu:
        pytest.skip("needs a real GPU")
    model = make(case)
    model.save_pretrained(tmp_path)
    ids = clear_ids(model)
    assert_matches(
        assert_same_however_it_is_cut(logits, tmp_path, ids, "--quant", "none"), reference_logits(model, ids)
    )


def with_f16_operands(model):
    for linear in (module for module in model.modules() if isinstance(module, torch.nn.Linear)):
        linear.weight.data = linear.weight.half().to(linear.weight.dtype)
        linear.register_forward_pre_hook(lambda _, inputs: inputs[0].half().to(inputs[0].dtype))
    return model


@pytest.mark.webgpu("webgpu")
def test_quantized_weights_get_no_int8_activations(logits, backend, has_gpu, tmp_path):
    """On a GPU there are enough keys, and columns, for other contexts to split them by the batch."""
    tiny = Tiny(width=1024, ffn=1536, heads=8, context=2048) if has_gpu else Tiny(layers=1)
    path, ids = write_gguf(tmp_path / "model.gguf", tiny, "Q4_0"), IDS * (15 if has_gpu else 1)
    whole = assert_same_however_it_is_cut(logits, path, ids, more_batches=(3, 16, 29, 70) if has_gpu else ())
    expected, bound = reference_logits(reference_model(path), ids), 2e-3
    if has_gpu and backend == "vulkan":
        assert_matches(logits(path, ids, "--deterministic", "--no-matrix"), expected, bound)
        # Cooperative matrices take f16 operands, which cost transformers 2.7e-3 here. int8 activations cost 6e-2.
        bound += worst_row_error(reference_logits(with_f16_operands(reference_model(path)), ids), expected)
    assert_matches(whole, expected, bound)


@pytest.fixture
def mixture(tmp_path):
    model = make("qwen3.5 mixture")
    model.save_pretrained(tmp_path / "model")
    return model, tmp_path / "model"


def test_a_reply_is_the_same_in_a_batch_cached_drafted_and_sliced(program, backend, mixture):
    def same(*commands, sequence=0):
        reply = run(program, mixture[1], *commands, backend=backend)[-1][sequence]
        assert (reply["tokens"], reply["logprobs"]) == (alone["tokens"], alone["logprobs"])
        return reply

    start = ("assign", 0, *IDS), ("generate", 20, 0)
    (alone,) = run(program, mixture[1], context(deterministic=True), *start, backend=backend)[-1]
    crowd = context(1024, sequences=3, deterministic=True)
    others = ("assign", 1, *IDS[::-1][:33]), ("assign", 2, 5)
    same(crowd, *others, start[0], ("generate", 20, 1, 2, 0), sequence=2)
    assert same(crowd, ("assign", 1, *IDS), ("generate", 1, 1), *start)["reused"] > 0
    prediction = [token ^ (i == 9) for i, token in enumerate(alone["tokens"][len(IDS) :])]
    drafted = same(context(drafts=True, deterministic=True), ("sampling", 1, 0, *prediction), *start)
    assert drafted["accepted"] > 0 and drafted["rejected"] > 0
    same(context(sliced=True, deterministic=True), *start)


def test_anothers_adapter_changes_no_bit(program, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", Tiny(layers=1), "Q4_0")
    random_adapter(reference_model(path), tmp_path / "adapter", ["o_proj"])
    start = [context(sequences=2, adapters=1, deterministic=True), ("adapter", tmp_path / "adapter"), ("use", 1, 0, 1)]
    start += [("assign", sequence, *IDS[:9]) for sequence in (0, 1)]
    together = run(program, path, *start, ("generate", 8, 0, 1))[-1]
    apart = run(program, path, *start, ("generate", 8, 0), ("generate", 8, 1))[-2:]
    assert together == [reply for (reply,) in apart]
    assert not np.allclose(together[0]["logprobs"], together[1]["logprobs"])
