"""A model, and its replies."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_int, c_uint32
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from nibble import _abi as abi
from nibble._c import Error, call, choose, encode, library
from nibble._chat import (
    ChatOptions,
    Message,
    Piece,
    Reply,
    array,
    c_chat_options,
    c_generate_params,
    c_message,
    given_options,
    join_pieces,
    read_piece,
)
from nibble._gpu import Gpu, best_gpu
from nibble._handles import POLL_SECONDS, Handles
from nibble._hub import find_model

if TYPE_CHECKING:
    from typing_extensions import Unpack


def utf8(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"a text needs to be a string, not {type(text).__name__}")
    return text.encode()


class Stream:
    """A reply as it comes: an iterator of pieces. Closing it, or dropping it, stops the model."""

    def __init__(self, steps: Generator[Piece | Reply, None, None]) -> None:
        self._steps = steps
        self._reply: Reply | None = None

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Piece:
        step = next(self._steps)
        if isinstance(step, Piece):
            return step
        self._reply = step
        self.close()
        raise StopIteration

    @property
    def reply(self) -> Reply:
        """The whole reply. It waits for the pieces that have not been read."""
        for _ in self:
            pass
        if self._reply is None:
            raise ValueError("the stream was stopped before its reply was whole")
        return self._reply

    def close(self) -> None:
        self._steps.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Model:
    """A model on a GPU. `name` is a GGUF file, a Hugging Face folder, or a name on the hub.

    `context` is the room for a conversation, in tokens; 0 means 4,096, or the trained context if that is less. `quant`
    is what becomes of float weights: by default, 4 bits for a folder. `adapter` is a LoRA's PEFT folder or GGUF
    file. `draft` is the source of guesses for speculative decoding, which `prediction` needs. With `deterministic` a
    seed gives the same text whatever the cache held. `kv` is that cache's format. Threads may share a model, and take
    turns.
    """

    path: Path
    gpu: Gpu
    family: str
    width: int
    trained_context: int
    weight_bytes: int
    embedding_size: int  # 0 unless it embeds or scores

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        context: int = 0,
        quant: Literal["auto", "q4", "q8", "none"] = "auto",
        adapter: str | os.PathLike[str] | None = None,
        adapter_strength: float = 1,
        draft: Literal["auto", "none", "lookup", "self"] = "auto",
        deterministic: bool = False,
        kv: Literal["f16", "q8"] = "f16",
        gpu: Gpu | None = None,
    ) -> None:
        self._context_options = abi.nib_context_options(
            tokens=context,
            adapters=int(adapter is not None),
            draft=choose(abi.Draft, draft, "draft"),
            is_deterministic=deterministic,
            kv=choose(abi.Kv, kv, "kv"),
        )
        self._strength = adapter_strength
        chosen = choose(abi.Quant, quant, "quant")
        self.gpu = gpu or best_gpu()
        self.path = find_model(name)
        self._handles = Handles(self.gpu)
        weakref.finalize(self, self._handles.close)
        try:
            self._handles.load(self.gpu, os.fsencode(self.path), chosen, skips_draft_head=draft not in ("auto", "self"))
            if adapter is not None:
                self._handles.load_adapter(os.fsencode(adapter))
        except BaseException:
            self.close()  # a traceback that is kept, as in a notebook, would keep the weights
            raise
        info = library.nib_model_get_info(self._handles.model).contents
        self.family, self.width = info.family.decode(), info.width
        self.trained_context, self.weight_bytes = info.trained_context, info.weight_bytes
        self.embedding_size, self._scores, self._generates = info.embedding_size, info.scores, info.generates

    def chat(self, messages: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Reply:
        """The reply to a list of messages in OpenAI's form, or to one from the user. See ChatOptions."""
        with self.stream(messages, **options) as stream:
            return stream.reply

    def stream(self, messages: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Stream:
        """As `chat`, but in pieces."""
        if not self._generates:
            raise Error(f"{self.path} does not generate text: see embed and rerank", abi.Status.UNSUPPORTED)
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        steps = self._generate([c_message(message) for message in messages], given_options(options))
        next(steps)  # as far as starting it, so that a wrong request fails here
        return Stream(steps)

    def _generate(self, messages: list[Any], given: dict[str, Any]) -> Generator[Piece | Reply, None, None]:
        handles, ticket = self._handles, object()
        try:
            self._start(messages, given, ticket)
            yield Piece()
            pieces: list[Piece] = []
            outcome, theirs = c_int(), POINTER(abi.nib_piece)()
            while True:
                with handles.using(ticket):
                    call(library.nib_context_poll, handles.context, None)
                    call(library.nib_conversation_take, handles.conversation, byref(outcome), byref(theirs))
                    if outcome.value == abi.Outcome.TOKEN:
                        pieces.append(read_piece(theirs.contents))
                    elif outcome.value != abi.Outcome.WAITING:
                        turn = library.nib_conversation_turn(handles.conversation).contents
                        reply = join_pieces(pieces, outcome.value, turn, given.get("schema"))
                        break
                if outcome.value == abi.Outcome.TOKEN:
                    yield pieces[-1]
                else:
                    time.sleep(POLL_SECONDS)
            yield reply
        finally:
            handles.release(ticket)

    def _start(self, messages: list[Any], given: dict[str, Any], ticket: object) -> None:
        handles, options = self._handles, c_chat_options(given)
        handles.claim(ticket)
        with handles.using():
            params = c_generate_params(given, library.nib_tokenizer_recommendation(handles.tokenizer).contents)
            if "prediction" in given:
                prediction = handles.encode(utf8(given["prediction"]))
                params.prediction, params.prediction_count = array(c_uint32, prediction), len(prediction)
            handles.need_conversation(self._context_options, self._strength)
            library.nib_conversation_truncate(handles.conversation, 0)
            for message in messages:
                call(library.nib_conversation_add, handles.conversation, byref(message))
            call(library.nib_conversation_reply, handles.conversation, byref(options), byref(params))

    @contextmanager
    def _between_replies(self) -> Iterator[Handles]:
        handles, ticket = self._handles, object()
        try:
            handles.claim(ticket)
            with handles.using():
                handles.need_conversation(self._context_options, self._strength)
                library.nib_conversation_truncate(handles.conversation, 0)
                yield handles
        finally:
            handles.release(ticket)

    def save_state(self) -> bytes:
        """The last conversation's tokens and cache, without its messages, for `restore_state` in any process."""
        with self._between_replies() as handles:
            return handles.save()

    def restore_state(self, state: bytes) -> None:
        """A chat that goes on from the saved conversation's messages then runs only what is new."""
        with self._between_replies() as handles:
            handles.restore(state if isinstance(state, bytes) else memoryview(state).tobytes())

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt: str | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
    ) -> NDArray[np.float32]:
        """Vectors of length 1: a row for each text, or one vector for a string.

        `prompt` names one of the model's, such as "query". `dimensions` keeps only the first so many. A text that is
        too long for the model is an error, unless `truncate` is set.
        """
        if self._scores:
            raise Error(f"{self.path} is a cross-encoder: see rerank", abi.Status.UNSUPPORTED)
        name = encode(prompt, "prompt")
        encoded = map(utf8, [texts] if isinstance(texts, str) else texts)
        inputs = [abi.nib_embed_input(text=text, length=len(text), prompt=name, cuts=truncate) for text in encoded]
        with self._handles.using():
            rows = self._handles.embed(inputs, self.embedding_size if dimensions is None else dimensions)
        return rows[0] if isinstance(texts, str) else rows

    def rerank(self, query: str, documents: Iterable[str], *, truncate: bool = False) -> NDArray[np.float32]:
        """A cross-encoder's logit for each document beside the query; or a row of them, if it has several labels."""
        if not self._scores:
            raise Error(f"{self.path} is no cross-encoder, and gives no scores", abi.Status.UNSUPPORTED)
        if isinstance(documents, str):
            raise TypeError("documents needs to be a list of strings, not one string")
        first = utf8(query)
        inputs = [
            abi.nib_embed_input(text=first, length=len(first), second=text, second_length=len(text), cuts=truncate)
            for text in map(utf8, documents)
        ]
        with self._handles.using():
            rows = self._handles.embed(inputs, self.embedding_size)
        return rows[:, 0] if self.embedding_size == 1 else rows

    def close(self) -> None:
        """Frees its memory on the GPU now, and not when it is collected."""
        self._handles.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nibble.Model {self.path} on {self.gpu.name}>"
