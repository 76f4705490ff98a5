"""What the Python tests share: the built programs and the real model."""

import os
import subprocess
from pathlib import Path

import pytest

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("NIBBLE_BUILD", Path(__file__).parent.parent / "build")).resolve()


@pytest.fixture(scope="session")
def nibble(build):
    """Runs the command, and checks its exit status and that the sanitizers and validation had nothing to say."""

    def run(*args, stdin=b"", status=0, env=None):
        command = [build / "nibble", *map(str, args)]
        done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | (env or {}), timeout=900)
        done.stderr = done.stderr.decode()
        assert done.returncode == status, done.stderr
        for complaint in ("Sanitizer", "runtime error", "Validation"):
            assert complaint not in done.stderr, done.stderr
            assert complaint.encode() not in done.stdout, done.stdout
        return done

    return run


@pytest.fixture(scope="session")
def real_model():
    """The real model's folder, fetched by the hub's own client unless NIBBLE_REAL_MODEL names a copy."""
    if "NIBBLE_REAL_MODEL" in os.environ:
        return Path(os.environ["NIBBLE_REAL_MODEL"])
    from huggingface_hub import hf_hub_download

    names = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    return [Path(hf_hub_download(REAL_MODEL, name)) for name in names][0].parent
