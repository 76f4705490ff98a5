"""What the Python tests share: the built programs and the real model."""

import functools
import gc
import importlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from compare import BARE_WEBGPU
from published import download

gc.disable()  # until pytest_collection_finish

# A shell starts a background job with SIGINT ignored, which the tests of Ctrl-C and their programs would inherit.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILD = Path(os.environ.get("NIBBLE_BUILD", Path(__file__).parent.parent / "build-test")).resolve()

# The converter comes with a gguf package of its own, which is newer than any release.
if source := os.environ.get("NIBBLE_LLAMA_CPP_SOURCE"):
    released = importlib.import_module("gguf.quants")
    for name in [name for name in sys.modules if name.partition(".")[0] == "gguf"]:
        del sys.modules[name]
    sys.path[:] = [f"{source}/gguf-py", *sys.path, source]
    # The two break Q4_0's ties differently, as builds of ggml do with and without fused multiply-adds.
    importlib.import_module("gguf.quants").Q4_0.quantize_blocks = released.Q4_0.quantize_blocks

IS_SANITIZED = (BUILD / "nibble").exists() and bool(re.search(b"__[at]san_init", (BUILD / "nibble").read_bytes()))

# Every program of a plain build runs under the validation layer, where there is one. gpu/test_programs.py sees that
# there is. A sanitized build makes the same calls, and the layer would only slow it and bring races of its own.
os.environ |= {
    "VK_INSTANCE_LAYERS": "" if IS_SANITIZED else "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_CHECK_SHADERS": "0",  # see checked_shaders
    "VK_LAYER_MESSAGE_ID_FILTER": "VALIDATION-SETTINGS",  # only the notice that that is off
    "VK_LAYER_VALIDATE_SYNC": "1",
    "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    "NIBBLE_CACHE": "off",  # or the user's measured tuning would be what is tested
    "GALLIVM_PERF": "nopt",  # halves the time that lavapipe takes to compile, and quick_jit.c does so again
    "TORCHDYNAMO_DISABLE": "1",  # bitsandbytes would compile for over a minute
    "LD_PRELOAD": " ".join(str(BUILD / f"tests/lib{name}.so") for name in ("keep_loaded", "quick_jit")),
    # The default quarantine gives each of a driver's many allocations fresh pages, and faulting them in is slow.
    "ASAN_OPTIONS": "verify_asan_link_order=0:quarantine_size_mb=32",
    "TSAN_OPTIONS": f"suppressions='{Path(__file__).parent / 'outside_races.txt'}'",
    "LSAN_OPTIONS": f"suppressions='{Path(__file__).parent / 'outside_leaks.txt'}':print_suppressions=0",
}


BACKEND_FLAGS = {"vulkan": [], "webgpu": ["--backend", "webgpu"], "bare webgpu": ["--backend", "webgpu", *BARE_WEBGPU]}


@pytest.fixture(scope="session")
def has_webgpu(build):
    return (build / "tests/gpu_webgpu").exists()


@pytest.fixture(params=BACKEND_FLAGS)
def backend(request, monkeypatch, has_webgpu):
    """Runs a test on Vulkan, on WebGPU with all that the device has, and on WebGPU with its defaults alone."""
    monkeypatch.setenv("NIBBLE_TEST_BACKEND", request.param)
    if request.param != "vulkan":
        if not has_webgpu and "CI" not in os.environ:
            pytest.skip("needs a build with wgpu-native")
        monkeypatch.delenv("VK_INSTANCE_LAYERS")  # WebGPU has its own validation
    return request.param


@functools.cache
def found_a_real_gpu():
    """Without a build or a driver this is false, and the tests that need one say what is missing."""
    command = [BUILD / "nibble", "devices", "--device", "0"]
    done = command[0].exists() and subprocess.run(command, capture_output=True)
    return bool(done) and done.returncode == 0 and b"(software)" not in done.stdout


def is_too_slow_here(item):
    """A software driver takes seconds over each shader, so it runs only the WebGPU cases with the mark `webgpu`."""
    backend = item.callspec.params.get("backend", "vulkan") if hasattr(item, "callspec") else "vulkan"
    is_marked = any(backend in (mark.args or [backend]) for mark in item.iter_markers("webgpu"))
    return not (backend == "vulkan" or is_marked or "NIBBLE_TEST_THOROUGH" in os.environ or found_a_real_gpu())


def needs_release_build(item):
    """A test of the host's logic runs once, with the sanitizers, unless it also has something to measure without."""
    is_of_host = item.get_closest_marker("of_host") or item.path.parent.name == "serve"
    return not is_of_host or item.get_closest_marker("long") or "is_sanitized" in item.fixturenames


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_too_slow_here(item):
            item.add_marker(pytest.mark.skip(reason="needs a real GPU, where every WebGPU case runs"))
        if {"lavapipe", "real_gpu"} & set(item.fixturenames):
            item.add_marker("long")
        if "program" in item.fixturenames and needs_release_build(item):
            item.add_marker("runs_programs")


def pytest_collection_finish():
    """Importing torch and the clients makes millions of lasting objects, which the collector need never scan."""
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def is_sanitized():
    return IS_SANITIZED


@pytest.fixture
def optimized_shaders(monkeypatch):
    """Has lavapipe compile as it does for a user, which takes several times as long."""
    monkeypatch.delenv("GALLIVM_PERF")


@pytest.fixture
def checked_shaders(monkeypatch):
    """Validates each specialized shader against the device too, which takes longer than most tests do."""
    monkeypatch.delenv("VK_LAYER_CHECK_SHADERS")


