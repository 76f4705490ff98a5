"""Saved states. The reader here follows docs/state.md, and its checksums are the xxhash library's."""

import functools
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from engine.scripts import context, logprob_error, run
from formats import families, layer_kinds
from formats.packers import find_libraries

IDS = [(7 * i + 3) % 101 for i in range(250)]
LARGE = 2048  # tokens in a context whose windowed layers keep only their windows
SAMPLES = Path(__file__).parent / "states"
HEADER = struct.Struct("<8s5Q4I3QfI64s")
WINDOWED = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 9}
WINDOWED["layer_types"] = ["sliding_attention", "full_attention"]
ONE_HEAD = {"linear_num_key_heads": 1, "linear_num_value_heads": 2}
MAKERS = {
    "windowed": lambda: families.random_model("gemma3_text", **WINDOWED),
    "delta": lambda: layer_kinds.make("qwen3.5", **ONE_HEAD),
    "convolution": lambda: layer_kinds.make("lfm2"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    @functools.cache
    def make(kind, seed=0):
        """The samples need the same weights for ever, which of all generators only numpy's oldest promises."""
        model, folder = MAKERS[kind](), tmp_path_factory.mktemp(kind)
        for name, weight in sorted(model.named_parameters()):
            noise = np.random.RandomState([seed, *name.encode()]).randint(-64, 65, weight.shape) / 64
            base = -1 if name.endswith(("A_log", "dt_bias")) else int(kind == "convolution" or "attn.norm" in name)
            weight.copy_(torch.tensor(base + noise / 4 if weight.ndim == 1 else noise / (2 if weight.ndim == 3 else 4)))
        model.save_pretrained(folder)
        return model, folder

    return make


def split(state):
    """The header's fields, the rest of the head, and the cache."""
    fields = list(HEADER.unpack_from(state))
    return fields, state[HEADER.size : len(state) - fields[4]], state[len(state) - fields[4] :]


def sealed(fields, rest, cache):
    find_libraries()
    from xxhash import xxh64_intdigest

    parts = [cache[at : at + (1 << 20)] for at in range(0, len(cache), 1 << 20)]
    fields[3] = sum(xxh64_intdigest(part, i) for i, part in enumerate(parts)) % (1 << 64)
    fields[2] = xxh64_intdigest(HEADER.pack(*fields)[24:] + rest)
    return HEADER.pack(*fields) + rest + cache


@pytest.mark.parametrize("kind", MAKERS)
def test_generation_goes_on_in_another_process(program, backend, models, tmp_path, kind):
    model, folder = models(kind)
    first = [
        context(LARGE, 2),
        ("assign", 0, *IDS),
        ("assign", 1, *IDS),
        ("generate", 4, 0),
        ("save", 0, tmp_path / "s"),
    ]
    [straight] = run(program, folder, *first, ("generate", 5, 0))[-1]
    _, has_cache, [restored] = run(
        program, folder, context(LARGE, 2), ("restore", 1, tmp_path / "s"), ("generate", 5, 1)
    )
    assert has_cache is True and restored == straight and logprob_error(restored, model) < 0.02


@pytest.mark.long
@pytest.mark.parametrize("kind", ["windowed", "delta"])
def test_from_one_back_end_to_the_other_in_slices(program, has_webgpu, has_gpu, models, tmp_path, kind):
    if not has_webgpu:
        pytest.skip("needs a build with wgpu-native")
    (model, folder), start = models(kind), context(LARGE, 2, sliced=True)
    run(program, folder, start, ("assign", 0, *IDS), ("save", 0, tmp_path / "a"))
    again = [("restore", 0, tmp_path / "a"), ("generate", 2, 0), ("save", 0, tmp_path / "b")]
    assert run(program, folder, start, *again, backend="bare webgpu")[1] is True
    _, has_cache, [reply] = run(program, folder, start, ("restore", 0, tmp_path / "b"), ("generate", 3, 0))
    assert has_cache is True and len(reply["tokens"]) == len(IDS) + 5 and logprob_error(reply, model) < 0.02


@pytest.mark.parametrize("kind", MAKERS)
def test_the_samples_of_version_1_open(program, models, kind):
    """Never write these again: they stand for what users have stored."""
    model, folder = models(kind)
    answers = run(program, folder, context(LARGE, 2), ("restore", 0, SAMPLES / f"1-{kind}.bin"), ("generate", 4, 0))
    [reply] = answers[2]
    assert answers[1] is True and reply["tokens"][:-4] == IDS[: 110 if kind == "windowed" else 20]
    assert logprob_error(reply, model) < 0.02


@pytest.mark.of_host
def test_the_bytes_are_as_documented(program, models, tmp_path):
    """Also, a state gives away nothing of the text that had its pages before; and its cache is really used."""
    model, folder = models("windowed")
    commands = [context(LARGE, 2), ("assign", 0, *IDS[5:]), ("generate", 1, 0), ("assign", 0, *IDS[5:45])]
    run(program, folder, *commands, ("save", 0, tmp_path / "s"))
    fields, rest, cache = split((tmp_path / "s").read_bytes())
    assert sealed(fields[:], rest, cache) == (tmp_path / "s").read_bytes()
    assert fields[6:9] == [40, 39, 2] and fields[-1].startswith(b"gemma3 with 2 layers")
    assert list(struct.unpack_from("<40I", rest, 32)) == IDS[5:45]
    # layer, page, head, key or value, token, dimension
    values = (
        np.frombuffer(cache, "<f2").reshape(2, 2, 2, 2, 32, 16).transpose(0, 3, 2, 1, 4, 5).reshape(2, 2, 2, 64, 16)
    )
    expected = model(torch.tensor([IDS[5:44]]), use_cache=True).past_key_values.layers[1].values[0]
    assert np.allclose(values[1, 1, :, :39], expected, atol=0.02) and not values[..., 39:, :].any()
    (tmp_path / "s").write_bytes(sealed(fields, rest, bytes(len(cache))))
    [reply] = run(program, folder, context(LARGE, 2), ("restore", 0, tmp_path / "s"), ("generate", 4, 0))[2]
    assert logprob_error(reply, model) > 0.1


@pytest.mark.of_host
def test_a_bad_state_is_refused_and_changes_nothing(program, models, tmp_path):
    (model, folder), good = models("windowed"), (SAMPLES / "1-windowed.bin").read_bytes()
    fields, rest, cache = split(good)

    def flipped(at):
        return good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :]

    run(program, models("windowed", 1)[1], context(LARGE, 2), ("assign", 0, 1), ("save", 0, tmp_path / "twin"))
    bad = [("empty", b""), ("not a state", b"GGUF" + good), ("version 5", flipped(8)), ("it has", good + b"\n")]
    bad += [("cut short", good[:size]) for size in (5, 100, 200, len(good) - 1)]
    bad += [("its head", flipped(70)), ("its head", flipped(250)), ("its cache", flipped(len(good) - 9))]
    bad += [("another model: qwen3", (SAMPLES / "1-delta.bin").read_bytes())]
    bad += [("another model: gemma3", (tmp_path / "twin").read_bytes())]
    bad += [("outside the vocabulary", sealed(fields[:], rest[:-4] + struct.pack("<I", 101), cache))]
    bad += [("150 tokens do not fit", sealed([*fields[:6], 150, *fields[7:]], rest + bytes(160), cache))]
    for i, (_, state) in enumerate(bad):
        (tmp_path / str(i)).write_bytes(state)
    tries = [("restore", 0, tmp_path / str(i)) for i in range(len(bad))]
    answers = run(program, folder, context(128), ("assign", 0, *IDS[:30]), *tries, ("generate", 3, 0))
    for (words, _), answer in zip(bad, answers[2:-1], strict=True):
        assert words in answer["error"]
    assert answers[-1][0]["tokens"][:-3] == IDS[:30] and logprob_error(answers[-1][0], model) < 0.02


@pytest.mark.of_host
@pytest.mark.parametrize("cause", ["another format", "keeps every token", "quantized otherwise"])
def test_where_only_the_tokens_are_of_use(program, models, tmp_path, cause):
    fields, rest, cache = split((SAMPLES / "1-windowed.bin").read_bytes())
    fields[-2] += cause == "another format"
    (tmp_path / "s").write_bytes(sealed(fields, rest, bytes(len(cache))))
    (model, folder), is_quantized = models("windowed"), cause == "quantized otherwise"
    commands = [context(128) if cause == "keeps every token" else context(LARGE, 2), ("restore", 0, tmp_path / "s")]
    answers = run(
        program, folder, *commands, *[("generate", 3, 0)] * (not is_quantized), quant="q8" if is_quantized else "none"
    )
    assert answers[1] is False and "only the saved state's tokens" in answers.warnings and cause in answers.warnings
    assert is_quantized or logprob_error(answers[2][0], model) < 0.02
