"""`nibble chat`, through a pipe and through a terminal."""

import os
import re
import select
import subprocess
import termios

import pytest
from formats.tiny_models import write_gguf
from transformers import PreTrainedTokenizerFast

pytestmark = pytest.mark.of_host

GREEDY = ["--temp", 0, "--system", "Be brief."]
SPEED = r"(\d+) prompt tokens in .*; (\d+) new tokens.*; (\d+) kept; (\d+) of \d+ used"


class Terminal:
    def __init__(self, *command):
        self.fd, child = os.openpty()
        self.modes = termios.tcgetattr(child)
        termios.tcsetwinsize(child, (24, 200))
        env = os.environ | {"TERM": "vt100", "LC_ALL": "C", "EDITRC": os.devnull}
        command = ["setsid", "--ctty", *map(str, command)]
        self.process = subprocess.Popen(command, stdin=child, stdout=child, stderr=child, env=env)
        os.close(child)
        self.unread = b""

    def until(self, pattern):
        """All that is shown up to the end of the pattern."""
        while not (found := re.search(pattern.encode(), self.unread)):
            assert select.select([self.fd], [], [], 120)[0], self.unread
            self.unread += os.read(self.fd, 65536)
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        assert b"Validation" not in shown
        return shown.decode()

    def press(self, keys):
        os.write(self.fd, keys.encode())

    def type(self, keys):
        """Waits until the editor has the terminal, which it takes just before or after it shows its prompt."""
        self.until("> ")
        while termios.tcgetattr(self.fd)[3] & termios.ICANON:
            assert self.process.poll() is None
        self.press(keys)

    def turn(self, keys):
        """The counts of the prompt's tokens, the new ones, those kept and those used."""
        self.type(keys)
        return [int(n) for n in re.search(SPEED, self.until(SPEED)).groups()]

    def leave(self, keys):
        self.type(keys)
        assert self.process.wait(120) == 0
        assert termios.tcgetattr(self.fd) == self.modes


@pytest.fixture
def terminal(nibble, model):
    opened = []

    def start(*flags):
        opened.append(Terminal(nibble.path, "chat", model, *GREEDY, *flags))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.fd)


@pytest.fixture(scope="module")
def prompt_of(real_model):
    tokenizer = PreTrainedTokenizerFast.from_pretrained(real_model)

    def encode(*contents):
        roles = ["system", "user", "assistant", "user"]
        messages = [{"role": r, "content": c} for r, c in zip(roles, ["Be brief.", *contents], strict=False)]
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)

    encode.decode = tokenizer.decode
    return encode


def test_a_piped_conversation_keeps_its_cache(nibble, model, logits, prompt_of):
    lines = "\ufeffHi\r\n\r\nAnd then?\r\n/clear\r\nHi".encode()
    done = nibble("chat", model, *GREEDY, "-n", 1, stdin=lines)
    first, second, again = done.stdout.decode().splitlines()
    opening, whole = prompt_of("Hi"), prompt_of("Hi", first, "And then?")
    turns = [(int(fed), int(kept)) for fed, _, kept, _ in re.findall(SPEED, done.stderr)]
    assert [fed + kept for fed, kept in turns] == [len(opening), len(whole), len(opening)]
    assert turns[0][1] == 0 and turns[1][1] >= len(opening) and turns[2][0] == 0
    assert again == first
    uncached = logits(model, whole)[-1]
    assert second in [prompt_of.decode([i]) for i in (uncached > uncached.max() - 0.1).nonzero()[0]]


def test_a_script_ends_at_a_message_that_is_refused(fails, nibble, model):
    done = nibble("chat", model, *GREEDY, "--ctx", 24, stdin=b"Hi\nMore\n", status=1)
    assert "context of 24 tokens is full" in done.stderr and "no room for a reply in a context of 24" in done.stderr
    fails("UTF-8", "chat", model, stdin=b"caf\xe9\n")
    fails("UTF-16", "chat", model, stdin="Hi\n".encode("utf-16"))


def test_a_missing_template_shows_at_once(fails, shape, real_model, tmp_path):
    def edit(writer):
        del writer.kv_data[0]["tokenizer.chat_template"]

    fails("no chat template", "chat", write_gguf(tmp_path / "m.gguf", shape, "Q4_0", real_model, edit))


def test_editing_history_and_a_full_context(terminal, prompt_of):
    chat = terminal("-n", 1)
    typed = len(prompt_of("Hi café"))
    assert chat.turn("i caféé\x7f\x01H\n")[0] == typed  # backspace, and Ctrl-A
    chat.type("/clear\n")
    assert chat.turn("\x1b[A\x1b[A\n")[::2] == [0, typed]  # up twice: the same tokens again
    chat.type("a " * 128 + "\n")
    chat.until(r"the context is full: .* \d+ tokens.* of 128")
    assert chat.turn("Less\n")[2] >= typed
    chat.leave("\x04")


def test_ctrl_c_stops_the_reply_and_not_the_program(terminal):
    chat = terminal("--ctx", 8192)
    chat.type("/exit\x03")  # dropped
    chat.type("Hi\n")
    chat.until(r"\n[^\n]{8}|\n.*\n")
    chat.press("\x03")
    chat.until("The reply was stopped")
    chat.leave("/exit\n")
