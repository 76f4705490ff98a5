"""A model that does not fit the GPU's memory."""

import re

import numpy as np
import pytest
from formats.layer_kinds import clear_ids, make

pytestmark = pytest.mark.of_host


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """The layers' own tests have compiled its shaders."""
    model, folder = make("qwen3.5 mixture"), tmp_path_factory.mktemp("mixture")
    model.save_pretrained(folder)
    return folder, clear_ids(model)


def test_what_moves(program, mixture):
    assert b"OK ]" in program("tests/gpu_offload", mixture[0]).stdout


@pytest.mark.long
def test_logits_are_the_same_with_experts_in_host_memory(nibble, fails, mixture, tmp_path):
    folder, ids = mixture
    sizes = ["--quant", "none", "--ctx", len(ids)]

    def inspect(*flags):
        return nibble("inspect", folder, *sizes, *flags).stdout.decode()

    def megabytes(name, report):
        return float(re.search(rf"^{name} +([\d.]+) MB", report, re.MULTILINE)[1])

    def logits(*flags):
        args = ["logits", folder, "--quant", "none", "--ids", ",".join(map(str, ids)), "--step", *flags]
        return [*args, "-o", tmp_path / "out.npy"]

    roomy = inspect()
    cap = ["--max-memory", round(1e6 * (0.9 * megabytes("weights", roomy) + megabytes("cache", roomy)))]
    assert re.search(r"fits +only with [\d.]+ MB of the weights in host memory", inspect(*cap))
    assert "host memory" not in nibble(*logits()).stderr
    expected = np.load(tmp_path / "out.npy")
    assert "MB of experts are in host memory" in nibble(*logits(*cap)).stderr
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    fails("too little GPU memory", *logits(*cap, "--no-host-memory"))
