"""A model that does not fit the GPU's memory."""

import re

import numpy as np
import pytest
from formats.layer_kinds import make

pytestmark = pytest.mark.of_host


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    model, folder = make("qwen3.5 mixture"), tmp_path_factory.mktemp("mixture")
    model.save_pretrained(folder)
    return folder


def test_what_moves(program, mixture):
    assert b"OK ]" in program("tests/gpu_offload", mixture).stdout


@pytest.mark.long
def test_logits_are_the_same_with_experts_in_host_memory(nibble, fails, tmp_path):
    """So many experts outweigh the working memory, which differs between devices."""
    folder, ids = tmp_path / "model", list(range(40))
    make("qwen3.5 mixture", num_experts=64).save_pretrained(folder)
    sizes = ["--quant", "none", "--ctx", len(ids)]

    def inspect(*flags):
        return nibble("inspect", folder, *sizes, *flags).stdout.decode()

    def megabytes(name, report):
        return float(re.search(rf"^{name} +([\d.]+) MB", report, re.MULTILINE)[1])

    def logits(*flags):
        args = ["logits", folder, "--quant", "none", "--ids", ",".join(map(str, ids)), "--step", *flags]
        return [*args, "-o", tmp_path / "out.npy"]

    roomy = inspect()
    cap = ["--max-memory", round(1e6 * (0.6 * megabytes("weights", roomy) + megabytes("cache", roomy)))]
    assert re.search(r"fits +only with [\d.]+ MB of the weights in host memory", inspect(*cap))
    assert "host memory" not in nibble(*logits()).stderr
    expected = np.load(tmp_path / "out.npy")
    assert "MB of experts are in host memory" in nibble(*logits(*cap)).stderr
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    fails("too little GPU memory", *logits(*cap, "--no-host-memory"))
