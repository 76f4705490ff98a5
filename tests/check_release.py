"""What `./dev package --check` adds to the tests of installing: the files in NIBBLE_DIST on other systems, with a real
model. These take minutes and need root, so pytest collects this file only by name."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from accuracy import assert_matches
from building import ROOT, output_of
from formats import encoders
from hub.client import cut_after
from hub.mock_hub import MockHub
from releasing import DIST, GLIBC, NO_TOOLCHAIN, Release, needed_libraries
from serve.servers import Endpoint
from wine import on_windows, running_wine

QUESTION = "Où est Paris ? Answer in one sentence."
SERVING = ["--port", "0", "--ctx", "128", "--parallel", "1"]
PLAIN = {"VK_INSTANCE_LAYERS": "", "LD_PRELOAD": "", "GALLIVM_PERF": ""}


@pytest.fixture(scope="module")
def release(build, tmp_path_factory):
    return Release(build, tmp_path_factory)


@pytest.fixture(scope="module")
def gguf(release, real_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("modèles à 東京") / "modèle.gguf"
    output_of(release.unpacked("linux") / "bin/nibble", "quantize", real_model, "-o", path)
    return path


@pytest.fixture(scope="module")
def answer(build, gguf):
    text = output_of(build / "examples/generate", gguf, QUESTION, env=PLAIN)
    assert "Paris" in text
    return text


def test_nothing_names_the_checkout_or_needs_more_than_glibc(release):
    linux = release.unpacked("linux")
    assert needed_libraries(linux / "bin/nibble") <= GLIBC | {"libnibble.so.0"}
    assert (linux / "lib/libnibble.so").stat().st_size < 8_000_000
    for folder in (linux / "bin", release.unpacked("windows"), release.unpacked("wheel")):
        for path in folder.rglob("*"):
            if path.is_file() and path.suffix not in (".md", ".json") and path.name != "METADATA":
                assert bytes(ROOT) not in path.read_bytes() and b".toolchain" not in path.read_bytes(), path


@pytest.fixture(scope="module")
def in_debian(release, gguf):
    """The start of a command line that runs the archive's command on a plain Debian 12, with its own old driver."""
    root = Path(os.environ["NIBBLE_DEBIAN"])
    with tempfile.TemporaryDirectory(dir=root / "tmp") as folder:
        shutil.copytree(release.unpacked("linux"), folder, symlinks=True, dirs_exist_ok=True)
        shutil.copy(gguf, Path(folder) / "model.gguf")
        # The loader finds the command's own folder through /proc.
        mounted = ["unshare", "--mount-proc", f"--root={root}", f"--wd=/tmp/{Path(folder).name}"]
        yield [*mounted, "env", "--ignore-environment", "HOME=/root", "bin/nibble"]


def test_the_command_answers_on_a_plain_debian(in_debian):
    assert "Paris" in output_of(*in_debian, "run", "model.gguf", QUESTION, "--temp", "0", "-n", "24", env=PLAIN)


def endpoint_of(server):
    port = next(found[1] for line in server.stderr if (found := re.search(r"http://127.0.0.1:(\d+)", line)))
    return Endpoint(int(port))


def ask_server(server):
    endpoint = endpoint_of(server)
    request = {"model": "any", "messages": [{"role": "user", "content": QUESTION}], "temperature": 0, "max_tokens": 24}
    whole = endpoint.openai().chat.completions.create(**request).choices[0].message.content
    chunks = endpoint.openai().chat.completions.create(**request, stream=True)
    assert "Paris" in whole and "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    leaving = endpoint.send("/v1/completions", {"prompt": "1, 2, 3,", "temperature": 0, "max_tokens": 100})
    endpoint.wait_for(requests_running=1)
    leaving.close()
    endpoint.wait_for(hang_ups_total=1)


def test_the_command_serves_on_a_plain_debian(in_debian):
    command = [*in_debian, "serve", "model.gguf", *SERVING]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | PLAIN) as server:
        try:
            ask_server(server)
        finally:
            server.terminate()


def test_the_command_downloads_over_https(release, real_model_name, tmp_path):
    env = NO_TOOLCHAIN | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = [release.unpacked("linux") / "bin/nibble", "tokenize", real_model_name]
    assert subprocess.run(command, input=b"Hi", env=os.environ | env, stdout=subprocess.PIPE, check=True).stdout.split()
    assert list(tmp_path.rglob("tokenizer.json"))


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with running_wine(tmp_path_factory.mktemp("wine")) as wine:
        wine.env |= PLAIN
        yield wine


@pytest.fixture(scope="module")
def exe(release):
    return release.unpacked("windows") / "bin/nibble.exe"


def test_the_example_says_under_wine_what_it_says_on_linux(release, wine, gguf, answer, tmp_path):
    windows = shutil.copytree(release.unpacked("windows"), tmp_path / "jeux vidéo")
    assert wine.run(windows / "bin/generate.exe", on_windows(gguf), QUESTION) == answer


def test_the_command_runs_and_chats_under_wine(wine, exe, real_model, gguf, answer, tmp_path):
    folder, greedy = on_windows(shutil.copytree(real_model, tmp_path / "modèle")), ["--temp", 0, "-n", 64]
    assert wine.run(exe, "run", folder, QUESTION, *greedy) == answer
    assert wine.run(exe, "chat", on_windows(gguf), *greedy, stdin=f'"""\r\n{QUESTION}\r\n"""\r\n'.encode()) == answer
    wine.run(exe, "quantize", folder, "-o", on_windows(tmp_path / "réduit.gguf"))
    assert (tmp_path / "réduit.gguf").read_bytes() == gguf.read_bytes()


