"""`nibble inspect`: its counts against the weights that were written, and its verdict against `run`."""

import re

import pytest
from formats import families
from formats.tiny_models import Tiny, write_folder, write_gguf

pytestmark = pytest.mark.of_host

NO_DRIVER = {"VK_DRIVER_FILES": "/dev/null", "VK_ICD_FILENAMES": "/dev/null", "VK_INSTANCE_LAYERS": ""}


def report(nibble, *args, **how):
    return dict(line.split(maxsplit=1) for line in nibble("inspect", *args, **how).stdout.decode().splitlines())


def test_a_model_is_described_with_no_driver(nibble, tmp_path):
    tiny = Tiny(biases=True, context=100_000)
    path = write_gguf(tmp_path / "m.gguf", tiny, {"default": "Q4_0", "output": "F16"})
    found, weights = report(nibble, path, "--ctx", 64_000, env=NO_DRIVER), tiny.weights().values()
    vectors = [w.size for w in weights if w.ndim == 1]
    assert found["family"] == "llama"
    assert found["shape"] == "2 layers, width 64, feed-forward 96, 4 heads of 16, 2 KV heads"
    assert found["parameters"] == str(sum(w.size for w in weights))
    assert found["F32"] == f"{sum(vectors)} in {len(vectors)} tensors"
    assert found["F16"] == f"{101 * 64} in 1 tensor" and found["Q4_0"].endswith(" in 15 tensors")
    assert found["cache"] == f"{64_000 * 2 * 2 * 16 * 4 / 1e6:.1f} MB for 64000 tokens"
    assert found["input"].startswith("token ids only")
    assert found["fits"].startswith("unknown") and "driver" in found["fits"]


def test_a_folder_is_measured_as_it_would_load(nibble, shape, tmp_path):
    folder = write_folder(tmp_path, shape)
    sizes = [report(nibble, folder, *flags, env=NO_DRIVER)["weights"] for flags in ([], ["--quant", "none"])]
    assert sizes[0].endswith("with --quant q4") and sizes[1] == f"{49152 * 32 * 2 / 1e6 + 0.015:.1f} MB as stored"
    assert float(sizes[0].split()[0]) < float(sizes[1].split()[0])


def test_the_verdict_agrees_with_run(nibble, fails, model):
    found = report(nibble, model)
    assert found["fits"].startswith("yes") and found["input"] == "text and chats"
    assert report(nibble, model, "--max-memory", 500_000)["fits"].startswith("no")
    fails(f"the weights need {found['weights'].split()[0]} MB", "run", model, "Hi", "--max-memory", 500_000)
    assert "binds at most" in report(nibble, model, "--ctx", 100_000, "--max-binding", 1 << 20)["fits"]
    fails("no device 99", "inspect", model, "--device", 99)


def test_a_file_cannot_send_control_codes(nibble, fails, tmp_path):
    def edit(writer):
        writer.kv_data[0]["tokenizer.ggml.model"].value = "\x1b[2J\x9b0m\x07"

    path = write_gguf(tmp_path / "m.gguf", Tiny(), edit=edit)
    shown = nibble("inspect", path, env=NO_DRIVER).stdout.decode()
    assert "[2J" in shown and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", shown)
    path.write_bytes(path.read_bytes()[:-100])
    fails("cut short", "inspect", path)


def test_run_takes_a_smaller_batch_where_inspect_says_that_one_fits(nibble, fails, model):
    def limited(megabytes):
        return ["--ctx", 128, "--max-memory", round(megabytes * 1e6)]

    roomy = report(nibble, model, *limited(1000))
    needed = 1000 - float(re.search(r"leaving (\S+) MB", roomy["fits"])[1])
    assert roomy["working"].endswith("up to 128 tokens")
    tight = report(nibble, model, *limited(needed - 1))
    assert tight["fits"].startswith("yes") and not tight["working"].endswith("up to 128 tokens")
    nibble("run", model, "Hi", "--raw", "-n", 1, *limited(needed - 1))

    too_little = limited(float(roomy["weights"].split()[0]) + 0.2)
    assert report(nibble, model, *too_little)["fits"].startswith("no")
    fails("GPU memory", "run", model, "Hi", *too_little)


def test_layers_with_a_window_keep_little_more_than_that(nibble, tmp_path):
    """Gemma 3 4B's layers, window and KV heads, in a narrow model."""
    shape = {"num_hidden_layers": 34, "sliding_window": 1024, "num_key_value_heads": 4, "head_dim": 256}
    families.random_model("gemma3_text", hidden_size=32, intermediate_size=32, **shape).save_pretrained(tmp_path)
    found = report(nibble, tmp_path, "--ctx", 32_768, env=NO_DRIVER)
    every_token = 32_768 * 34 * 4 * 256 * 2 * 2
    assert 5 / 34 < float(found["cache"].split()[0]) * 1e6 / every_token <= 0.3
