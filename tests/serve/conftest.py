import contextlib

import pytest
import torch
from formats.tiny_models import Tiny, reference_logits, reference_model, write_folder, write_gguf
from serve.servers import Server
from text import text_samples

TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}[assistant]"
# Its logits are peaked, so that greedy text seldom meets a tie.
SHAPE = Tiny(layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocabulary=704, context=65536, gains={"output": 3})


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder with a tokenizer."""
    folder = tmp_path_factory.mktemp("served")
    text_samples.store(folder, text_samples.train("smollm", size=700), None, "folder", TEMPLATE)
    return write_folder(folder / "model", SHAPE, "F32")


@pytest.fixture(scope="session")
def launch(nibble, tiny, tmp_path_factory):
    """Floats, so that the batch's size hardly changes the logits."""

    @contextlib.contextmanager
    def run(*flags, model=tiny, env=None, status=0):
        command = [nibble.path, "serve", model, "--port", 0, "--quant", "none", "--no-matrix", *flags]
        server = Server(command, tmp_path_factory.mktemp("server") / "log", env or {})
        try:
            yield server
            server.stop(status)
        finally:
            server.process.kill()

    return run


@pytest.fixture(scope="module")
def server(launch):
    with launch("--ctx", 256) as running:
        yield running


@pytest.fixture(scope="session")
def reference(tiny):
    """transformers' log-probabilities, or logits, after each of some tokens."""
    model = reference_model(tiny, "none")

    def scores(ids, as_logits=False):
        logits = reference_logits(model, ids)
        return logits if as_logits else torch.tensor(logits).log_softmax(1).numpy()

    return scores


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """The same with no tokenizer, so that replies are token ids."""
    return write_gguf(tmp_path_factory.mktemp("bare") / "bare.gguf", SHAPE)
