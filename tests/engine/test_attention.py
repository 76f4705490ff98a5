"""Attention's ways of going through the keys, and the KV cache in 8 bits, against transformers."""

import re

import numpy as np
import pytest
import torch
from accuracy import INT8_BOUND, assert_matches
from engine.scripts import context, logprob_error, run
from engine.test_state import split
from formats import encoders
from formats.layer_kinds import CASES, clear_ids, make
from formats.tiny_models import Tiny, reference_logits, reference_model, write_gguf

pytestmark = pytest.mark.long
IDS = [(7 * i * i + 3 * i) % 101 for i in range(1100)]
# On NVIDIA's GPUs these reach each shader that takes tiles.
TILES = {"default": [], "any matrices": ["--tuning", "other"], "no matrices": ["--no-matrix", "--no-integer-dot"]}
FORMATS = pytest.mark.parametrize("kv, bound", [("f16", 1e-2), ("q8", INT8_BOUND)])


def hadamard(size):
    signs = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
    return np.array(signs) / np.sqrt(size)


def test_matrices_in_slices_with_a_cap_and_a_window(logits, tmp_path):
    """lavapipe has matrices of 8x8x8 under a GPU's tuning. Intel's makes four slices of these heads."""
    sizes = {"head_dim": 64, "query_pre_attn_scalar": 8, "sliding_window": 70, "attn_logit_softcapping": 20.0}
    model = make("gemma2", num_hidden_layers=1, layer_types=["sliding_attention"], **sizes)
    model.save_pretrained(tmp_path)
    out = logits(tmp_path, IDS[:128], "--quant", "none", "--batch", 64, "--tuning", "intel")
    assert_matches(out, reference_logits(model, IDS[:128]))


@FORMATS
@pytest.mark.parametrize("size, heads", [(24, 5), (32, 1), (64, 3), (80, 2), (128, 12), (256, 4), (512, 2)])
def test_heads_of_every_size(logits, backend, real_gpu, tmp_path, size, heads, kv, bound):
    tiny = Tiny(layers=1, width=64 * heads, heads=2 * heads, kv_heads=2, head_size=size, context=2048)
    path = write_gguf(tmp_path / "model.gguf", tiny, "F16")
    expected = reference_logits(reference_model(path), IDS)
    for flags in [["--batch", 2], *(["--batch", 270, *way] for way in TILES.values())]:
        assert_matches(logits(path, IDS, "--kv", kv, *flags), expected, bound, flags)


@pytest.mark.parametrize("way", ["any matrices", "no matrices"])
@pytest.mark.parametrize("case", ["qwen3.5", "gemma4", "gpt-oss", "gemma2", "ministral3"])
def test_options_in_other_tiles(logits, real_gpu, tmp_path, case, way):
    model = make(case)
    model.save_pretrained(tmp_path)
    ids = clear_ids(model)
    assert_matches(logits(tmp_path, ids, "--quant", "none", *TILES[way]), reference_logits(model, ids))


@pytest.mark.parametrize("case", ["bert", "embeddinggemma"])
def test_encoders_on_any_matrices(nibble, real_gpu, tmp_path, case):
    encoder, texts = encoders.make(case), encoders.random_texts([2, 40, 33, 100, 3, 64])
    folder, lines = encoder.save(tmp_path / "folder"), "".join(f"{encoders.spelled(ids)}\n" for ids in texts)
    nibble("embed", folder, "-o", tmp_path / "out.npy", "--quant", "none", *TILES["any matrices"], stdin=lines.encode())
    assert_matches(np.load(tmp_path / "out.npy"), np.array([encoder.expected(ids) for ids in texts]))


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.webgpu("bare webgpu")] * (case == "qwen3.5")) for case in CASES]
)
def test_each_family_in_q8(logits, backend, has_gpu, tmp_path, case):
    if case not in ("qwen3.5", "gemma4 e") and not has_gpu:
        pytest.skip("needs a real GPU")
    model = make(case)
    model.save_pretrained(tmp_path)
    ids = clear_ids(model, margin=0.05)
    out = logits(tmp_path, ids, "--quant", "none", "--kv", "q8", "--batch", len(ids) - 1)
    assert_matches(out, reference_logits(model, ids), INT8_BOUND)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    path = write_gguf(tmp_path_factory.mktemp("llama") / "model.gguf", Tiny(layers=1, head_size=32), "F32")
    return reference_model(path), path


def test_q8_takes_little_over_half_the_memory(nibble, llama):
    def megabytes(kv):
        report = nibble("inspect", llama[1], "--ctx", 1 << 17, "--kv", kv).stdout.decode()
        return float(re.search(r"cache +([\d.]+) MB", report)[1])

    assert 0.5 < megabytes("q8") / megabytes("f16") <= 0.54


def test_q8_beside_a_prompt_reused_saved_and_restored(program, llama, tmp_path):
    (model, path), start, saved = llama, context(512, 3, kv="q8"), tmp_path / "state"
    crowd = ("assign", 0, *IDS[:70]), ("assign", 1, 5), ("generate", 3, 1, 0)
    again = ("assign", 2, *IDS[:70]), ("generate", 3, 2), ("save", 2, saved), ("generate", 4, 2)
    answers = run(program, path, start, *crowd, *again)
    together, [reused], [straight] = [answer for answer in answers if isinstance(answer, list)]
    assert reused["reused"] == 64 and all(logprob_error(reply, model) < 0.05 for reply in [*together, straight])

    for options, has_cache in ((start, True), (context(512, 3), False)):
        answers = run(program, path, options, ("restore", 0, saved), ("generate", 4, 0))
        assert answers[1] is has_cache and answers[2][0]["tokens"] == straight["tokens"]
        assert ("its cache has another format" in answers.warnings) != has_cache


def test_the_bytes_of_q8_are_as_documented(program, llama, tmp_path):
    model, path = llama
    commands = ("assign", 0, *IDS[:70]), ("generate", 1, 0), ("assign", 0, *IDS[:41]), ("save", 0, tmp_path / "state")
    run(program, path, context(512, 3, kv="q8"), *commands)
    fields, _, cache = split((tmp_path / "state").read_bytes())
    page = np.dtype([("codes", "i1", (2, 32, 32)), ("scales", "<u2", (32, 2))])
    pages = np.frombuffer(cache, page).reshape(2, 2).T  # KV head, page
    codes = pages["codes"].transpose(2, 0, 1, 3, 4).reshape(2, 2, 64, 32)  # key or value, KV head, token, dimension
    scales = (pages["scales"].astype(np.uint32) << 16).view(np.float32).reshape(2, 64, 2).transpose(2, 0, 1)[..., None]
    assert fields[-2] == 2 and not codes[:, :, 40:].any() and not scales[:, :, 40:].any()

    layer = model(torch.tensor([IDS[:40]]), use_cache=True).past_key_values.layers[0]
    keys = layer.keys[0].reshape(2, 40, 2, 16).transpose(2, 3).reshape(2, 40, 32)  # rope's pairs become neighbours
    expected = np.stack([keys.detach(), layer.values[0].detach()]) @ hadamard(32)
    # Half a step, and a little for the f16 operands of a GPU's product.
    assert (np.abs(codes[:, :, :40] - expected / scales[:, :, :40]) < 0.7).all()
    assert (np.abs(codes[:, :, :40]).max(-1) >= 126).all()
