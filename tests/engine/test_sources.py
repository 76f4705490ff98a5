"""Models from memory, through callbacks, and from inside a pack."""

import functools
import json
import tarfile
from pathlib import Path

import pytest
from formats.tiny_models import Tiny, write_folder, write_gguf

TINY = Tiny(layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocabulary=4)


def add_tokenizer(folder):
    tokenizer = {
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": 3, "content": "</s>", "special": True}],
    }
    (folder / "additional_chat_templates").mkdir(parents=True)
    (folder / "additional_chat_templates/tool_use.jinja").write_text("{{ tools }}")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "</s>", "eos_token": "</s>"}))
    return folder


@pytest.mark.of_host
@pytest.mark.parametrize("path", [".", "models/guard/", "models/m-00001-of-00003.gguf"])
def test_sources_equal_the_disk_and_may_fail_anywhere(program, monkeypatch, tmp_path, path):
    import gguf

    (tmp_path / "pack/models").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "pack")
    if path.endswith(".gguf"):
        monkeypatch.setattr(gguf, "GGUFWriter", functools.partial(gguf.GGUFWriter, split_max_tensors=4))
        write_gguf(Path("models/m.gguf"), TINY, tokenizer=add_tokenizer(tmp_path))
    else:
        add_tokenizer(write_folder(path, TINY, shards=1 if path == "." else 2))
    files = [file for file in Path().rglob("*") if file.is_file()]
    assert program("tests/engine_sources", path, *files).stdout.count(b"OK ]") == 3


@pytest.mark.long
def test_the_example_runs_a_model_inside_a_pack(program, model, tmp_path):
    pack = tmp_path / "game.tar"
    with tarfile.open(pack, "w") as tar:
        tar.add(__file__, "levels/first")
        tar.add(model, "models/guard.gguf")
    arguments = ["examples/from_pack", pack, "models/guard.gguf", "Hi"]
    assert program(*arguments).stdout == program("examples/generate", model, "Hi").stdout != b"\n"
    pack.write_bytes(pack.read_bytes()[:-20000])
    assert "models/guard.gguf is cut short" in program(*arguments, status=1).stderr
