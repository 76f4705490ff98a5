"""Real models' files, from the hub."""

import functools
import os
from pathlib import Path

import pytest


@functools.cache
def _fetch(name, patterns):
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns), ignore_patterns=["onnx/*", "openvino/*"]))
    except LocalEntryNotFoundError:
        if "CI" in os.environ:
            raise
        return None


def download(name, *patterns):
    """The model's folder, with the files that match, or else with its settings, tokenizer and weights."""
    folder = _fetch(name, patterns or ("*config.json", "modules.json", "tokenizer.json", "model.safetensors"))
    return folder or pytest.skip(f"needs {name}, and the hub cannot be reached")
