"""libFuzzer on each parser, with ASan and UBSan: a short seeded run, or NIBBLE_FUZZ_SECONDS for each."""

import functools
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from fuzz_seeds import SEEDS

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]

ROOT = Path(__file__).parent.parent.parent
# The runs in a short test, and the sources whose strings the fuzzer is given as words.
TARGETS = {
    "gguf": (4000, ["src/formats/gguf/*.c", "src/formats/families/*.c"]),
    "safetensors": (3000, ["src/formats/safetensors/*.c", "src/formats/families/*.c", "src/formats/schemes/*.c"]),
    "npy": (5000, ["apps/common/npy.c"]),
    "tokenizer": (2000, ["src/tokenizer/*.c", "src/text/regex_pcre2.c"]),
    "template": (5000, ["src/text/jinja/*.c"]),
    "constraint": (1500, ["src/text/schema/*.c", "src/text/grammar/pattern.c"]),
    "reply": (3000, ["src/chat/*.c"]),
    "state": (20000, ["src/chat/messages.c"]),
}


def run(*command, cwd=None, **variables):
    """Without the other tests' preloaded library and excused leaks."""
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD" and "SAN_OPTIONS" not in name}
    done = subprocess.run(list(map(str, command)), capture_output=True, cwd=cwd, env=env | variables)
    output = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0, f"in {cwd}:\n{output[-6000:]}"
    return output


def c_library_flags():
    """conda's gcc has its own C library and start-up files, and the system may have none."""
    gcc = Path(shutil.which(os.environ.get("CC", "cc")))
    sysroot = gcc.parent.parent / f"{os.uname().machine}-conda-linux-gnu/sysroot"
    return shlex.join([f"--sysroot={sysroot}", f"--gcc-toolchain={gcc.parent.parent}"] if sysroot.is_dir() else [])


def compile_targets(folder):
    clang = shutil.which(os.environ.get("NIBBLE_CLANG", "clang"))
    if not clang and "CI" not in os.environ:
        pytest.skip("needs clang with libFuzzer: put it on the PATH, or set NIBBLE_CLANG")
    assert clang
    options = [f"-DNIBBLE_{name}=ON" for name in ("TESTS", "FUZZ", "SANITIZE")]
    options += [f"-DCMAKE_C_FLAGS={c_library_flags()}", "-DCMAKE_C_FLAGS_RELEASE=-O1 -g1 -fsanitize=fuzzer-no-link"]
    run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", f"-DCMAKE_C_COMPILER={clang}", *options)
    run("cmake", "--build", folder, "--target", *(f"fuzz_{name}" for name in TARGETS))


def prepare(name, folder):
    """Writes the seeds and the dictionary."""
    for part in ("scratch", "seeds", "corpus"):
        (folder / part).mkdir(parents=True)
    for i, seed in enumerate(SEEDS[name](folder / "scratch")):
        (folder / "seeds" / str(i)).write_bytes(seed)
    sources = "".join(path.read_text() for pattern in TARGETS[name][1] for path in ROOT.glob(pattern))
    (folder / "words").write_text("\n".join(sorted(set(re.findall(r'"[\w.<|>-]{2,60}"', sources, re.ASCII)))))


def fuzz(program, folder, runs):
    seconds = os.environ.get("NIBBLE_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={runs}", "-seed=1"]
    # ASan watches the total of memory: libFuzzer's own measure starts from this process's peak.
    limits = ["-timeout=30", "-malloc_limit_mb=256", "-rss_limit_mb=0"]
    target = functools.partial(run, program, *limits, cwd=folder, ASAN_OPTIONS="hard_rss_limit_mb=2048")
    # A seed that is refused would leave the code behind its parser untried.
    target(*sorted((folder / "seeds").iterdir()), NIBBLE_FUZZ_ALL_GOOD="1")
    output = target("corpus", "seeds", "-dict=words", *length)
    start, end = (re.search(rf"#\d+\s+{stage}\s+cov: (\d+).*", output) for stage in ("INITED", "DONE"))
    print(program.name, end[0])
    assert int(end[1]) > int(start[1]), "the mutations reached no code that the seeds had not"


def test_parsers(build, tmp_path):
    """One test, so that parallel workers do not each make the build."""
    compile_targets(build / "fuzz")
    for name, (runs, _) in TARGETS.items():
        prepare(name, tmp_path / name)
        fuzz(build / "fuzz/tests" / f"fuzz_{name}", tmp_path / name, runs)
