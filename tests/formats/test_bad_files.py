"""Each kind of bad model gets a sentence that names the cause, and no damage to a file upsets the sanitizers."""

import json
import os
import random
import shutil
import struct

import gguf
import numpy as np
import pytest
import torch
from formats.programs import BAD_ARGUMENT, BAD_FILE, IO_ERROR, OK, UNSUPPORTED, assert_refused, try_open
from formats.tiny_models import BLOCK_TYPES, LLAMA3_ROPE, SMALL_TYPES, Tiny, write_folder, write_gguf

SMALL = Tiny(layers=1, width=32, ffn=32, heads=2, kv_heads=1, vocabulary=5, biases=True, rope_scaling=LLAMA3_ROPE)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def header(tensors=0, keys=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def text(value):
    return struct.pack("<Q", len(value)) + value


def record(offset=0, rank=1):
    return text(b"t") + struct.pack(f"<I{rank}QIQ", rank, *[1] * rank, 0, offset)


FOREIGN_FILES = [
    (b"", BAD_FILE, "is empty"),
    (b"\x7fELF" + bytes(100), BAD_FILE, "not a GGUF file or a Hugging Face folder"),
    (LFS_POINTER, BAD_FILE, "Git LFS pointer"),
    (b"<!DOCTYPE html>", BAD_FILE, "web page"),
    (b'{"model_type": "llama"}', BAD_FILE, "JSON file"),
    (b"tjgg\3\0\0\0", UNSUPPORTED, "before GGUF"),
    (b"\x80\2\0\0\0\0\0\0{}", BAD_FILE, "holds only weights"),
    (b"GGUF", BAD_FILE, "cut short"),
    (header(version=1), UNSUPPORTED, "version 1"),
    (header(version=3 << 24), UNSUPPORTED, "big-endian"),
    (header(), BAD_FILE, "no general.architecture"),
    (header(tensors=2**60), BAD_FILE, "tensors, more than the limit"),
    (header(keys=2**17), BAD_FILE, "keys, more than the limit"),
    (header(keys=1) + struct.pack("<Q", 2**64 - 1), BAD_FILE, "cut short or damaged"),
    (header(keys=1) + text(b"a\0b"), BAD_FILE, "holds a NUL"),
    (header(keys=1) + text(b"\x1b[2J") + struct.pack("<I", 13), BAD_FILE, r"key \x1B[2J has the unknown type 13"),
    (header(keys=1) + text(b"a") + struct.pack("<IIQ", 9, 9, 0), UNSUPPORTED, "array of arrays"),
    (header(keys=1) + text(b"a") + struct.pack("<IIQ", 9, 8, 2**61), BAD_FILE, "items in an array"),
    (header(keys=2) + 2 * (text(b"a") + bytes(5)), BAD_FILE, "lists a twice"),
    (header(keys=1) + text(b"general.alignment") + struct.pack("<II", 4, 0), BAD_FILE, "power of two"),
    (header(tensors=2) + 2 * record(), BAD_FILE, "lists t twice"),
    (header(tensors=1) + record(offset=4), BAD_FILE, "not aligned"),
    (header(tensors=1) + record(rank=5), BAD_FILE, "5 dimensions"),
]


@pytest.mark.parametrize(("content", "status", "words"), FOREIGN_FILES, ids=[case[2] for case in FOREIGN_FILES])
def test_foreign_and_malformed_files(build, tmp_path, content, status, words):
    (tmp_path / "file").write_bytes(content)
    assert_refused(build, tmp_path / "file", status, words)


def test_paths_that_are_no_model(build, tmp_path):
    assert try_open(build, "") == [(BAD_ARGUMENT, "the model's path is empty")]
    assert_refused(build, tmp_path / "missing", IO_ERROR, "does not exist")
    assert_refused(build, tmp_path, BAD_FILE, "has no config.json")
    os.mkfifo(tmp_path / "pipe")
    assert_refused(build, tmp_path / "pipe", IO_ERROR, "not a regular file")
    for zipped in (False, True):
        torch.save({}, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
        assert_refused(build, tmp_path / "model.pt", UNSUPPORTED, "pickle")


@pytest.mark.parametrize(
    ("key", "value", "status", "words"),
    [
        ("general.architecture", "gptj", UNSUPPORTED, 'architecture "gptj"; nibble runs Llama, '),
        ("general.architecture", "mamba", UNSUPPORTED, "Mamba layers"),
        ("general.architecture", "deepseek2", UNSUPPORTED, "latent attention"),
        ("split.count", 3, BAD_FILE, "has to end in -00001-of-00003.gguf"),
        ("split.count", 70000, BAD_FILE, "past the limit of 512"),
        ("llama.expert_count", 8, UNSUPPORTED, "mixture of experts"),
        ("llama.attention.sliding_window", -64, BAD_FILE, "sliding_window is -64"),
        ("llama.rope.scaling.type", "dynamic", UNSUPPORTED, '"dynamic"'),
        ("llama.rope.scaling.attn_factor", 0.0, BAD_FILE, "attn_factor is 0"),
        ("llama.rope.scaling.factor", -2.0, BAD_FILE, "factor is -2"),
        ("llama.rope.dimension_count", 8, UNSUPPORTED, "part of a head"),
        ("llama.rope.freq_base", float("inf"), BAD_FILE, "freq_base is inf"),
        ("llama.attention.value_length", 8, UNSUPPORTED, "value_length is 8"),
        ("llama.attention.key_length", 20, UNSUPPORTED, "values of another size than keys"),
        ("llama.attention.head_count", [2], BAD_FILE, "head_count is missing or not a number"),
        ("llama.attention.head_count_kv", 3, BAD_FILE, "cannot share 3 KV heads"),
        ("llama.block_count", 0, BAD_FILE, "block_count is 0"),
        ("llama.block_count", 2, BAD_FILE, "lacks tensor blk.1.attn_norm.weight"),
        ("llama.feed_forward_length", 64, BAD_FILE, "is 32 x 32, but the settings call for 64 x 32"),
    ],
)
def test_gguf_settings(build, tmp_path, key, value, status, words):
    def edit(writer):
        writer.kv_data[0][key] = gguf.GGUFValue(value, gguf.GGUFValueType.get_type(value))

    assert_refused(build, write_gguf(tmp_path / "m.gguf", SMALL, edit=edit), status, words)


def test_other_gguf_types_are_refused_by_name(build, tmp_path):
    path = write_gguf(tmp_path / "m.gguf", SMALL)
    good = path.read_bytes()
    at = good.index(b"token_embd.weight") + len("token_embd.weight") + 4 + 16
    names = {kind.value: kind.name for kind in gguf.GGMLQuantizationType}
    cases = {number: f"token_embd.weight is {name}," for number, name in names.items()}
    cases = {
        n: words
        for n, words in cases.items()
        if names[n] not in ("F32", "F16", "BF16", "F8_E4M3", *BLOCK_TYPES, *SMALL_TYPES)
    }
    cases |= {4: "unknown type 4", 2**32 - 1: "unknown type 4294967295"}
    for number, words in cases.items():
        path.write_bytes(good[:at] + struct.pack("<I", number) + good[at + 4 :])
        assert_refused(build, path, UNSUPPORTED, words)
    path.write_bytes(good[:at] + struct.pack("<I", 12) + good[at + 4 :])
    assert_refused(build, path, BAD_FILE, "not whole blocks of Q4_K")


@pytest.mark.parametrize(
    ("name", "values", "status", "words"),
    [
        ("blk.0.attn_q_norm.weight", np.ones(16, "f"), UNSUPPORTED, "blk.0.attn_q_norm.weight, which has no place"),
        ("output.bias", np.ones(101, "f"), UNSUPPORTED, "output.bias, which has no place"),
        ("blk.0.attn_q.bias", np.ones((2, 1, 64), "f"), BAD_FILE, "a stack of"),
        ("rope_freqs.weight", np.ones(9, "f"), BAD_FILE, "needs to be 8 F32 values"),
        ("rope_factors_long.weight", np.ones(8, "f"), BAD_FILE, "original_context_length is missing"),
        ("rope_freqs.weight", np.zeros(8, "f"), BAD_FILE, "rope_freqs.weight is 0"),
    ],
)
def test_gguf_tensors(build, tmp_path, name, values, status, words):
    path = write_gguf(tmp_path / "m.gguf", Tiny(), edit=lambda writer: writer.add_tensor(name, values))
    assert_refused(build, path, status, words)


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"model_type": "gpt2"}, UNSUPPORTED, 'architecture "gpt2"'),
        ({"model_type": None}, BAD_FILE, "no model_type"),
        ({"hidden_act": "relu2"}, UNSUPPORTED, 'activation "relu2"'),
        ({"quantization_config": {"quant_method": "hqq"}}, UNSUPPORTED, "quantized weights (hqq)"),
        ({"quantization": {"bits": 6}}, UNSUPPORTED, "6 bits"),
        ({"model_type": "mistral", "sliding_window": "wide"}, BAD_FILE, "sliding_window is missing or not a number"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, UNSUPPORTED, '"dynamic"'),
        ({"rope_parameters": {"rope_type": "longrope", "short_factor": [1]}}, BAD_FILE, "short_factor needs 8 numbers"),
        ({"model_type": "qwen2"}, BAD_FILE, "lacks tensor model.layers.0.self_attn.q_proj.bias"),
        ({"model_type": "qwen3", "head_dim": 16}, BAD_FILE, "lacks tensor model.layers.0.self_attn.q_norm.weight"),
        ({"model_type": "smollm3", "no_rope_layers": [1]}, BAD_FILE, "no_rope_layers needs a number for each"),
        ({"rope_parameters": {"full_attention": {}}}, UNSUPPORTED, "differs by layer"),
        ({"rope_scaling": "linear"}, BAD_FILE, "rope_scaling is not an object"),
        ({"rope_scaling": {"rope_type": "linear"}}, BAD_FILE, "factor is missing"),
        ({"rope_scaling": LLAMA3_ROPE | {"high_freq_factor": 0.5}}, BAD_FILE, "below low_freq_factor"),
        ({"partial_rotary_factor": 0.5}, UNSUPPORTED, "partial_rotary_factor"),
        ({"head_dim": 1024}, UNSUPPORTED, "heads of size 1024"),
        ({"head_dim": 20}, UNSUPPORTED, "heads of size 20"),
        ({"intermediate_size": 30}, UNSUPPORTED, "multiples of 4"),
        ({"hidden_size": "64"}, BAD_FILE, "hidden_size is missing or not a number"),
        ({"num_hidden_layers": 2**40}, BAD_FILE, "from 1 to 1024"),
        ({"vocab_size": 1.5}, BAD_FILE, "vocab_size is 1.5"),
        ({"rms_norm_eps": -1}, BAD_FILE, "rms_norm_eps is -1"),
        ({"num_hidden_layers": 1}, UNSUPPORTED, "model.layers.1.input_layernorm.weight, which has no place"),
        ({"tie_word_embeddings": False}, BAD_FILE, "lacks tensor lm_head.weight"),
        ({"attention_bias": True}, BAD_FILE, "lacks tensor model.layers.0.self_attn.q_proj.bias"),
    ],
)
def test_folder_settings(build, tmp_path, changes, status, words):
    config = write_folder(tmp_path, Tiny(tied=True)) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert_refused(build, tmp_path, status, words)


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"dtype": "F8_E5M2"}, UNSUPPORTED, "model.norm.weight is F8_E5M2"),
        ({"shape": [-32]}, BAD_FILE, "lacks a valid shape"),
        ({"shape": [31]}, BAD_FILE, "disagree"),
        ({"shape": [2**62, 2**62]}, BAD_FILE, "cut short"),
        ({"data_offsets": [0, 64]}, BAD_FILE, "overlap"),
    ],
)
def test_safetensors_records(build, tmp_path, changes, status, words):
    file = write_folder(tmp_path, SMALL) / "model.safetensors"
    good = file.read_bytes()
    end = 8 + struct.unpack_from("<Q", good)[0]
    records = json.loads(good[8:end])
    records["model.norm.weight"] |= changes
    file.write_bytes(text(json.dumps(records).encode()) + good[end:])
    assert_refused(build, tmp_path, status, words)


