"""`nibble chat`, through a pipe and through a terminal."""

import os
import re
import select
import subprocess
import termios

import pytest
from chat.tool_caller import REASONING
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

    def type(self, keys, prompt="> "):
        """Waits until the editor has the terminal, which it takes just before or after it shows its prompt."""
        self.until(prompt)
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

    def start(*flags, model=model):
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

    def encode(*contents, system="Be brief."):
        roles = ["system", "user", "assistant", "user"]
        messages = [{"role": r, "content": c} for r, c in zip(roles, [system, *contents], strict=False)]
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


def test_commands_and_quoted_messages_in_a_pipe(nibble, model, prompt_of):
    script = [
        *("/help", "/sytem Be long.", " /nö", '/sytem """a', 'b"""'),
        *('"""', "One", "", "/clear", '"""'),
        *('/SYSTEM """Be', 'very long."""', "/system", "/usr/bin is what?"),
        *("/system off", "/clear ", '"""/word"""', "/bye", "Unheard"),
    ]
    done = nibble("chat", model, *GREEDY, "-n", 1, stdin="\n".join(script).encode())
    first, *_ = done.stdout.decode().splitlines()
    own = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    assert [int(fed) + int(kept) for fed, _, kept, _ in re.findall(SPEED, done.stderr)] == [
        len(prompt_of("One\n\n/clear")),
        len(prompt_of("One\n\n/clear", first, "/usr/bin is what?", system="Be\nvery long.")),
        len(prompt_of("/word", system=own)),
    ]
    assert re.findall(r"no command (\S+):", done.stderr) == ["/sytem", "/nö", "/sytem"]
    assert "  /think [on|off]" in done.stderr and "The system message is: Be" in done.stderr


@pytest.mark.parametrize("words, script", [("ends inside", b'"""Hi\n'), ("on or off", b"/think hard\nHi\n")])
def test_a_script_ends_at_a_mistake(fails, tool_caller, words, script):
    fails(words, "chat", tool_caller, stdin=script)


def test_a_paste_is_one_message(terminal, prompt_of):
    chat = terminal("-n", 1)

    def prompt_tokens(keys):
        fed, _, kept, _ = chat.turn(keys)
        chat.type("/clear\r")
        return fed + kept

    text = "/* é */\n\tx = 1\n\n/exit"
    assert "\x1b[?2004h" in chat.until(r"2004h")
    for end in ("\r", "\n", "\r\n"):
        marked = "\x1b[200~" + text.replace("\n", end) + "\x1b[201~"
        assert prompt_tokens(f"{marked} now\r") == len(prompt_of(f"{text} now"))
    assert prompt_tokens(text.replace("\n", "\r") + "\r") == len(prompt_of(text))
    chat.type('"""Dropped\r')
    chat.type("\x03", prompt=r"\. ")
    chat.type('"""One\r')
    chat.type('two"""\r', prompt=r"\. ")
    assert sum(map(int, re.search(SPEED, chat.until(SPEED)).groups()[::2])) == len(prompt_of("One\ntwo"))
    chat.leave("/quit\r")


def test_reasoning_is_shown_apart(nibble, terminal, tool_caller):
    done = nibble("chat", tool_caller, "--temp", 0, stdin=b"Hi\n/think off\n/think\n")
    assert done.stdout.startswith(b"Let me see.") and REASONING in done.stderr
    assert done.stderr.count("Reasoning is off.") == 2
    chat = terminal(model=tool_caller)
    chat.press("Hi\r/think off\r/exit\r")  # typed ahead, while the model loads
    shown = chat.until("Let me")
    assert "".join(re.findall(r"\x1b\[2m(.*?)\x1b\[0m", shown)) == REASONING and "<think>" not in shown
    chat.until("Reasoning is off")
    assert chat.process.wait(120) == 0


def test_a_saved_chat_goes_on_in_another_process(nibble, model, tmp_path):
    def chat(lines, status=0):
        return nibble("chat", model, *GREEDY, "-n", 4, stdin="".join(f"{x}\n" for x in lines).encode(), status=status)

    saved = tmp_path / "a chat"
    whole, later = chat(["Hello é", f"/save {saved}", "And then?"]), chat(["Other", f"/load {saved}", "And then?"])
    assert "Saved 3 messages" in whole.stderr and "Loaded 3 messages" in later.stderr
    assert whole.stdout.splitlines()[-1] == later.stdout.splitlines()[-1]
    assert re.findall(SPEED, whole.stderr)[1] == re.findall(SPEED, later.stderr)[1]
    chat(["A secret", "/clear", f"/save {tmp_path}/a", "Another secret", "/clear", f"/save {tmp_path}/b"])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    saved.write_bytes(saved.read_bytes()[:-1])
    assert "cut short" in chat([f"/load {saved}"], 1).stderr
    assert "a file of the model itself" in chat([f"/save {model}"], 1).stderr
