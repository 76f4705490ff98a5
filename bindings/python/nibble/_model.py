"""Loading a model, and running its replies."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_float, c_int, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from nibble import _abi as abi
from nibble._c import call, choose, create, library, log
from nibble._chat import (
    ChatOptions,
    Message,
    Piece,
    Reply,
    c_chat_options,
    c_generate_params,
    c_message,
    given_options,
    join_pieces,
    read_piece,
)
from nibble._gpu import Gpu, best_gpu
from nibble._hub import find_model

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Python sees Ctrl-C only between calls, so it polls the GPU where C would wait for it.
POLL_SECONDS = 0.0001


class Handles:
    """A model's C objects. They belong to one thread at a time, and outlive the Model for long enough to be closed."""

    def __init__(self, gpu: Gpu) -> None:
        self.owner = gpu._owner()
        self.model, self.tokenizer = c_void_p(), c_void_p()
        self.context, self.conversation = c_void_p(), c_void_p()
        self.lock = threading.Condition(threading.RLock())
        self.is_closed = False
        self.replying: tuple[int, object] | None = None  # the thread that began the reply under way, and its ticket

    def load(self, gpu: Gpu, path: bytes, quant: int) -> None:
        self.owner.callback(library.nib_model_close, self.model)
        options = abi.nib_model_options(quant=quant, log=log)
        with ExitStack() as passing:
            arguments = gpu._handle, path, byref(options)
            loading = create(passing, library.nib_loading_start, library.nib_loading_destroy, *arguments)
            share = c_float()
            while not self.model:
                before = share.value
                call(library.nib_loading_poll, loading, byref(share), byref(self.model))
                time.sleep(POLL_SECONDS if share.value == before else 0)
        self.tokenizer = create(self.owner, library.nib_tokenizer_open, library.nib_tokenizer_close, path)
        library.nib_tokenizer_log_warnings(self.tokenizer, log, None)

    def start_conversation(self, options: Any) -> None:
        with ExitStack() as made:
            context = create(made, library.nib_context_create, library.nib_context_destroy, self.model, byref(options))
            sequence = c_void_p()
            call(library.nib_sequence_create, context, byref(sequence))
            conversation = create(
                made, library.nib_conversation_create, library.nib_conversation_destroy, sequence, self.tokenizer
            )
            self.owner.push(made.pop_all())
            self.context, self.conversation = context, conversation

    @contextmanager
    def using(self, ticket: object = None) -> Iterator[None]:
        with self.lock:
            if self.is_closed:
                raise ValueError("the model is closed")
            if ticket and not (self.replying and self.replying[1] is ticket):
                raise RuntimeError("this stream was ended by a later reply that its thread began")
            yield

    def claim(self, ticket: object) -> None:
        """Waits for another thread's reply. One of its own thread's would never end, so it takes that one's place."""
        thread = threading.get_ident()
        with self.lock:
            self.lock.wait_for(lambda: self.is_closed or not self.replying or self.replying[0] == thread)
            self.replying = thread, ticket

    def release(self, ticket: object) -> None:
        with self.lock:
            if self.replying and self.replying[1] is ticket:
                if self.conversation and not self.is_closed:
                    library.nib_conversation_truncate(self.conversation, 0)  # the sequence keeps its tokens
                self.replying = None
                self.lock.notify_all()

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
            self.owner.close()
            self.lock.notify_all()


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
    is what becomes of float weights: by default, 4 bits for a folder. Threads may share it, and take turns.
    """

    path: Path
    gpu: Gpu
    family: str
    width: int
    trained_context: int
    weight_bytes: int

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        context: int = 0,
        quant: Literal["auto", "q4", "q8", "none"] = "auto",
        gpu: Gpu | None = None,
    ) -> None:
        self._context_options = abi.nib_context_options(tokens=context)
        chosen = choose(abi.Quant, quant, "quant")
        self.gpu = gpu or best_gpu()
        self.path = find_model(name)
        self._handles = Handles(self.gpu)
        weakref.finalize(self, self._handles.close)
        try:
            self._handles.load(self.gpu, os.fsencode(self.path), chosen)
        except BaseException:
            self.close()  # a traceback that is kept, as in a notebook, would keep the weights
            raise
        info = library.nib_model_get_info(self._handles.model).contents
        self.family, self.width = info.family.decode(), info.width
        self.trained_context, self.weight_bytes = info.trained_context, info.weight_bytes

    def chat(self, messages: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Reply:
        """The reply to a list of messages in OpenAI's form, or to one from the user. See ChatOptions."""
        with self.stream(messages, **options) as stream:
            return stream.reply

    def stream(self, messages: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Stream:
        """As `chat`, but in pieces."""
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
            if not handles.conversation:
                handles.start_conversation(self._context_options)
            library.nib_conversation_truncate(handles.conversation, 0)
            for message in messages:
                call(library.nib_conversation_add, handles.conversation, byref(message))
            call(library.nib_conversation_reply, handles.conversation, byref(options), byref(params))

    def close(self) -> None:
        """Frees its memory on the GPU now, and not when it is collected."""
        self._handles.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nibble.Model {self.path} on {self.gpu.name}>"
