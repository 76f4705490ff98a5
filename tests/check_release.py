"""What `./dev package --check` adds to the tests of installing: the files in NIBBLE_DIST on other systems, with a real
model. These take minutes and need root, so pytest collects this file only by name."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
from building import EXAMPLES, ROOT, output_of
from releasing import DIST, GLIBC, NO_TOOLCHAIN, Release, build_as_msvc, needed_libraries

QUESTION = "Où est Paris ? Answer in one sentence."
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


def test_the_command_serves_on_a_plain_debian(in_debian):
    command = [*in_debian, "serve", "model.gguf", "--port", "0", "--ctx", "128", "--parallel", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | PLAIN) as server:
        try:
            url = next(word for line in server.stderr for word in line.split() if word.startswith("http://"))
            body = {"messages": [{"role": "user", "content": QUESTION}], "temperature": 0, "max_tokens": 24}
            url = "/".join(url.rstrip(".,").split("/")[:3]) + "/v1/chat/completions"
            request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
            with urllib.request.urlopen(request, timeout=600) as response:
                assert "Paris" in json.load(response)["choices"][0]["message"]["content"]
        finally:
            server.terminate()


def test_the_command_downloads_over_https(release, real_model_name, tmp_path):
    env = NO_TOOLCHAIN | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = [release.unpacked("linux") / "bin/nibble", "tokenize", real_model_name]
    assert subprocess.run(command, input=b"Hi", env=os.environ | env, stdout=subprocess.PIPE, check=True).stdout.split()
    assert list(tmp_path.rglob("tokenizer.json"))


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """Wine 8 has no Vulkan without a display."""
    env = (
        os.environ
        | PLAIN
        | {"WINEPREFIX": str(tmp_path_factory.mktemp("wine")), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    )

    def run(*command, status=0):
        script = 'wine "$@"; status=$?; wineserver --wait; exit $status'
        done = subprocess.run(
            ["xvfb-run", "-a", "sh", "-c", script, "sh", *command], capture_output=True, env=env, timeout=900
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.decode().replace("\r\n", "\n")

    run("wineboot", "--init")
    return run


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def test_the_example_says_under_wine_what_it_says_on_linux(release, wine, gguf, answer, tmp_path):
    windows = shutil.copytree(release.unpacked("windows"), tmp_path / "jeux vidéo")
    assert wine(windows / "bin/generate.exe", on_windows(gguf), QUESTION) == answer


def test_the_static_engine_reads_a_folder_under_wine(release, wine, real_model, answer, tmp_path):
    windows, folder = release.unpacked("windows"), shutil.copytree(real_model, tmp_path / "modèle")
    flags = [f"-I{windows}/include", windows / "lib/libnibble.a"]
    output_of("x86_64-w64-mingw32-gcc", EXAMPLES / "generate.c", "-o", tmp_path / "generate.exe", *flags)
    assert wine(tmp_path / "generate.exe", on_windows(folder), QUESTION) == answer


def test_a_program_linked_as_msvc_does_runs_under_wine(release, wine, tmp_path):
    windows = release.unpacked("windows")
    program = build_as_msvc(windows, tmp_path)
    shutil.copy(windows / "bin/libnibble.dll", program.parent)
    wine(program, status=42)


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
