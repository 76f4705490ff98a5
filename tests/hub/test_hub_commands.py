"""What the command learns of a model before it fetches the weights; and `pull`, `list` and `rm`."""

import fcntl
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from formats import encoders
from formats.tiny_models import Tiny, write_gguf
from hub.client import MODEL, WEIGHTS, contents, cut_after
from hub.mock_hub import REPO
from huggingface_hub import scan_cache_dir

pytestmark = pytest.mark.of_host

Q4, Q8 = "m-Q4_K_M.gguf", "m-Q8_0.gguf"


@pytest.fixture
def command(program, client):
    env = client.env | {"HF_HUB_CACHE": str(client.cache), "HF_HUB_OFFLINE": "0", "no_proxy": "*"}

    def run(*args, **how):
        return program("nibble", *args, env=env, **how)

    run.env = os.environ | env
    return run


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    """Nearly all of it is weights."""
    return write_gguf(tmp_path_factory.mktemp("remote") / "m.gguf", Tiny(width=256, vocabulary=16384), "Q4_0")


def test_inspect_reads_only_headers(command, hub, serve, gguf, tool_caller):
    hub.storage = serve()
    for local, files, weights in [(gguf, {Q4: gguf.read_bytes()}, Q4), (tool_caller, contents(tool_caller), WEIGHTS)]:
        hub.files = hub.storage.files = files
        hub.commit = hub.storage.commit = ("a" if weights == Q4 else "b") * 40
        hub.storage.faults["GET", weights] = [cut_after(10)]
        cap = "--max-memory", "1G"  # a real GPU's budget changes as other programs come and go
        lines, expected = (command("inspect", name, *cap).stdout.decode().splitlines() for name in (REPO, local))
        assert [line for line in lines if not re.match("download|input", line)] == [
            line for line in expected if not line.startswith("input")
        ]
        assert any(re.fullmatch(r"download +[\d.]+ .B, not yet fetched", line) for line in lines)
        assert 0 < hub.storage.sent[weights] < len(files[weights]) / 10
    assert "input       text and chats" in lines
    assert command("list").stdout == b""


def test_a_mirror_that_ignores_ranges(command, hub, gguf):
    hub.files, hub.honours_ranges = {Q4: gguf.read_bytes()}, False
    hub.handle_error = lambda *_: None  # The client hangs up once it has its part.
    assert b"family      llama" in command("inspect", REPO).stdout
    hub.faults["GET", Q4] = [lambda request: request.reply(416)]
    done = command("pull", REPO)
    assert "known only after the download" in done.stderr and done.stdout.decode().endswith(f"/{Q4}\n")


def test_what_does_not_run_or_fit_is_not_fetched(command, hub, client, tool_caller):
    hub.files = contents(tool_caller)
    for args in (["run", REPO, "Hi"], ["serve", REPO, "--port", 0], ["pull", REPO]):
        assert re.search("too little GPU memory.* not fetched", command(*args, "--max-memory", "20k", status=1).stderr)
    assert "1048576 tokens" in command("chat", REPO, "--max-memory", "20M", "-c", "1M", status=1).stderr
    hub.commit = "b" * 40
    hub.files["config.json"] = json.dumps(json.loads(hub.files["config.json"]) | {"model_type": "mamba"}).encode()
    hub.requests.clear()
    for args in (["run", REPO, "Hi"], ["pull", REPO], ["quantize", REPO, "-o", client.folder / "out.gguf"]):
        assert "mamba" in command(*args, status=1).stderr
    assert WEIGHTS not in hub.downloads() and not list(client.cache.rglob(WEIGHTS))
    command("pull", REPO, "--force")
    assert list(client.cache.rglob(WEIGHTS))


def test_an_encoder_is_fetched_only_by_those_that_can_use_it(command, hub, client, tmp_path):
    hub.files = contents(encoders.make("bert with a dense layer").save(tmp_path / "encoder"))
    for args in (["run", REPO, "Hi"], ["chat", REPO]):
        assert "see 'nibble embed'" in command(*args, status=1).stderr
    assert not list(client.cache.glob(f"*/snapshots/*/{WEIGHTS}"))
    assert contents(Path(command("pull", REPO).stdout.decode().strip())) == hub.files
    assert list(listed(command)) == [REPO]


def test_a_bare_name_takes_the_nearest_file_that_runs(command, hub, gguf, tmp_path):
    unknown = write_gguf(tmp_path / "bad.gguf", Tiny(width=256), {"attn_q": "TQ1_0"}).read_bytes()
    hub.files = {Q4: unknown, "m-Q4_K_S.gguf": unknown, "m-Q4_0.gguf": gguf.read_bytes(), Q8: b""}
    assert "TQ1_0" in command("pull", f"{REPO}:q4_k_m", status=1).stderr
    assert f"{Q8}\nnibble: too little GPU memory" in command("pull", REPO, "--max-memory", "1M", status=1).stderr
    done = command("pull", REPO)
    assert re.search(f"Passing over {Q4}: .*TQ1_0.*\nUsing m-Q4_0.gguf\nDownloading", done.stderr)
    hub.requests.clear()
    assert "Using m-Q4_0.gguf" in command("inspect", REPO).stderr and hub.requests == []


