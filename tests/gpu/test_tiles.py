"""The tiles that a GPU gets for few tokens and for experts. A software driver's own tuning has only the largest."""

import pytest
from accuracy import assert_matches
from formats.layer_kinds import clear_ids, make
from formats.tiny_models import reference_logits


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    model, folder = make("qwen3 mixture", num_hidden_layers=1), tmp_path_factory.mktemp("mixture")
    model.save_pretrained(folder)
    ids = clear_ids(model, 41)
    return folder, ids, reference_logits(model, ids)


@pytest.mark.webgpu
def test_without_matrices(logits, backend, mixture):
    folder, ids, expected = mixture
    assert_matches(logits(folder, ids, "--quant", "none", "--tuning", "other", "--no-matrix"), expected)


def test_with_matrices(logits, mixture):
    folder, ids, expected = mixture
    assert_matches(logits(folder, ids, "--quant", "none", "--tuning", "other"), expected)
