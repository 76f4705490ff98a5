"""A model's objects in C: making them, taking turns with them, and closing them."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_bool, c_char, c_float, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nibble import _abi as abi
from nibble._c import Error, call, create, library, log
from nibble._gpu import Gpu

# Python sees Ctrl-C only between calls, so it polls the GPU where C would wait for it.
POLL_SECONDS = 0.0001


class Handles:
    """A model's C objects. They belong to one thread at a time, and outlive the Model for long enough to be closed."""

    def __init__(self, gpu: Gpu) -> None:
        self.owner = gpu._owner()
        self.model, self.tokenizer = c_void_p(), c_void_p()
        self.context, self.conversation = c_void_p(), c_void_p()
        self.sequence, self.adapter, self.embedding_context = c_void_p(), c_void_p(), c_void_p()
        self.restored = b""  # which the library reads until its transfer ends
        self.lock = threading.Condition(threading.RLock())
        self.is_closed = False
        self.replying: tuple[int, object] | None = None  # the thread that began the reply under way, and its ticket

    def load(self, gpu: Gpu, path: bytes, quant: int, skips_draft_head: bool) -> None:
        self.owner.callback(library.nib_model_close, self.model)
        options = abi.nib_model_options(quant=quant, log=log, skips_draft_head=skips_draft_head)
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

    def load_adapter(self, path: bytes) -> None:
        self.adapter = create(self.owner, library.nib_adapter_open, library.nib_adapter_close, self.model, path, None)

    def need_conversation(self, options: Any, strength: float) -> None:
        if self.conversation:
            return
        with ExitStack() as made:
            context = create(made, library.nib_context_create, library.nib_context_destroy, self.model, byref(options))
            sequence = c_void_p()
            call(library.nib_sequence_create, context, byref(sequence))
            if self.adapter:
                call(library.nib_sequence_set_adapter, sequence, self.adapter, strength)
            conversation = create(
                made, library.nib_conversation_create, library.nib_conversation_destroy, sequence, self.tokenizer
            )
            self.owner.push(made.pop_all())
            self.context, self.sequence, self.conversation = context, sequence, conversation

    def finish_transfer(self) -> None:
        while library.nib_sequence_is_transferring(self.sequence):
            call(library.nib_context_poll, self.context, None)
            time.sleep(POLL_SECONDS)
        self.restored = b""

    def encode(self, text: bytes) -> list[int]:
        tokens, count = POINTER(c_uint32)(), c_size_t()
        try:
            call(library.nib_encode, self.tokenizer, text, len(text), 0, byref(tokens), byref(count))
            return list(tokens[: count.value])
        finally:
            library.nib_free(tokens)

    def save(self) -> bytes:
        call(library.nib_sequence_save, self.sequence)
        self.finish_transfer()
        state, size = c_void_p(), c_size_t()
        try:
            call(library.nib_sequence_take_state, self.sequence, byref(state), byref(size))
            return bytes((c_char * size.value).from_address(state.value or 0))
        finally:
            library.nib_free(state)

    def restore(self, state: bytes) -> None:
        self.finish_transfer()  # that Ctrl-C may have left
        self.restored = state
        call(library.nib_sequence_restore, self.sequence, state, len(state), None)
        self.finish_transfer()

    def embed(self, inputs: list[Any], width: int) -> NDArray[np.float32]:
        if not self.embedding_context:
            arguments = self.model, byref(abi.nib_context_options(embeds=True))
            self.embedding_context = create(
                self.owner, library.nib_context_create, library.nib_context_destroy, *arguments
            )
        context, is_ready = self.embedding_context, c_bool()
        library.nib_embed_clear(context)  # of what an error or Ctrl-C has left
        for index, text in enumerate(inputs):
            try:
                call(library.nib_embed_add, context, self.tokenizer, byref(text), None)
            except Error as error:
                raise Error(f"text {index}: {error}", error.status) from None
        rows, taken = np.empty((len(inputs), width), np.float32), 0
        while taken < len(rows):
            call(library.nib_context_poll, context, None)
            call(library.nib_embed_take, context, rows[taken].ctypes.data, width, byref(is_ready))
            taken += is_ready.value
            if not is_ready:
                time.sleep(POLL_SECONDS)
        return rows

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