def test_folders_with_files_missing_or_wrong(build, tmp_path):
    write_folder(tmp_path, SMALL, shards=2)
    index, (first, second) = tmp_path / "model.safetensors.index.json", sorted(tmp_path.glob("*.safetensors"))
    shutil.copyfile(first, second)
    assert_refused(build, tmp_path, BAD_FILE, "twice")
    second.write_bytes(LFS_POINTER)
    assert_refused(build, tmp_path, BAD_FILE, f"{second.name} is a Git LFS pointer")
    second.unlink()
    assert_refused(build, tmp_path, IO_ERROR, second.name)
    index.write_text(json.dumps({"weight_map": {"x": f"../{tmp_path.name}/{first.name}"}}))
    assert_refused(build, tmp_path, BAD_FILE, "in its own folder")
    index.write_text("[]")
    assert_refused(build, tmp_path, BAD_FILE, "no weight_map")
    index.unlink()
    assert_refused(build, tmp_path, BAD_FILE, "has no weights")
    torch.save({}, tmp_path / "pytorch_model.bin")
    assert_refused(build, tmp_path, UNSUPPORTED, "pickles")
    (tmp_path / "config.json").write_text('{"model_type": ')
    assert_refused(build, tmp_path, BAD_FILE, "config.json is not valid JSON")


