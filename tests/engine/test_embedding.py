"""Models that embed and score, against transformers."""

import json
import shutil

import numpy as np
import pytest
from accuracy import assert_matches
from engine.scripts import context, run
from formats import encoders
from formats.converter import convert
from formats.encoders import LIMIT, random_texts, spelled, write_json
from published import download
from safetensors.torch import load_file, save_file

# They cross pages, tiles of rows and steps.
TEXTS = random_texts([2, 40, 33, LIMIT, 3, 64, 17, 90, 5, 31])


@pytest.fixture
def embed(nibble, tmp_path):
    def run_command(model, lines, *flags):
        nibble("embed", model, "-o", tmp_path / "out.npy", *flags, stdin="".join(f"{x}\n" for x in lines).encode())
        return np.load(tmp_path / "out.npy")

    return run_command


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    encoder = encoders.make("bert")
    return encoder, encoder.save(tmp_path_factory.mktemp("bert"))


def embed_ids(program, path, texts, **options):
    commands = [context(160, embeds=True, **options), *(("add", *ids) for ids in texts), *[["take"]] * len(texts)]
    return np.array(run(program, path, *commands)[-len(texts) :])


def as_gguf(case, folder, path):
    """nomic's converter needs the older keys of its config.json."""
    if case == "nomic":
        older = {"n_embd": 64, "n_head": 2, "n_layer": 2, "n_inner": 96, "n_positions": 8192, "rotary_emb_base": 1000}
        older |= dict.fromkeys(["causal", "prenorm", "rotary_emb_interleaved", "qkv_proj_bias"], False)
        older |= {"mlp_fc1_bias": False, "mlp_fc2_bias": False, "rotary_emb_scale_base": None}
        older |= {"activation_function": "swiglu", "rotary_emb_fraction": 1.0}
        write_json(folder / "config.json", json.loads((folder / "config.json").read_text()) | older)
    return convert(folder, path, sentence_transformers_dense_modules=True)


@pytest.mark.parametrize("case", [pytest.param(c, marks=[pytest.mark.long] * (c != "bert")) for c in encoders.CASES])
def test_every_kind_matches(program, backend, tmp_path, case):
    encoder = encoders.make(case)
    paths = [encoder.save(tmp_path / "folder")]
    if case in ("bert", "nomic", "embeddinggemma", "qwen3"):
        paths.append(as_gguf(case, paths[0], tmp_path / "model.gguf"))
    for path in paths:
        out, expected = embed_ids(program, path, TEXTS), np.array([encoder.expected(ids) for ids in TEXTS])
        assert_matches(*((out, expected) if encoder.pooling else (out.ravel(), expected.ravel())), note=path.name)


@pytest.mark.long
@pytest.mark.webgpu("bare webgpu")
@pytest.mark.parametrize("case", ["bert with a dense layer", "embeddinggemma"])
def test_slices_and_dropped_texts_change_nothing(program, backend, tmp_path, case):
    encoder = encoders.make(case)
    commands = [context(160, embeds=True, sliced=True), ("add", *TEXTS[3]), ("add", *TEXTS[7]), ["clear"], ["take"]]
    commands += [*(("add", *ids) for ids in TEXTS), *[["take"]] * len(TEXTS)]
    answers = run(program, encoder.save(tmp_path / "folder"), *commands)
    assert "no text is left" in answers[4]["error"]
    assert_matches(answers[-len(TEXTS) :], [encoder.expected(ids) for ids in TEXTS])


@pytest.mark.parametrize("case, change", [("embeddinggemma", {"sliding_window": 14}), ("bert", {"hidden_act": "silu"})])
@pytest.mark.long
def test_the_bound_would_catch_a_fault(program, tmp_path, case, change):
    family, pooling, settings, dense = (*encoders.CASES[case], {}, ())[:4] if case == "bert" else encoders.CASES[case]
    faulty = encoders.Encoder(family, pooling, settings | change, dense)
    out = embed_ids(program, encoders.make(case).save(tmp_path / "folder"), TEXTS)
    with pytest.raises(AssertionError):
        assert_matches(out, [faulty.expected(ids) for ids in TEXTS])


@pytest.mark.long
@pytest.mark.parametrize("case", ["bert", "embeddinggemma", "qwen3"])
@pytest.mark.parametrize("head_size", [32, 64, 256])
def test_long_texts_on_tiles(program, real_gpu, tmp_path, case, head_size):
    family, pooling, settings = (*encoders.CASES[case], {})[:3]
    sizes = {"hidden_size": 4 * head_size, "num_attention_heads": 4, "max_position_embeddings": 3000}
    sizes |= {"head_dim": head_size, "sliding_window": 200} if settings else {}
    encoder = encoders.Encoder(family, pooling, settings | sizes)
    folder = encoder.save(tmp_path / "folder")
    (folder / "sentence_bert_config.json").unlink()
    for lengths in [3000], [700, 3, 129, 16, 1000, 2, 300, 47]:
        texts = random_texts(lengths)
        commands = [context(4096, embeds=True), *(("add", *ids) for ids in texts), *[["take"]] * len(texts)]
        assert_matches(run(program, folder, *commands)[-len(texts) :], [encoder.expected(ids) for ids in texts])


@pytest.mark.of_host
def test_the_command_takes_lines_as_people_have_them(nibble, embed, bert, tmp_path):
    encoder, folder = bert
    texts = [TEXTS[1], [0, 2], TEXTS[2]]
    out = embed(folder, map(spelled, texts))
    assert out.dtype == np.float32 and np.allclose(np.linalg.norm(out, axis=1), 1)
    assert_matches(out, [encoder.expected(ids) for ids in texts])
    nibble("embed", folder, "-o", tmp_path / "b.npy", stdin=("\ufeff" + "\r\n".join(map(spelled, texts))).encode())
    assert np.array_equal(np.load(tmp_path / "b.npy"), out)
    assert embed(folder, []).shape == (0, 64)


