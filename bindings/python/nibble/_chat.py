"""Messages, options and replies, and how they pass to and from C."""

import inspect
import json
import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_size_t, string_at
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypedDict

from nibble import _abi as abi
from nibble._c import encode

# The command's, for what neither the caller nor the model's files set.
USUAL_SAMPLING = {"temperature": 0.7, "top_k": 40, "top_p": 0.95, "min_p": 0, "repeat_penalty": 1}


class ChatOptions(TypedDict, total=False):
    """The keywords of Model.chat and Model.stream. None is the same as leaving one out."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    schema: Mapping[str, Any] | type | None
    regex: str | None
    choices: Sequence[str] | None
    grammar: str | None
    tools: Sequence[Mapping[str, Any] | Callable[..., Any]] | None
    tool_choice: str | None
    think: bool | None
    variables: Mapping[str, Any] | None
    prediction: str | None


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]

    def result(self, content: Any) -> dict[str, Any]:
        """The message that answers this call. What is not a string is written as JSON."""
        text = content if isinstance(content, str) else to_json(content)
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": text}


class Piece(str):
    """A part of a reply's text. It is empty if the piece is reasoning or a call."""

    reasoning: str = ""
    tool_call: ToolCall | None = None


@dataclass(frozen=True)
class Reply:
    """`str()` of it is its text. It can be added to a list of messages as it is."""

    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: Literal["stop", "tool_calls", "length"]
    prompt_tokens: int
    kept_tokens: int  # of the prompt, that the last reply had left in the cache
    reply_tokens: int
    _schema: Any = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def parsed(self) -> Any:
        """The text as JSON, or as an instance of the class that was given for a schema."""
        if self.finish_reason != "stop":
            raise ValueError(f"the reply has no whole value: it ended with {self.finish_reason!r}")
        if self._schema is None or isinstance(self._schema, Mapping):
            return json.loads(self.text)
        return adapter(self._schema).validate_json(self.text)

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's message, in OpenAI's form."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": to_json(call.arguments)}}
            for call in self.tool_calls
        ]
        extras = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {name: value for name, value in extras.items() if value}


Message: TypeAlias = Mapping[str, Any] | Reply


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def adapter(described: Any) -> Any:
    import pydantic  # only those who pass a class or a function need it

    return pydantic.TypeAdapter(described)


def array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, Mapping) and "text" in part for part in content):
        return "\n".join(part["text"] for part in content)
    raise TypeError("a message's content needs to be a string, or a list of parts that have a 'text'")


def c_call(call: Mapping[str, Any]) -> Any:
    function = call.get("function", call)
    arguments = function.get("arguments", {})
    return abi.nib_tool_call(
        id=encode(call.get("id"), "a call's id"),
        name=encode(function.get("name"), "a call's name"),
        arguments=encode(arguments if isinstance(arguments, str) else to_json(arguments), "a call's arguments"),
    )


def c_message(message: Message) -> Any:
    message = message.message if isinstance(message, Reply) else message
    if not isinstance(message, Mapping) or "role" not in message or not message.keys() & {"content", "tool_calls"}:
        raise TypeError(f"a message needs to be a Reply, or a dict with a 'role' and a 'content': {message!r:.100}")
    role, content = message["role"], text_of(message.get("content")).encode()
    calls = [c_call(call) for call in message.get("tool_calls") or ()]
    return abi.nib_message(
        role=encode("system" if role == "developer" else role, "a role"),
        content=content,
        content_length=len(content),
        reasoning=encode(message.get("reasoning_content", message.get("reasoning")), "reasoning"),
        calls=array(abi.nib_tool_call, calls),
        call_count=len(calls),
        call_id=encode(message.get("tool_call_id"), "tool_call_id"),
        name=encode(message.get("name") if role == "tool" else None, "a tool's name"),
    )


def describe_tool(tool: Mapping[str, Any] | Callable[..., Any]) -> Mapping[str, Any]:
    if not isinstance(tool, Mapping):
        description = inspect.cleandoc(tool.__doc__ or "")
        tool = {"name": tool.__name__, "description": description, "parameters": adapter(tool).json_schema()}
    return tool if "function" in tool else {"type": "function", "function": tool}


