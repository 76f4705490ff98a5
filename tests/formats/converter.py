"""llama.cpp's own converter, from the source that NIBBLE_LLAMA_CPP_SOURCE names."""

import json
import os
import shutil
from unittest import mock

import pytest


def require_source():
    if not {"CI", "NIBBLE_LLAMA_CPP_SOURCE"} & os.environ.keys():
        pytest.skip("needs llama.cpp's source: set NIBBLE_LLAMA_CPP_SOURCE to where it is")
    return os.environ["NIBBLE_LLAMA_CPP_SOURCE"]


def convert(folder, path, **options):
    """Writes a folder as an F32 GGUF file with no tokenizer."""
    require_source()
    import conversion
    import gguf

    def without_tokenizer(self, vocab_only):
        conversion.ModelBase.prepare_metadata(self, vocab_only)
        self.gguf_writer.add_tokenizer_model("none")

    folder = shutil.copytree(folder, path.with_suffix(".source"))
    settings = json.loads((folder / "config.json").read_text())
    # Gemma's converter counts the tokens, and Granite's knows only the name that published files have for attention.
    size = settings.get("text_config", settings)["vocab_size"]
    tokenizer = {"model": {"type": "WordPiece", "vocab": [0] * size}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    if settings["model_type"] == "granitemoehybrid":
        settings["layer_types"] = ["attention"] * settings["num_hidden_layers"]
        (folder / "config.json").write_text(json.dumps(settings))
    kind = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    has_drafter = "mtp_num_hidden_layers" in settings
    with (
        mock.patch.object(conversion.TextModel, "prepare_metadata", without_tokenizer),
        mock.patch.object(kind, "no_mtp", not has_drafter, create=True),
        mock.patch.object(kind, "module_paths", [], create=True),  # EmbeddingGemma's would grow with each conversion
    ):
        kind(folder, gguf.LlamaFileType.ALL_F32, path, eager=True, **options).write()
    return path
