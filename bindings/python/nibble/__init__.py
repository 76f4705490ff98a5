"""4-bit language models on any GPU.

model = nibble.Model("HuggingFaceTB/SmolLM2-360M-Instruct")
print(model.chat("What is a nibble?"))
"""

from nibble._abi import Layout, Status
from nibble._c import Error, library
from nibble._chat import ChatOptions, Message, Piece, Reply, ToolCall
from nibble._gpu import Gpu
from nibble._kernels import Linear, argsort, sort
from nibble._model import Model, Stream

__version__: str = library.nib_version().decode()
__all__ = [
    "ChatOptions",
    "Error",
    "Gpu",
    "Layout",
    "Linear",
    "Message",
    "Model",
    "Piece",
    "Reply",
    "Status",
    "Stream",
    "ToolCall",
    "argsort",
    "sort",
]
