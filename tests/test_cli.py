"""The command as a user meets it: seeds, limits, bad input and wrong calls."""

import json
import socket

import pytest
from formats.tiny_models import Tiny, write_gguf


def test_the_same_seed_gives_the_same_text(nibble, model):
    texts = [nibble("run", model, "Once", "--raw", "-n", 12, "--seed", seed).stdout for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    texts[0].decode()


def test_a_full_context_is_reported(nibble, model):
    assert "context of 6 tokens is full" in nibble("run", model, "Once", "--raw", "--ctx", 6).stderr


def test_a_long_prompt_is_refused(fails, model):
    fails("129 tokens do not fit in a context with room for 128", "run", model, "--raw", stdin=b" a" * 129)
    fails("no room for a reply", "run", model, "--raw", stdin=b" a" * 128)


def test_bad_files_are_named(fails, model, tmp_path):
    data = model.read_bytes()
    cases = {
        "cut": data[:-100],
        "not a GGUF": b"%PDF-1.7\n" + bytes(100),
        "mamba": data.replace(b"\5\0\0\0\0\0\0\0llama", b"\5\0\0\0\0\0\0\0mamba", 1),
    }
    for words, content in cases.items():
        (tmp_path / "bad.gguf").write_bytes(content)
        fails(words, "run", tmp_path / "bad.gguf", "Hi")
    fails("missing.gguf", "run", tmp_path / "missing.gguf", "Hi")


def test_an_unknown_tensor_type_is_named(fails, tmp_path):
    fails("TQ1_0", "run", write_gguf(tmp_path / "m.gguf", Tiny(width=256), {"attn_q": "TQ1_0"}), "Hi")


def test_damaged_weights_are_reported(nibble, shape, real_model, tmp_path):
    tiny = Tiny(**vars(shape) | {"gains": {"output_norm": float("nan")}})
    path = write_gguf(tmp_path / "m.gguf", tiny, "Q4_0", tokenizer=real_model)
    assert "not finite" in nibble("run", path, "Hi", "--raw", status=1).stderr


def test_no_driver(fails, model):
    nothing = {"VK_DRIVER_FILES": "/dev/null", "VK_ICD_FILENAMES": "/dev/null", "VK_INSTANCE_LAYERS": ""}
    fails("driver", "run", model, "Hi", env=nothing)
    fails("driver", "devices", env=nothing)
    fails("no device 99", "run", model, "Hi", "--device", 99)


@pytest.mark.webgpu("webgpu")
def test_the_back_end_is_named(nibble, fails, backend, model):
    assert f"driver    {backend.split()[-1]}, " in nibble("devices").stdout.decode().lower()
    assert b"fits  " in nibble("inspect", model).stdout
    fails("no device 99", "run", model, "Hi", "--device", 99)
    fails("too little GPU memory", "run", model, "Hi", "--max-memory", 500_000)


def test_no_network(fails, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        fails("127.0.0.1", "run", "some/model", "Hi", env=env | {"HF_HUB_OFFLINE": "0", "no_proxy": "*"})


def test_too_little_memory(fails, nibble, model):
    fails("too little GPU memory: the weights need", "run", model, "Hi", "--max-memory", 500_000)
    for args in (["run", model, "Hi"], ["chat", model], ["serve", model, "--port", 0]):
        fails("too little GPU memory: a context of 1048576 tokens", *args, "--max-memory", "50M", "--ctx", "1M")
    assert "trained on 128 tokens" in nibble("run", model, "Hi", "--ctx", 129, "-n", 0).stderr


def test_logits_leave_no_half_written_file(fails, model, tmp_path):
    fails("vocabulary", "logits", model, "--ids", "1,49152", "-o", tmp_path / "out.npy")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words, args",
    [
        ("fly", ["fly"]),
        ("MODEL", ["run"]),
        ("--tmep", ["run", "m", "Hi", "--tmep", 1]),
        ("--temp", ["run", "m", "Hi", "--temp", "warm"]),
        ("--top-p", ["run", "m", "Hi", "--top-p", 2]),
        ("-n", ["run", "m", "Hi", "-n", -1]),
        ("--quant", ["run", "m", "Hi", "--quant", "q3"]),
        ("-n is 0", ["chat", "m", "-n", 0]),
        ("MODEL", ["bench", "-p", 5]),
        ("--ids", ["logits", "m", "--ids", "1,,2", "-o", "x"]),
    ],
)
def test_wrong_calls(fails, words, args):
    fails(words, *args, status=2)


def test_bench_reports_a_model(nibble, model):
    done = nibble("bench", model, "-p", 1, "-n", 3, "-d", 1, "-r", 2, "--warm-up", 0.01, "--profile", "--json")
    prompt, decode = json.loads(done.stdout)["results"]
    assert (prompt["test"], prompt["tokens"], decode["test"], decode["tokens"]) == ("prompt", 1, "decode", 3)
    assert decode["tokens_per_second"] > 0
    assert {"qkv", "attention", "down", "logits", "sampling"} <= {stage["stage"] for stage in decode["stages"]}


def test_bench_reports_the_kernels(nibble):
    results = json.loads(nibble("bench", "--warm-up", 0, "--json").stdout)["results"]
    assert {"read", "quantize Q8_1", "strided mat-vec"} <= {result["kernel"] for result in results}
    assert all(result["seconds"] > 0 for result in results)
