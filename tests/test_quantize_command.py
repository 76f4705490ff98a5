"""`nibble quantize`: its files as the gguf package and nibble itself read them."""

import json
import re

import gguf
import numpy as np
import pytest
from formats.tiny_models import (
    LINEAR_ROPE,
    LLAMA3_ROPE,
    Tiny,
    reference_logits,
    reference_model,
    write_folder,
    write_gguf,
)
from text import text_samples
from text.text_driver import ADD_SPECIAL, PARSE_SPECIAL, Driver
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers

pytestmark = pytest.mark.of_host

TEMPLATE = "{{ bos_token }}{% for m in messages %}[INST]{{ m.content }}{{ eos_token }}{% endfor %}"
SMALL = {"vocabulary": 720, "layers": 1}


def small_tokenizer(style="smollm"):
    return text_samples.train(style, size=700)


def small_folder(path, tokenizer=None, config=None, **settings):
    text_samples.store(path, tokenizer or small_tokenizer(), None, "folder", TEMPLATE)
    folder = write_folder(path / "model", Tiny(**SMALL | settings))
    changed = json.loads((folder / "config.json").read_text()) | (config or {})
    (folder / "config.json").write_text(json.dumps(changed))
    return folder


@pytest.mark.parametrize(
    "quant, settings",
    [
        ("q4", {"biases": True, "layers": 2, "rope_scaling": LLAMA3_ROPE, "rope_base": 5e5}),
        ("q8", {"tied": True, "ffn": 100, "head_size": 32, "rope_scaling": LINEAR_ROPE}),
    ],
)
def test_the_gguf_package_reads_the_same_model(nibble, tmp_path, quant, settings):
    folder, out = small_folder(tmp_path, **settings), tmp_path / "où t.gguf"
    nibble("quantize", folder, "-o", out, "--quant", quant)
    written, expected = reference_model(out), reference_model(folder, quant)
    for name, values in expected.state_dict().items():
        assert written.state_dict()[name].equal(values), name
    np.testing.assert_allclose(*(reference_logits(m, range(60)) for m in (written, expected)), atol=1e-3)
    reader = gguf.GGUFReader(out)
    types = {tensor.name: tensor.tensor_type.name for tensor in reader.tensors}
    assert (types["token_embd.weight"], types["blk.0.attn_q.weight"]) == ("Q8_0", f"{quant.upper()}_0")
    assert gguf.LlamaFileType(reader.get_field("general.file_type").contents()).name == f"MOSTLY_{quant.upper()}_0"
    assert reader.get_field("tokenizer.chat_template").contents() == TEMPLATE
    assert len(reader.get_field("tokenizer.ggml.tokens").contents()) == 720


@pytest.mark.parametrize("style", text_samples.BYTE_LEVEL + text_samples.SENTENCEPIECE)
def test_each_style_of_tokenizer_is_kept(nibble, build, tmp_path, style):
    reference = small_tokenizer(style)
    folder, out = small_folder(tmp_path, reference, {"eos_token_id": [300, 301]}), tmp_path / "out.gguf"
    nibble("quantize", folder, "-o", out)
    if style in text_samples.BYTE_LEVEL:
        keys = gguf.GGUFReader(out).get_field
        for key in ("pre", "merges"):
            assert keys(f"tokenizer.ggml.{key}").contents() == text_samples.gguf_keys(reference, style)[key]
    with Driver(build / "tests" / "text_driver") as driver:
        chat = [{"role": "user", "content": "the quick </s>"}]
        assert (sorted(driver.open(folder)), driver.chat(chat)) == (sorted(driver.open(out)), driver.chat(chat))
        for text in text_samples.texts(style, 100, text_samples.SPECIAL + text_samples.ADDED):
            ids = reference.encode(text).ids
            assert driver.encode(text, ADD_SPECIAL | PARSE_SPECIAL) == ids, ascii(text)
            assert driver.decode(ids) == reference.decode(ids)


def test_a_splitter_that_keeps_only_its_matches_is_known(nibble, tmp_path):
    """As Granite 4's and Phi-4's are written."""
    reference = small_tokenizer("smaug-bpe")
    reference.pre_tokenizer = text_samples.bytes_after(
        pre_tokenizers.Split(Regex(text_samples.LLAMA3), "removed", invert=True)
    )
    nibble("quantize", small_folder(tmp_path, reference), "-o", tmp_path / "out.gguf")
    text = "".join(text_samples.texts(0, 100))
    ids = nibble("tokenize", tmp_path / "out.gguf", stdin=text.encode()).stdout.split()
    assert list(map(int, ids)) == reference.encode(text).ids