def test_the_command_sorts_and_checks_under_wine(wine, exe, tmp_path):
    np.save(tmp_path / "clés.npy", keys := np.random.default_rng(0).integers(0, 1 << 32, 5000, np.uint32))
    wine.run(exe, "sort", on_windows(tmp_path / "clés.npy"), "-o", on_windows(tmp_path / "triées.npy"))
    assert np.array_equal(np.load(tmp_path / "triées.npy"), np.sort(keys))
    assert " on Windows " in wine.run(exe, "check")


def test_the_command_keeps_the_hubs_cache_under_wine(wine, exe, real_model_name, gguf, tmp_path):
    env = {"HF_HOME": on_windows(tmp_path), "HF_HUB_CACHE": on_windows(tmp_path / "dépôt")}
    assert wine.run(exe, "tokenize", real_model_name, stdin=b"Hi", env=env).split()
    hub = MockHub({"m-Q4_0.gguf": gguf.read_bytes(), "m-Q8_0.gguf": gguf.read_bytes() + b" "})
    try:
        hub.faults["GET", "m-Q4_0.gguf"] = [cut_after(99999)]
        for tag in ("q4_0", "q8_0"):
            wine.run(exe, "pull", f"owner/model:{tag}", env=env | {"HF_ENDPOINT": hub.url})
    finally:
        hub.stop()
    env["HF_HUB_OFFLINE"] = "1"
    assert next(tmp_path.rglob("m-Q4_0.gguf")).read_bytes() == gguf.read_bytes()
    assert "llama" in wine.run(exe, "inspect", "owner/model:q4_0", env=env)
    wine.run(exe, "rm", "owner/model:q4_0", env=env)
    assert "owner/model" in wine.run(exe, "list", env=env)
    assert [path.name for path in tmp_path.rglob("*") if path.stat().st_size > 50_000_000] == ["m-Q8_0.gguf"]
    wine.run(exe, "rm", "owner/model", env=env)
    assert not list(tmp_path.rglob("models--owner--model"))


def test_the_command_serves_under_wine(wine, exe, gguf):
    with wine.start(exe, "serve", on_windows(gguf), *SERVING, stderr=subprocess.PIPE, text=True) as server:
        try:
            ask_server(server)
            server.send_signal(signal.SIGINT)  # which Wine makes a Ctrl-C
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_the_server_embeds_under_wine(wine, exe, tmp_path):
    """OpenAI's client asks for base64."""
    encoder, ids = encoders.make("bert"), encoders.random_texts([9])[0]
    with wine.start(
        exe, "serve", on_windows(encoder.save(tmp_path)), "--port", 0, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            answer = endpoint_of(server).openai().embeddings.create(model="any", input=encoders.spelled(ids))
        finally:
            server.kill()
    assert_matches([answer.data[0].embedding], [encoder.expected(ids)])


def test_the_wheel_for_windows_runs_under_wine(wine, gguf, answer, tmp_path):
    """In the oldest Python that it takes. numpy 2 calls functions that Wine 8 lacks."""
    (wheel,) = Path(DIST).glob("*win_amd64.whl")
    target = ["--target", tmp_path, "--platform", "win_amd64", "--python-version", "3.10", "--only-binary", ":all:"]
    output_of(sys.executable, "-m", "pip", "install", "--no-deps", *target, wheel, "numpy==1.24.4")
    script = """import sys, nibble; assert nibble.sort([3, 1, 2]).tolist() == [1, 2, 3]
print(nibble.Model(sys.argv[1]).chat(sys.argv[2], max_tokens=64, temperature=0))"""
    env = {"PYTHONPATH": on_windows(tmp_path), "PYTHONUTF8": "1"}
    assert wine.run(os.environ["NIBBLE_WINDOWS_PYTHON"], "-c", script, on_windows(gguf), QUESTION, env=env) == answer


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_pip_installs_it_in_a_new_environment(origin, real_model_name, answer, tmp_path):
    """From git, it builds the last commit in a clone of its own, for which it fetches a toolchain."""
    (wanted,) = Path(DIST).glob("*manylinux*.whl") if origin == "wheel" else [f"git+{ROOT.as_uri()}"]
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    env = NO_TOOLCHAIN | PLAIN | {"NIBBLE_SOURCES": "", "PATH": f"{Path(conda or '/bin/sh').parent}:/usr/bin:/bin"}
    output_of(sys.executable, "-m", "venv", tmp_path)
    output_of(tmp_path / "bin/pip", "install", wanted, env=env)
    script = "import sys, nibble; print(nibble.Model(sys.argv[1]).chat(sys.argv[2], max_tokens=64, temperature=0))"
    assert output_of(tmp_path / "bin/python", "-I", "-c", script, real_model_name, QUESTION, env=env) == answer


def test_the_python_page_runs(release, real_model, tmp_path):
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))
    code = re.sub(r'"HuggingFaceTB/\S+"', repr(str(real_model)), code)
    assert output_of(sys.executable, "-c", code, env=PLAIN | {"PYTHONPATH": str(release.unpacked("wheel"))})
