"""Folders whose index does not describe their shards."""

import json
import shutil

import pytest
from formats.programs import BAD_FILE, IO_ERROR, assert_refused, dump
from formats.tiny_models import Tiny, write_folder
from text.text_samples import store, train

INDEX = "model.safetensors.index.json"
TINY = Tiny(layers=1, vocabulary=420)


def with_index_of(folder, shards, named):
    """A folder of so many shards, with the index of the same model in another number of them."""
    write_folder(folder, TINY, shards=shards)
    if shards == 1:
        (folder / "model.safetensors").rename(folder / "model-00001-of-00001.safetensors")
    shutil.copyfile(write_folder(folder / "other", TINY, shards=named) / INDEX, folder / INDEX)
    return folder


@pytest.mark.parametrize("shards, named", [(2, 5), (7, 3), (1, 2)])
def test_a_whole_set_is_used(build, tmp_path, shards, named):
    expected = dump(build, with_index_of(tmp_path, shards, named) / "other")
    assert dump(build, tmp_path) == expected
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {}}))
    assert dump(build, tmp_path) == expected
    (tmp_path / INDEX).unlink()
    assert dump(build, tmp_path) == expected


def test_what_is_ambiguous_is_refused(build, tmp_path):
    with_index_of(tmp_path, 2, 5)
    shutil.copy(tmp_path / "other/model-00004-of-00005.safetensors", tmp_path)
    assert_refused(build, tmp_path, IO_ERROR, "model-00001-of-00005.safetensors")  # it looks like a cut download
    (tmp_path / "model-00004-of-00005.safetensors").unlink()
    for shard in write_folder(tmp_path / "third", TINY, shards=3).glob("*.safetensors"):
        shutil.copy(shard, tmp_path)
    assert_refused(build, tmp_path, BAD_FILE, "a set of 2 shards and a set of 3")
    for name in ("model-00002-of-00002.safetensors", "model-00002-of-00003.safetensors"):
        (tmp_path / name).unlink()
    assert_refused(build, tmp_path, IO_ERROR, "model-00001-of-00005.safetensors")


@pytest.mark.parametrize("command", ["inspect", "quantize", pytest.param("logits", marks=pytest.mark.long)])
def test_the_command_warns_once(nibble, tmp_path, command):
    folder = with_index_of(store(tmp_path, train("smollm", size=400), None, "folder"), 2, 5)
    flags = {"inspect": [], "quantize": ["-o", tmp_path / "out"], "logits": ["--ids", 1, "-o", tmp_path / "out"]}
    assert nibble(command, folder, *flags[command]).stderr.count(f"nibble: {INDEX} names only shards that are not") == 1
    (folder / INDEX).unlink()
    assert nibble("inspect", folder).stderr.count(f"nibble: {INDEX} is missing") == 1
    assert INDEX not in nibble("inspect", folder / "other").stderr
