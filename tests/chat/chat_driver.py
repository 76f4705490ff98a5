"""Calls nibble's constraints, prompts and replies through driver.c, with a small tokenizer."""

import json

from text.text_driver import Driver, Refused

SCHEMA, ANY_JSON, REGEX, CHOICES, GBNF = range(1, 6)
TOOLS_NONE, TOOLS_REQUIRED = 1, 2
THINKING_ON, THINKING_OFF = 1, 2
TEXT, REASONING, CALL = range(3)
CLOSERS = ['"', "}", "]", ",", ")", "'", "</parameter>", '<|"|>']


def as_text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


class ChatDriver(Driver):
    def call(self, **request):
        line = json.dumps(request, ensure_ascii=False).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, f"the driver died on {line[:2000]}"
        answer = json.loads(answer)
        if isinstance(answer, dict):
            raise Refused(answer["status"], answer["message"])
        return answer

    def use(self, tokenizer, folder):
        """`tokenizer` is the one in the folder, as the tokenizers library has it."""
        self.tokenizer = tokenizer
        self.open(folder)

    def ids(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def text(self, ids):
        return self.tokenizer.decode(ids, skip_special_tokens=False)

    def constrain(self, kind, source=None):
        self.call(kind=kind, source=as_text(source))

    def accepts(self, text):
        return self.call(accepts=self.ids(text))

    def walk(self, count, seed=0, most=400, favoured=CLOSERS):
        """The tokens of random replies that keep to the constraint. Those that run too long are left out."""
        favoured = [token for text in favoured if (token := self.tokenizer.token_to_id(text)) is not None]
        size = self.tokenizer.get_vocab_size()
        walks = self.call(walks=count, seed=seed, most=most, favoured=favoured, vocabulary=size)
        return [ids for ids in walks if ids is not None]

    def samples(self, count, **how):
        return [self.text(ids) for ids in self.walk(count, **how)]

    def prompt(self, messages, **options):
        """The prompt's text."""
        messages = json.loads(json.dumps(messages))
        for call in (call["function"] for message in messages for call in message.get("tool_calls", [])):
            call["arguments"] = as_text(call["arguments"])
        options = {key: as_text(value) if isinstance(value, list | dict) else value for key, value in options.items()}
        self.prompt_ids = self.call(messages=messages, **options)
        return self.text(self.prompt_ids)

    def reply(self, ids):
        """The reasoning, the text, and each call's name and arguments. `ids` may be a text."""
        self.pieces = self.call(reply=self.ids(ids) if isinstance(ids, str) else ids)
        reasoning, text = ("".join(p[2] for p in self.pieces if p[1] == kind) for kind in (REASONING, TEXT))
        return reasoning, text, [(p[4], json.loads(p[5])) for p in self.pieces if p[1] == CALL]