@pytest.fixture(scope="session")
def program(build):
    """Runs a built program, and checks its exit status and that the sanitizers and validation had nothing to say."""

    def run(name, *args, stdin=b"", status=0, env=None):
        command = [build / name, *map(str, args)]
        done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | (env or {}), timeout=900)
        done.stderr = done.stderr.decode()
        assert done.returncode == status, done.stdout[-2000:].decode(errors="replace") + done.stderr
        for complaint in ("Sanitizer", "runtime error", "Validation"):
            assert complaint not in done.stderr, done.stderr
            assert complaint.encode() not in done.stdout, done.stdout
        return done

    return run


@pytest.fixture(scope="session")
def nibble(build, program):
    def run(*args, **how):
        flags = (
            []
            if {"quantize", "tokenize"} & set(args[:1])
            else BACKEND_FLAGS[os.getenv("NIBBLE_TEST_BACKEND", "vulkan")]
        )
        return program("nibble", *args[:1], *flags, *args[1:], **how)

    run.path = build / "nibble"
    return run


@pytest.fixture(scope="session")
def real_model_name():
    return REAL_MODEL


@pytest.fixture(scope="session")
def real_model():
    """The real model's folder, fetched by the hub's own client unless NIBBLE_REAL_MODEL names a copy."""
    if "NIBBLE_REAL_MODEL" in os.environ:
        return Path(os.environ["NIBBLE_REAL_MODEL"])
    return download(REAL_MODEL)


@pytest.fixture(scope="session")
def shape():
    """The commands' tests share one, since lavapipe takes seconds to compile for each."""
    from formats.tiny_models import Tiny

    return Tiny(layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocabulary=49152, context=128, tied=True)


@pytest.fixture(scope="session")
def model(tmp_path_factory, shape, real_model):
    """A GGUF file of that shape, with the real model's tokenizer."""
    from formats.tiny_models import write_gguf

    return write_gguf(tmp_path_factory.mktemp("command") / "tiny.gguf", shape, "Q4_0", tokenizer=real_model)


@pytest.fixture(scope="session")
def tool_caller(tmp_path_factory):
    from chat.tool_caller import write

    return write(tmp_path_factory.mktemp("calling") / "caller")


@pytest.fixture
def fails(nibble):
    """One sentence, with the given words in it, and nothing on stdout."""

    def run(words, *args, status=1, **how):
        done = nibble(*args, status=status, **how)
        lines = [
            line for line in done.stderr.splitlines() if not re.match(r".*Running on the CPU|[\w ']+\.\.\. ", line)
        ]
        assert len(lines) == 1 and lines[0].startswith("nibble: ") and words in lines[0], done.stderr
        assert done.stdout == b""

    return run


@pytest.fixture(scope="session")
def logits(nibble, tmp_path_factory):
    """`nibble logits`, as an array."""
    import numpy as np

    def run(model, ids, *flags, env=None):
        out = tmp_path_factory.getbasetemp() / "logits.npy"
        nibble("logits", model, "--ids", ",".join(map(str, ids)), "-o", out, *flags, env=env)
        return np.load(out)

    return run


@pytest.fixture(scope="session")
def llama_cpp(tmp_path_factory):
    """llama-quantize, llama.cpp's ids for a text, and its logits for tokens fed one at a time."""
    import numpy as np

    if not {"CI", "NIBBLE_LLAMA_CPP"} & os.environ.keys():
        pytest.skip("needs llama.cpp: set NIBBLE_LLAMA_CPP to where it is installed")
    prefix, out = Path(os.environ["NIBBLE_LLAMA_CPP"]), tmp_path_factory.getbasetemp() / "theirs.npy"

    def run(*command):
        env = {key: value for key, value in os.environ.items() if key not in ("VK_INSTANCE_LAYERS", "LD_PRELOAD")}
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", env=env)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def tokenize(model, text):
        (file := out.with_suffix(".txt")).write_bytes(text.encode())
        ids = run(prefix / "bin/llama-tokenize", "-m", model, "-f", file, "--ids", "--no-bos", "--no-escape")
        return list(map(int, re.findall(r"\d+", ids)))

    def logits(model, ids):
        run(
            sys.executable,
            Path(__file__).parent.parent / "bench/llama_logits.py",
            prefix,
            model,
            out,
            ",".join(map(str, ids)),
        )
        return np.load(out)

    return SimpleNamespace(
        quantize=functools.partial(run, prefix / "bin/llama-quantize"), tokenize=tokenize, logits=logits
    )


@pytest.fixture(scope="session")
def has_gpu():
    return found_a_real_gpu()


@pytest.fixture(scope="session")
def real_gpu(has_gpu):
    if not has_gpu:
        pytest.skip("needs a real GPU")


@pytest.fixture(scope="session")
def lavapipe(nibble):
    """The environment in which lavapipe is the only driver, with subgroups of so many lanes."""

    def with_lanes(lanes):
        env = {"VK_LOADER_DRIVERS_SELECT": "*lvp*", "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes)}
        found = subprocess.run([nibble.path, "devices", "--device", "0"], env=os.environ | env, capture_output=True)
        devices = found.stdout.decode()
        if "CI" not in os.environ and "llvmpipe" not in devices:
            pytest.skip("needs lavapipe, and a loader that can select it")
        assert "llvmpipe" in devices and f"subgroups of {lanes}\n" in devices
        return env

    return with_lanes