@pytest.mark.of_host
def test_prompts_cuts_and_dimensions(embed, fails, bert, tmp_path):
    encoder, folder = bert
    [long] = random_texts([LIMIT + 20])
    short = encoder.expected([0, 5, 6, *long[1 : LIMIT - 3], 2])[:24]
    out = embed(folder, [spelled(long)], "--truncate", "--prompt", "query", "--dimensions", 24)
    assert_matches(out[0], short / np.linalg.norm(short))
    arguments = ["embed", folder, "-o", tmp_path / "no.npy"]
    words = f"line 2: the text has {LIMIT + 20} tokens, and the model takes at most {LIMIT}"
    fails(words, *arguments, stdin=f"w1\n{spelled(long)}".encode())
    fails('no prompt named "passage"', *arguments, "--prompt", "passage", stdin=b"w1")
    fails("does not generate", "run", folder, "w1")
    fails("quantizes only as it loads", "quantize", folder, "-o", tmp_path / "no.gguf")
    assert not list(tmp_path.glob("no.*"))


@pytest.mark.of_host
def test_a_pair_has_two_segments(embed, tmp_path):
    encoder, query = encoders.make("bert's scores"), TEXTS[6]
    out = embed(encoder.save(tmp_path / "folder"), map(spelled, TEXTS[1:3]), "--query", spelled(query))
    assert np.allclose(out, [encoder.expected(query + ids[1:], len(query)) for ids in TEXTS[1:3]], atol=1e-2)


@pytest.mark.of_host
def test_older_and_newer_folders(nibble, embed, bert, tmp_path):
    """The first BERT files' names and spare tensors, pooling by name, fewer dimensions, and no modules."""
    encoder, folder = bert[0], shutil.copytree(bert[1], tmp_path / "folder")
    tensors = load_file(folder / "model.safetensors")
    tensors = {
        f"bert.{k}".replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v
        for k, v in tensors.items()
    }
    spare = {"cls.predictions.bias": tensors["bert.pooler.dense.bias"].clone()}
    save_file(
        tensors | spare | {"bert.embeddings.position_ids": spare["cls.predictions.bias"].long()},
        folder / "model.safetensors",
    )
    write_json(folder / "1_Pooling/config.json", {"pooling_mode": "mean"})
    write_json(folder / "config_sentence_transformers.json", {"truncate_dim": 10})
    expected = np.array([encoder.expected(ids)[:10] for ids in TEXTS[1:3]])
    assert_matches(embed(folder, map(spelled, TEXTS[1:3])), expected / np.linalg.norm(expected, axis=1, keepdims=True))
    (folder / "modules.json").unlink()
    assert "so the mean is taken" in nibble("inspect", folder).stderr


@pytest.mark.of_host
@pytest.mark.parametrize(
    "file, change, words",
    [
        ("1_Pooling/config.json", {"pooling_mode_cls_token": True}, "another pooling"),
        ("1_Pooling/config.json", {"include_prompt": False}, "include_prompt"),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"model_type": "mpnet"}, "relative position bias"),
        ("config_sentence_transformers.json", {"default_prompt_name": "none"}, "no text for the prompt"),
        ("modules.json", [{"type": "a.Transformer"}, {"type": "a.Pooling", "path": "../x"}], "a folder inside its own"),
        ("modules.json", [{"type": "a.Transformer"}, {"type": "a.SpladePooling"}], "SpladePooling"),
    ],
)
def test_what_it_does_not_run_is_named(fails, bert, tmp_path, file, change, words):
    folder = shutil.copytree(bert[1], tmp_path / "folder")
    old = json.loads((folder / file).read_text())
    write_json(folder / file, old | change if isinstance(change, dict) else change)
    fails(words, "inspect", folder)


@pytest.mark.of_host
def test_a_decoder_with_no_output_matrix_says_why_it_cannot_embed(fails, tmp_path):
    folder = encoders.make("qwen3").save(tmp_path)
    write_json(folder / "sentence_bert_config.json", {"modality_config": {"text": {}, "message": {}}})
    fails("puts each text into the chat template", "inspect", folder)


@pytest.mark.of_host
def test_a_model_that_does_not_embed_says_so(fails, model, tmp_path):
    fails("does not embed", "embed", model, "-o", tmp_path / "out.npy", stdin=b"a")


SENTENCES = [
    "The blacksmith owes me forty gold pieces.",
    "Où est la bibliothèque ? 图书馆在哪里？ Где библиотека? 🙂",
    "",
    "A dragon was seen over the northern pass, three nights ago; nobody has crossed it since. " * 3,
]
REAL_MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]


@pytest.mark.long
def test_the_example_finds_the_memory(program):
    found = program("examples/memories", download(REAL_MODELS[0]), "Has any animal attacked your flock?").stdout
    assert found.startswith(b"Wolves took") and found.count(b"\n") == 2


@pytest.mark.long
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_models_match(embed, name):
    import torch
    from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

    folder = download(name)
    query = "Who owes me money?"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        if name.startswith("cross-encoder"):
            pairs = tokenizer([query] * len(SENTENCES), SENTENCES, padding=True, return_tensors="pt")
            expected = AutoModelForSequenceClassification.from_pretrained(folder)(**pairs).logits
            assert np.abs(embed(folder, SENTENCES, "--query", query) - expected.numpy()).max() < 1e-2
            return
        inputs = tokenizer(SENTENCES, padding=True, return_tensors="pt")
        rows = AutoModel.from_pretrained(folder)(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
        assert torch.cosine_similarity(rows.sum(1), torch.tensor(embed(folder, SENTENCES))).min() > 0.999
