"""Runs this folder's C programs."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

OK, BAD_ARGUMENT, BAD_FILE, UNSUPPORTED, IO_ERROR = 0, 1, 2, 3, 5


@dataclass
class Tensor:
    layout: str
    shape: tuple
    data: bytes

    def floats(self):
        assert self.layout == "F32"
        return np.frombuffer(self.data, "<f4").reshape(self.shape)


def run(build, program, *args, **options):
    done = subprocess.run([build / "tests" / program, *args], capture_output=True, timeout=120, **options)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return [line.decode(errors="replace") for line in done.stdout.splitlines()]


def dump(build, path, layout="F32"):
    """The settings, and the tensors by GGUF name."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "tensors"
        settings, *records = map(json.loads, run(build, "dump_checkpoint", path, layout, out))
        data = out.read_bytes()
    tensors, start = {}, 0
    for record in records:
        name = (f"blk.{record['layer']}." if record["layer"] >= 0 else "") + f"{record['role']}.{record['kind']}"
        tensors[name] = Tensor(record["layout"], (record["rows"], record["cols"]), data[start : record["end"]])
        start = record["end"]
    return settings, tensors


def settings_of(build, path):
    return json.loads(run(build, "dump_checkpoint", "--settings", path)[0])


def try_open(build, *paths, **options):
    """A (status, message) for each."""
    results = [line.split(" ", 1) for line in run(build, "dump_checkpoint", "--try", *paths, **options)]
    assert len(results) == len(paths)
    return [(int(status), message) for status, message in results]


def assert_refused(build, path, status, words):
    [(got, message)] = try_open(build, path)
    assert words in message
    assert str(path) in message
    assert got == status, message