def constraint_of(given: Mapping[str, Any]) -> tuple[int, str | None]:
    names = [name for name in ("schema", "regex", "choices", "grammar") if name in given]
    if len(names) > 1:
        raise ValueError(f"a reply takes one constraint, and was given {' and '.join(names)}")
    if "schema" in given:
        schema = given["schema"]
        return abi.Constraint.SCHEMA, to_json(schema if isinstance(schema, Mapping) else adapter(schema).json_schema())
    if "choices" in given:
        return abi.Constraint.CHOICES, to_json(given["choices"])
    if "regex" in given:
        return abi.Constraint.REGEX, given["regex"]
    return (abi.Constraint.GBNF, given["grammar"]) if "grammar" in given else (abi.Constraint.NONE, None)


def given_options(options: ChatOptions) -> dict[str, Any]:
    if unknown := options.keys() - ChatOptions.__annotations__.keys():
        raise TypeError(f"{min(unknown)!r} is no option of a chat; those are: {', '.join(ChatOptions.__annotations__)}")
    return {name: value for name, value in options.items() if value is not None}


def c_chat_options(given: Mapping[str, Any]) -> Any:
    stop = given.get("stop", ())
    stops = [text.encode() for text in ([stop] if isinstance(stop, str) else stop)]
    tools = [describe_tool(tool) for tool in given.get("tools", ())]
    choices = {"auto": abi.Tools.AUTO, "none": abi.Tools.NONE, "required": abi.Tools.REQUIRED}
    choice = given.get("tool_choice", "auto")
    name = encode(choice, "tool_choice")
    constraint, source = constraint_of(given)
    return abi.nib_chat_options(
        tools=to_json(tools).encode() if tools else None,
        tool_choice=choices.get(choice, abi.Tools.REQUIRED),
        tool_name=None if choice in choices else name,
        variables=to_json(given["variables"]).encode() if "variables" in given else None,
        thinking={None: abi.Thinking.USUAL, True: abi.Thinking.ON, False: abi.Thinking.OFF}[given.get("think")],
        constraint=constraint,
        constraint_source=encode(source, "a constraint"),
        stop_count=len(stops),
        stops=array(c_char_p, stops),
        stop_lengths=array(c_size_t, [len(text) for text in stops]),
    )


def c_generate_params(given: Mapping[str, Any], recommendation: Any) -> Any:
    if given.get("max_tokens", 1) < 1:
        raise ValueError(f"max_tokens is {given['max_tokens']}, needs to be at least 1, or None for no limit")
    values: dict[str, Any] = {name: getattr(recommendation, name) for name in USUAL_SAMPLING}
    values = {name: USUAL_SAMPLING[name] if value < 0 else value for name, value in values.items()}
    values |= {"top_k": int(values["top_k"]), "seed": secrets.randbits(64)}
    values |= {
        name: given[name] for name, _ in abi.nib_generate_params._fields_ if name in given and name != "prediction"
    }
    if values["top_p"] == 0:  # keeps only the best token, where the library's 0 would keep all
        values["temperature"] = 0
    suppressed = recommendation.suppressed[: recommendation.suppressed_count]
    biases = [abi.nib_logit_bias(token=token, value=-math.inf) for token in suppressed]
    return abi.nib_generate_params(**values, biases=array(abi.nib_logit_bias, biases), bias_count=len(biases))


def read_piece(theirs: Any) -> Piece:
    text = string_at(theirs.text, theirs.length).decode()
    piece = Piece(text if theirs.kind == abi.Piece.TEXT else "")
    if theirs.kind == abi.Piece.REASONING:
        piece.reasoning = text
    elif theirs.kind == abi.Piece.CALL:
        call = theirs.call.contents
        piece.tool_call = ToolCall(call.id.decode(), call.name.decode(), json.loads(call.arguments))
    return piece


def join_pieces(pieces: Sequence[Piece], outcome: int, turn: Any, schema: Any) -> Reply:
    calls = [piece.tool_call for piece in pieces if piece.tool_call]
    return Reply(
        text="".join(pieces),
        reasoning="".join(piece.reasoning for piece in pieces),
        tool_calls=calls,
        finish_reason="length" if outcome != abi.Outcome.STOP else "tool_calls" if calls else "stop",
        prompt_tokens=turn.prompt_tokens,
        kept_tokens=turn.kept_tokens,
        reply_tokens=turn.reply_tokens,
        _schema=schema,
    )
