"""Where a prompt comes from, where a reply stops, and what of it a terminal gets."""

import json
import os
import re
import subprocess

import pytest
from formats.scripted import script
from formats.tiny_models import Tiny, write_folder
from tokenizers import Tokenizer

pytestmark = pytest.mark.of_host

NOTICE = "Standard input was not read"
PIECES = ["Hi", "\x1b", "[", "\r", "\t", " there", "<|im_start|>", "us", "er", "!", "<|im_end|>"]
SAID = "Hi\x1b[\r\t thereuser!"

# The template refuses every message, by quoting it.
QUOTING = "{{ raise_exception('<' + messages[-1].content + '>') }}"


@pytest.fixture(scope="module")
def scripted(tmp_path_factory, shape, real_model):
    """A model that says PIECES."""
    tiny = Tiny(**vars(shape) | {"tied": False})
    folder = write_folder(tmp_path_factory.mktemp("scripted"), tiny, "F32", tokenizer=real_model)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return script(folder, [only for piece in PIECES for [only] in [tokenizer.encode(piece).ids]])


@pytest.fixture(scope="module")
def quoting(tmp_path_factory, shape, real_model):
    folder = write_folder(tmp_path_factory.mktemp("quoting"), shape, tokenizer=real_model)
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"chat_template": QUOTING}))
    return folder


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes").write_bytes("\ufeffone\r\ntwo\r\n".encode())
    return tmp_path / "notes"


@pytest.mark.parametrize(
    "args, message",
    [
        ([], "piped"),
        (["Sum"], "Sum"),
        (["-f", "-", "Sum"], "piped\n\nSum"),
        (["-f", "{}"], "one\ntwo"),
        (["Sum", "-f", "{}", "-f", "/dev/null", "-f", "-"], "one\ntwo\n\npiped\n\nSum"),
    ],
)
def test_the_parts_of_a_prompt(fails, quoting, notes, args, message):
    shown = message.replace("\n", r"\x0A")
    fails(f"<{shown}>", "run", quoting, *(arg.format(notes) for arg in args), stdin=b"piped\n")


def test_raw_parts_are_joined_as_they_stand(nibble, model, notes):
    flags = ["--raw", "--temp", 0, "-n", 4]
    joined, whole = nibble("run", model, "-f", notes, "three", *flags), nibble("run", model, "one\ntwo\nthree", *flags)
    assert joined.stdout == whole.stdout and "5 prompt tokens" in joined.stderr


def test_a_bad_file_is_named(fails, model, notes):
    fails("notes.txt: No such file", "run", model, "-f", notes.with_suffix(".txt"))
    fails("Is a directory", "run", model, "-f", notes.parent)
    fails("not empty", "run", model, "-f", "", status=2)
    for words, content in {"is UTF-16": "a".encode("utf-16"), "is not valid UTF-8 at byte 3": b"caf\xe9"}.items():
        notes.write_bytes(content)
        fails(f"notes {words}", "run", model, "-f", notes)


def test_unread_input_gets_a_notice_and_stays(nibble, model, notes):
    def notice(stdin, *args):
        command = [nibble.path, *(args or ["run", model, "Hi", "-n", "0"])]
        done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=120, check=True)
        return "".join(line for line in done.stderr.splitlines() if NOTICE in line)

    reader, writer = os.pipe()
    assert "-f FILE" in notice(reader)  # The writer is slow.
    os.write(writer, b"next line")
    os.close(writer)
    assert notice(reader) and notice(reader, "perplexity", model, notes, "--step")
    assert os.read(reader, 99) == b"next line"
    assert not notice(reader) and not notice(subprocess.DEVNULL)
    os.close(reader)
    with open(notes, "rb", buffering=0) as file:
        assert notice(file) and file.tell() == 0
        assert not notice(file, "run", model, "Hi", "-n", "0", "-f", "-")


@pytest.mark.parametrize(
    "stops, text, tokens",
    [
        (["<|im_start|>"], "Hi\x1b[\r\t there", 7),
        (["never", "re<|im_start|>user"], "Hi\x1b[\r\t the", 9),
        (["her"], "Hi\x1b[\r\t t", 6),
        (["Once", "!?", "<|im"], SAID, 11),
    ],
)
def test_stop_strings(nibble, scripted, stops, text, tokens):
    done = nibble("run", scripted, "Once", "--raw", "--temp", 0, *(f"--stop={stop}" for stop in stops))
    assert done.stdout.decode() == text + "\n" and f" {tokens} new tokens" in done.stderr


def test_a_chat_goes_on_after_a_stop(nibble, fails, scripted):
    done = nibble("chat", scripted, "--temp", 0, "--stop", "\x1b", "--ctx", 64, stdin=b"a\nb\n")
    assert done.stdout == b"Hi\nHi\n" and re.findall(r"(\d+) new tokens", done.stderr) == ["2", "2"]
    fails("--stop: ", "chat", scripted, "--stop", "a" * 1025)
    fails("at most 64 times", "chat", scripted, *["--stop", "a"] * 65, status=2)


def test_a_terminal_gets_no_control_code_of_a_reply(nibble, scripted):
    screen, terminal = os.openpty()
    command = [nibble.path, "run", scripted, "Once", "--raw", "--temp", "0"]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=terminal, stderr=subprocess.DEVNULL, check=True)
    shown = b""
    while not shown.endswith(b"\n"):
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert shown == b"Hi\\x1B[\t thereuser!\r\n"