def test_nibble_runs_what_it_wrote(nibble, logits, shape, real_model, tmp_path):
    folder = write_folder(tmp_path / "folder", shape, "F32", tokenizer=real_model)
    source = write_gguf(tmp_path / "f32.gguf", shape, tokenizer=real_model)
    outs = [tmp_path / "a.gguf", tmp_path / "b.gguf"]
    text = "It's 2024: naïve 你好 <|im_end|>\n".encode()
    for model, out in zip([folder, source], outs, strict=True):
        nibble("quantize", model, "-o", out)
        assert nibble("tokenize", out, stdin=text).stdout == nibble("tokenize", folder, stdin=text).stdout
    tensor_bytes = 49152 * 34 + 7 * 32 * 18 + 3 * 32 * 4
    assert outs[0].read_bytes()[-tensor_bytes:] == outs[1].read_bytes()[-tensor_bytes:]
    assert np.array_equal(logits(outs[0], [5, 6, 7], "--step"), logits(folder, [5, 6, 7], "--step"))


def changed_tokenizer(style="smollm", added=(), **parts):
    tokenizer = small_tokenizer(style)
    tokenizer.add_tokens(list(added))
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return {"tokenizer": tokenizer}


REFUSALS = {
    "no name for its normalizer": lambda: changed_tokenizer(normalizer=normalizers.NFKC()),
    "Metaspace": lambda: changed_tokenizer("gemma", pre_tokenizer=pre_tokenizers.Metaspace()),
    "lstrip": lambda: changed_tokenizer(added=[AddedToken("<mask>", lstrip=True)]),
    "the model only 600": lambda: {"vocabulary": 600},
    "more end tokens": lambda: {"config": {"eos_token_id": [300, 301, 302]}},
    "layers without rope": lambda: {"config": {"model_type": "smollm3", "no_rope_layers": [0]}},
    "settings of yarn": lambda: {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "beta_fast": 8.0}},
    "its rope scaling": lambda: {"config": {"model_type": "smollm3"}, "rope_scaling": LLAMA3_ROPE},
    "down_proj.weight has a value that is not finite as Q4_0": lambda: {"gains": {"ffn_down": 1e8}},
    "model.norm.weight has a value that is not finite": lambda: {"gains": {"output_norm": float("nan")}},
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_leaves_the_old_file(fails, tmp_path, words):
    folder, out = small_folder(tmp_path, **REFUSALS[words]()), tmp_path / "out.gguf"
    out.write_text("old")
    fails(words, "quantize", folder, "-o", out)
    assert out.read_text() == "old" and set(tmp_path.iterdir()) == {folder, out}


def test_bad_paths_and_calls(fails, model, tmp_path):
    folder = small_folder(tmp_path)
    fails("quantized already", "quantize", model, "-o", tmp_path / "out.gguf")
    fails("the model itself", "quantize", model, "-o", model)
    fails("No such file", "quantize", folder, "-o", tmp_path / "missing" / "out.gguf")
    fails("not a regular file", "quantize", folder, "-o", tmp_path)
    fails("-o", "quantize", folder, status=2)
    fails("q4|q8", "quantize", folder, "-o", tmp_path / "out.gguf", "--quant", "none", status=2)
    assert list(tmp_path.iterdir()) == [folder]


def test_recommended_settings_and_the_template_for_tools_are_kept(nibble, tmp_path):
    folder, out = small_folder(tmp_path), tmp_path / "model.gguf"
    (folder / "generation_config.json").write_text(
        '{"top_k": 20, "temperature": 0.5, "top_p": 7, "suppress_tokens": [3, 9]}'
    )
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text("{{ tools | length }}")
    nibble("quantize", folder, "-o", out)
    fields = {
        name: field.contents()
        for name, field in gguf.GGUFReader(out).fields.items()
        if re.search("sampling|suppress", name)
    }
    assert fields == {
        "general.sampling.top_k": 20,
        "general.sampling.temp": 0.5,
        "tokenizer.ggml.suppress_tokens": [3, 9],
    }
    request = b'{"messages": [{"role": "user", "content": "Hi"}], "tools": [{"name": "f"}]}'
    assert nibble("tokenize", out, "--chat", stdin=request).stdout == nibble("tokenize", out, stdin=b"1").stdout
