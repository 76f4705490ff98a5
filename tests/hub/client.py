"""A made-up model, and the program that fetches it."""

import random
import subprocess
from pathlib import Path

from hub.mock_hub import REPO

WEIGHTS, CONTENT, TOKEN = "model.safetensors", random.Random(0).randbytes(1_200_000), "hf_made_up_for_the_tests"
SETTINGS = {name: name.encode() for name in ("config.json", "tokenizer_config.json", "tokenizer.json")}
MODEL = SETTINGS | {WEIGHTS: CONTENT}


class Client:
    """The program, in an environment that names nothing but the test's own folders and servers."""

    def __init__(self, build, folder, endpoint):
        self.program, self.folder = build / "tests" / "resolve_model", folder
        self.cache = folder / "hf" / "hub"
        self.cached = self.cache / "models--owner--model"
        self.env = {"HF_HOME": str(folder / "hf"), "HF_ENDPOINT": endpoint}

    def start(self, *args, env=None, **options):
        env = {name: str(value) for name, value in (self.env | (env or {})).items() if value is not None}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([self.program, *(args or [REPO])], cwd=self.folder, env=env, **options)

    def finish(self, process, status):
        out, self.log = process.communicate(timeout=600)
        assert process.returncode == status, self.log
        for complaint in ("Sanitizer", "runtime error", TOKEN, "\x1b"):
            assert complaint not in out + self.log
        return Path(out.strip())

    def resolve(self, *args, **options):
        return self.finish(self.start(*args, **options), 0)

    def fail(self, words, *args, **options):
        self.finish(self.start(*args, **options), 1)
        assert words in self.log.splitlines()[-1]

    def partial_sizes(self):
        return [file.stat().st_size for file in self.cache.rglob("*.incomplete")]


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def status(code, **headers):
    return lambda request: request.reply(code, b"no", headers)


def cut_after(size):
    return lambda request: request.send_file(size)
