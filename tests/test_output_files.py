"""What every command that writes a file promises: whole or not at all, and never over the model that it reads."""

import io
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from formats.tiny_models import write_folder, write_gguf
from unprivileged import obey_permissions

pytestmark = pytest.mark.of_host

KEYS = np.array([3, 1, 2], np.uint32)
MODEL_COMMANDS = {"quantize": [], "logits": ["--ids", "1", "--step"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, shape, real_model):
    return write_folder(tmp_path_factory.mktemp("output") / "model", shape, "F16", tokenizer=real_model)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    path = tmp_path_factory.mktemp("output") / "keys.npy"
    np.save(path, KEYS)
    return path


@pytest.fixture(params=["quantize", "logits", "sort"])
def command(request, nibble, folder, keys):
    """A command line that lacks only the output's path."""
    source = keys if request.param == "sort" else folder
    return [nibble.path, request.param, source, *MODEL_COMMANDS.get(request.param, []), "-o"]


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_text("old")
    return tmp_path / "out"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=MODEL_COMMANDS)
def assert_refused(request, fails, tmp_path):
    def check(model, outputs, **how):
        before = contents(tmp_path)
        for output in outputs:
            fails("the model itself", request.param, model, *MODEL_COMMANDS[request.param], "-o", output, **how)
        assert contents(tmp_path) == before

    return check


def other_names(path, place):
    """A link, a hard link, and a path through a link to the folder."""
    (place / "link").symlink_to(path)
    (place / "hard").hardlink_to(path)
    (place / "door").symlink_to(path.parent)
    return [place / "link", place / "hard", place / "door" / path.name]


def test_no_file_of_a_folder_is_replaced(assert_refused, folder, tmp_path):
    model = shutil.copytree(folder, tmp_path / "model")
    files = list(model.iterdir())
    assert {"model.safetensors", "config.json", "tokenizer.json"} <= {file.name for file in files}
    assert_refused(model, files + other_names(model / "config.json", tmp_path))


def test_no_shard_is_replaced_or_hidden(assert_refused, shape, tmp_path):
    model = write_folder(tmp_path / "model", shape, "F16", shards=2)
    last = sorted(model.glob("*.safetensors"))[-1]
    assert_refused(model, [last, model / "model.safetensors.index.json", model / "model.safetensors"])


def test_no_part_of_a_gguf_file_is_replaced(assert_refused, shape, tmp_path):
    def split(writer):
        last, tensor = writer.tensors[0].popitem()
        writer.tensors.append({last: tensor})

    write_gguf(tmp_path / "m.gguf", shape, "F16", edit=split)
    first, second = sorted(tmp_path.glob("m-*.gguf"))
    assert_refused(first, [first, second, *other_names(second, tmp_path)])


def test_no_blob_of_the_hubs_cache_is_replaced(assert_refused, folder, tmp_path):
    cached = tmp_path / "models--owner--name"
    blobs, snapshot = shutil.copytree(folder, cached / "blobs"), cached / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    for number, file in enumerate(list(blobs.iterdir())):
        (snapshot / file.name).symlink_to(file.rename(blobs / f"tag{number}"))
    outputs = [(snapshot / name).resolve() for name in ("model.safetensors", "tokenizer.json")]
    env = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert_refused("owner/name", [*outputs, snapshot / "config.json"], env=env)


def test_an_earlier_output_in_the_models_folder_is_replaced(nibble, folder, tmp_path):
    model = shutil.copytree(folder, tmp_path / "model")
    (model / "q4.gguf").write_text("old")
    nibble("quantize", model, "-o", model / "q4.gguf")
    assert (model / "q4.gguf").read_bytes().startswith(b"GGUF")


def start_and_hold(build, command, output, **how):
    """Returns once the program is flushing its draft, where slow_disk.c holds it."""
    env = os.environ | {"LD_PRELOAD": f"{os.environ['LD_PRELOAD']} {build / 'tests/libslow_disk.so'}"}
    process = subprocess.Popen([*command, output], stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=env, **how)
    assert b"flushing\n" in iter(process.stderr.readline, b"")
    assert output.read_text() == "old" and len(list(output.parent.iterdir())) == 2
    return process


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda ending: ending.name)
def test_a_signal_leaves_nothing(build, command, old, ending):
    with start_and_hold(build, command, old, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL)) as process:
        process.send_signal(ending)
        assert process.wait(60) == -ending
    assert contents(old.parent) == {old: b"old"}


def test_a_signal_that_is_ignored_stays_so(build, nibble, keys, old):
    as_nohup = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with start_and_hold(build, [nibble.path, "sort", keys, "-o"], old, **as_nohup) as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(timeout=60)
    assert process.returncode == 0 and list(np.load(old)) == [1, 2, 3]


def test_a_failed_flush_leaves_nothing(build, command, old):
    with start_and_hold(build, command, old) as process:
        assert b"out: Input/output error" in process.communicate(b"x", timeout=60)[1]
    assert process.returncode == 1 and contents(old.parent) == {old: b"old"}


def test_a_full_disk_leaves_nothing(nibble, folder, old):
    """With no GPU command, since lavapipe keeps its memory in a file, and does not survive the limit."""

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = subprocess.run([nibble.path, "quantize", folder, "-o", old], preexec_fn=limit_files, capture_output=True)
    assert done.returncode == 1 and done.stderr.endswith(b"out: File too large\n")
    assert contents(old.parent) == {old: b"old"}


def test_links_and_permissions_stay(nibble, keys, old, tmp_path):
    link, longest = tmp_path / "link", tmp_path / ("n" * 255)
    link.symlink_to(old.name)
    old.chmod(0o640)
    for output in (link, longest):
        nibble("sort", keys, "-o", output)
    assert link.is_symlink() and old.stat().st_mode & 0o777 == 0o640
    assert list(np.load(old)) == list(np.load(longest)) == [1, 2, 3]
    assert set(tmp_path.iterdir()) == {old, link, longest}


def test_a_file_that_may_not_be_written_stays(nibble, keys, old):
    old.chmod(0o444)
    done = subprocess.run([nibble.path, "sort", keys, "-o", old], preexec_fn=obey_permissions, capture_output=True)
    assert done.returncode == 1 and done.stderr.endswith(b"out: Permission denied\n")
    assert contents(old.parent) == {old: b"old"}


def test_streams_get_the_bytes_and_a_terminal_none(nibble, fails, keys):
    assert list(np.load(io.BytesIO(nibble("sort", keys, "-o", "/dev/stdout").stdout))) == [1, 2, 3]
    screen, terminal = os.openpty()
    fails("it is a terminal", "sort", keys, "-o", os.ttyname(terminal))
    os.close(terminal)
    os.close(screen)