def mutate(rng, good, span):
    data = bytearray(good)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(span)
        new = rng.choice([bytes([data[at] ^ 1 << rng.randrange(8)]), b"\0", b"\xff" * 8, b"9", b"-", rng.randbytes(4)])
        data[at : at + len(new)] = new
    return bytes(data)


@pytest.mark.parametrize("victim", ["m.gguf", "model.safetensors", "config.json", "model.safetensors.index.json"])
def test_cut_and_mutated_files(build, tmp_path, victim):
    source = write_folder(tmp_path / "good", SMALL, shards=2 if "index" in victim else 1)
    write_gguf(source / "m.gguf", SMALL, "Q4_0", edit=lambda writer: writer.add_token_list(["a", "", "bc"]))
    good = (source / victim).read_bytes().rstrip(b"\n")
    span, rng = min(len(good), 2200), random.Random(1)
    # A GGUF file may end in padding, which nothing needs.
    cuts = [good[:size] for size in [*range(0, span, 7), *range(span, len(good) - 32, 301)]]
    paths = []
    for i, content in enumerate(cuts + [mutate(rng, good, span) for _ in range(1000)]):
        folder = tmp_path / str(i)
        shutil.copytree(source, folder, copy_function=os.link, ignore=shutil.ignore_patterns(victim))
        (folder / victim).write_bytes(content)
        paths.append(folder / victim if victim == "m.gguf" else folder)
    results = try_open(build, *paths)
    assert {status for status, _ in results[: len(cuts)]} == {BAD_FILE}
    for path, (status, message) in zip(paths, results, strict=True):
        assert status == OK or (status in (BAD_FILE, UNSUPPORTED, IO_ERROR) and str(path) in message), message
    assert {OK, BAD_FILE} <= {status for status, _ in results}
