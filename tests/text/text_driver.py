"""Calls nibble's tokenizer through driver.c."""

import json
import subprocess
import tempfile
import threading

ADD_SPECIAL, PARSE_SPECIAL, NO_REPLY = 1, 2, 1
BAD_ARGUMENT, BAD_FILE, UNSUPPORTED, IO_ERROR = 1, 2, 3, 5


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def to_hex(text):
    return (text.encode() if isinstance(text, str) else text).hex()


class Driver:
    def __init__(self, program, **options):
        self.program, self.options = program, options

    def __enter__(self):
        self.log = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            [self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, **self.options
        )
        self.watchdog = threading.Timer(300, self.process.kill)  # turns a hang into a failure
        self.watchdog.start()
        return self

    def __exit__(self, *exception):
        self.process.communicate()
        self.watchdog.cancel()
        with self.log:
            self.log.seek(0)
            assert (self.process.returncode, self.log.read().decode()) == (0, "")

    def call(self, **request):
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, f"the driver died on {str(request)[:2000]}"
        answer = json.loads(line)
        if isinstance(answer, dict):
            message = bytes.fromhex(answer["message"]).decode(errors="replace")
            assert message and "\n" not in message
            raise Refused(answer["status"], message)
        return answer

    def open(self, path):
        """Returns the end tokens."""
        return self.call(open=str(path))

    def encode(self, text, flags=0):
        return self.call(encode=to_hex(text), flags=flags)

    def encode_input(self, text, second=None, most=0, flags=PARSE_SPECIAL):
        """The ids, their token types, and the uncut count."""
        second = None if second is None else to_hex(second)
        ids, (second_start, uncut) = self.call(input=to_hex(text), second=second, most=most, flags=flags)
        return ids, [int(i >= second_start) for i in range(len(ids))], uncut

    def stream(self, ids):
        """What each id gives; None flushes. Checks that every chunk is UTF-8 and ends in NUL."""
        chunks = [bytes.fromhex(chunk).decode() for chunk in self.call(decode=ids)]
        assert all(chunk.endswith("\0") for chunk in chunks)
        return [chunk[:-1] for chunk in chunks]

    def decode(self, ids):
        return "".join(self.stream([*ids, None]))

    def chat(self, messages, flags=0, **more):
        return self.call(messages=[[to_hex(m["role"]), to_hex(m["content"])] for m in messages], flags=flags, **more)

    def render(self, template, messages, flags=0):
        """The text, and the part of it that is marked as coming from messages."""
        text, marks = map(bytes.fromhex, self.chat(messages, flags, template=to_hex(template)))
        return text.decode(), bytes(byte for byte, mark in zip(text, marks, strict=True) if mark).decode()