def test_loading_and_compiling_follow_the_download(command, nibble, hub, tool_caller):
    hub.files = contents(tool_caller)
    done = command("run", REPO, "Hi", "-n", 1)
    assert re.search(f"(?s)Downloading {WEIGHTS}.*\nLoading the model.*\nCompiling shaders", done.stderr)
    screen, terminal = pty.openpty()
    args = [nibble.path, "run", REPO, "Hi", "-n", "1"]
    with subprocess.Popen(args, env=command.env, stdin=terminal, stdout=terminal, stderr=terminal):
        shown = b""
        while b"new tokens" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"Loading the model.*\r +\rCompiling shaders.*\r +\r<think>", shown)


def test_pull_updates_and_inspect_does_not(command, hub, client, gguf):
    hub.files = {Q4: gguf.read_bytes(), Q8: gguf.read_bytes() + b"8"}
    old = command("pull", REPO).stdout.decode().strip()
    hub.commit = "b" * 40
    command("inspect", f"{REPO}:Q8_0")
    assert str(client.resolve()) == old
    hub.sent.clear()
    assert command("pull", REPO).stdout.decode().strip() == str(client.resolve()) == old.replace("a" * 40, "b" * 40)
    assert hub.sent[Q4] < len(hub.files[Q4]) / 10
    assert "is a path here" in command("pull", gguf, status=1).stderr


@pytest.fixture
def stocked(client, hub):
    """A folder's model, and three GGUF models: one is split, and one has the same bytes as the folder's weights."""
    parts = {f"F16/m-F16-0000{i}-of-00002.gguf": bytes([i]) * 2000 for i in (1, 2)}
    hub.files |= parts | {Q4: MODEL[WEIGHTS], Q8: bytes(3000)}
    for end in ("", ":f16", ":Q4_K_M", ":Q8_0"):
        client.resolve(REPO + end)
    return {REPO: "1.2 MB", f"{REPO}:{min(parts)}": "4.0 kB", f"{REPO}:{Q4}": "1.2 MB", f"{REPO}:{Q8}": "3.0 kB"}


def listed(command):
    return dict(line.split(maxsplit=1) for line in command("list").stdout.decode().splitlines())


def test_rm_removes_only_what_is_named(command, client, hub, stocked):
    neighbour = client.cache / "models--owner--model-2"
    (neighbour / "snapshots").mkdir(parents=True)
    (neighbour / "kept").write_text("kept")
    assert listed(command) == stocked
    hub.requests.clear()
    for name in ("owner/mod", "owner/other", f"{REPO}:Q4", f"{REPO}@v2", "owner", "owner/..", "..", neighbour):
        assert "see 'nibble list'" in command("rm", name, status=1).stderr
    command("rm", f"hf.co/{REPO}:f16", f"{REPO}:{Q4}")
    assert listed(command) == {name: stocked[name] for name in (REPO, f"{REPO}:{Q8}")}
    assert contents(client.resolve()) == MODEL | {Q8: bytes(3000)} and hub.requests == []
    assert len(list((client.cached / "blobs").iterdir())) == len(MODEL) + 1
    assert scan_cache_dir(client.cache).warnings == []

    command("rm", REPO)
    assert list(listed(command)) == [f"{REPO}:{Q8}"]

    (client.cached / "blobs/x.nibble.incomplete").write_bytes(bytes(500))
    assert b"0.5 kB  of a download that is not finished" in command("list").stdout
    with next(client.cache.glob(".locks/*/*.lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another program is downloading" in command("rm", REPO, status=1).stderr
    (client.cached / "snapshots" / hub.commit / "link").symlink_to(neighbour)
    command("rm", REPO)
    assert not client.cached.exists() and (neighbour / "kept").exists() and listed(command) == {}


def test_rm_asks_in_a_terminal(command, nibble, stocked):
    def remove(keys, *args):
        screen, terminal = pty.openpty()
        os.write(screen, keys)
        done = subprocess.run(
            [nibble.path, "rm", *args], env=command.env, stdin=terminal, capture_output=True, text=True
        )
        os.close(screen)
        os.close(terminal)
        assert done.returncode == 0
        return done.stderr

    for keys in (b"\n", b"n\n", b"yo\n", b"\x04"):
        assert f"Remove {REPO}:{Q8} (3.0 kB)? [y/N]" in remove(keys, f"{REPO}:q8_0")
    assert listed(command) == stocked
    remove(b"y\n", f"{REPO}:q8_0")
    assert "?" not in remove(b"", REPO, "-y")
    left, question = list(listed(command)), remove(b"no\n", REPO)
    assert left == list(stocked)[1:3] and all(name in question for name in left)
