"""Writes llama.cpp's logits for some tokens, fed one at a time, as `nibble logits --step` does.

    python bench/llama_logits.py LLAMA_CPP_PREFIX MODEL OUT.npy 1,2,3

It runs on a GPU if llama.cpp finds one.
"""

import ctypes
import sys
from ctypes import POINTER, Structure, c_char_p, c_float, c_int32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np


class Params(Structure):
    """Larger than either of llama.h's structs of settings. A context's starts with its length."""

    _fields_ = [("words", c_int32 * 256)]


class Batch(Structure):
    _fields_ = [("count", c_int32), ("arrays", c_void_p * 6)]


def main(prefix: str, model_path: str, out: str, ids: str) -> None:
    folder = Path(prefix) / "lib"
    library = ctypes.CDLL(str(folder / "libllama.so"))
    library.ggml_backend_load_all_from_path(bytes(folder))

    def call(name: str, result: Any, *args: Any) -> Any:
        function = library["llama_" + name]
        function.restype = result
        return function(*args)

    tokens = [c_int32(int(token)) for token in ids.split(",")]
    call("backend_init", None)
    model = call("model_load_from_file", c_void_p, c_char_p(model_path.encode()), call("model_default_params", Params))
    if not model:
        sys.exit(f"llama.cpp does not load {model_path}")
    settings = call("context_default_params", Params)
    settings.words[0] = len(tokens)
    context = c_void_p(call("init_from_model", c_void_p, c_void_p(model), settings))
    call("set_n_threads", None, context, 1, 1)  # more would spin while they wait for a busy core
    size = call("vocab_n_tokens", c_int32, c_void_p(call("model_get_vocab", c_void_p, c_void_p(model))))
    logits = np.empty((len(tokens), size), np.float32)
    for row, token in zip(logits, tokens, strict=True):
        if call("decode", c_int32, context, call("batch_get_one", Batch, ctypes.byref(token), 1)):
            sys.exit("llama_decode failed")
        row[:] = np.ctypeslib.as_array(call("get_logits_ith", POINTER(c_float), context, -1), (size,))
    call("free", None, context)
    np.save(out, logits)


if __name__ == "__main__":
    main(*sys.argv[1:])
