import socket

import pytest
from hub.client import MODEL, Client
from hub.mock_hub import MockHub


@pytest.fixture
def serve():
    hubs = []

    def start(tls=None):
        hubs.append(MockHub(MODEL | {"README.md": b"text", "pytorch_model.bin": b"pickle"}, tls))
        return hubs[-1]

    yield start
    for hub in hubs:
        hub.stop()


@pytest.fixture
def hub(serve, monkeypatch):
    """huggingface_hub reaches it too, even on a machine that is set to be offline or to use a proxy."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    return serve()


@pytest.fixture
def client(build, tmp_path, hub):
    return Client(build, tmp_path, hub.url + "/")


@pytest.fixture
def no_server():
    """A port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{held.getsockname()[1]}"}
