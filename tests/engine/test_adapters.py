"""LoRA adapters, against peft."""

import json
from types import SimpleNamespace

import pytest
from accuracy import FLOAT_BOUND, INT8_BOUND, assert_matches, worst_row_error
from engine.scripts import context, logprob_error, run
from formats import layer_kinds
from formats.adapters import random_adapter, with_strength, write_llama_gguf
from formats.converter import convert
from formats.tiny_models import Tiny, reference_logits, reference_model, write_folder, write_gguf
from safetensors.torch import load_file, save_file

IDS = [(7 * i + 3) % 101 for i in range(40)]
TINY = Tiny(biases=True)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    path = write_gguf(folder / "model.gguf", TINY)
    model = reference_model(path)
    alphas = {"layers.1.mlp.up_proj": 20, "^model.layers.0.mlp.up_proj": 2}
    patterns = {"rank_pattern": {"v_proj": 3}, "alpha_pattern": alphas, "use_rslora": True}
    whole = random_adapter(model, folder / "whole")
    partial = random_adapter(model, folder / "partial", ["q_proj", "v_proj", "up_proj"], 1, **patterns)
    return SimpleNamespace(folder=folder, path=path, model=model, whole=whole, partial=partial)


@pytest.mark.webgpu("bare webgpu")
def test_logits_match(logits, backend, llama):
    expected = reference_logits(llama.whole, IDS)
    assert worst_row_error(reference_logits(llama.model, IDS), expected) > 20 * FLOAT_BOUND
    for flags in [], ["--step"]:
        assert_matches(logits(llama.path, IDS, "--lora", llama.folder / "whole", *flags), expected)


@pytest.mark.long
def test_either_container_goes_with_either(logits, llama, tmp_path):
    folder, adapter = write_folder(tmp_path / "folder", TINY, "F32"), write_llama_gguf(tmp_path / "a.gguf", llama.whole)
    expected = reference_logits(with_strength(llama.whole, 0.5), IDS)
    for model, lora in (folder, llama.folder / "whole"), (folder, adapter), (llama.path, adapter):
        assert_matches(logits(model, IDS, "--quant", "none", "--lora", lora, "--lora-strength", 0.5), expected)


@pytest.mark.long
@pytest.mark.parametrize("feed, bound", [(["--step"], FLOAT_BOUND), (["--batch", 4], INT8_BOUND), ([], INT8_BOUND)])
def test_beside_quantized_weights(logits, backend, has_gpu, tmp_path, feed, bound):
    """Where a joined matrix has several types."""
    if feed == ["--batch", 4] and not has_gpu:
        pytest.skip("needs a real GPU")
    tiny = Tiny(width=1024, ffn=1536, heads=8) if has_gpu else Tiny(layers=1)
    path = write_gguf(tmp_path / "model.gguf", tiny, {"default": "Q4_0", "attn_v": "Q8_0", "ffn_up": "Q4_1"})
    adapted = random_adapter(reference_model(path), tmp_path / "adapter", r=16, lora_alpha=16)
    assert_matches(logits(path, IDS, "--lora", tmp_path / "adapter", *feed), reference_logits(adapted, IDS), bound)


@pytest.mark.long
@pytest.mark.parametrize("case", ["qwen3.5", "phi4-mini", "gemma4", "gemma4 e", "lfm2", "qwen3.5 mixture"])
def test_other_families(logits, backend, has_gpu, tmp_path, case):
    if case not in ("qwen3.5", "phi4-mini") and not has_gpu:
        pytest.skip("needs a real GPU")
    model = layer_kinds.make(case)
    model.save_pretrained(tmp_path / "folder")
    linear = [name for name, part in model.named_modules() if type(part).__name__ == "Linear" and ".layers." in name]
    adapted = random_adapter(model, tmp_path / "adapter", [name for name in linear if "expert_gate" not in name])
    ids = layer_kinds.clear_ids(adapted)
    for path in tmp_path / "folder", convert(tmp_path / "folder", tmp_path / "model.gguf"):
        for feed in [[], ["--step"]][: 1 + has_gpu]:
            out = logits(path, ids, "--quant", "none", "--lora", tmp_path / "adapter", *feed)
            assert_matches(out, reference_logits(adapted, ids), note=path.name)


@pytest.mark.parametrize("room, sliced", [(2, False), pytest.param(1, True, marks=pytest.mark.long)])
def test_sequences_with_different_adapters_share_a_batch(program, backend, llama, room, sliced):
    """They have one prompt, whose first page only those with the same adapter and strength may share."""
    chosen = [(0, 1), (1, 1), (0, -0.5), (0, 0)]
    commands = [context(512, 5, room, sliced=sliced), *(("adapter", llama.folder / a) for a in ("whole", "partial"))]
    commands += [("use", i, *choice) for i, choice in enumerate(chosen)]
    commands += [*(("assign", i, *IDS) for i in range(4)), ("generate", 6, 0, 1, 2, 3)]
    commands += [("use", 4, 1, 1), ("assign", 4, *IDS), ("generate", 6, 4), ("use", 4, 1, 2), ("generate", 3, 4)]
    answers = run(program, llama.path, *commands)
    replies = [*answers[-6], *answers[-3], *answers[-1]]
    models = [llama.whole, llama.partial, with_strength(llama.whole, -0.5), llama.model]
    for reply, model in zip(replies, [*models, llama.partial, with_strength(llama.partial, 2)], strict=True):
        assert logprob_error(reply, model) < 0.02
    assert [reply["reused"] for reply in replies] == [0, 0, 0, 0, 32, 32]


@pytest.mark.of_host
def test_a_saved_state_knows_its_adapter(program, llama, tmp_path):
    start = [context(adapters=1), ("adapter", llama.folder / "whole"), ("use", 0, 0, 1)]
    run(program, llama.path, *start, ("assign", 0, *IDS), ("save", 0, tmp_path / "state"))
    again = [("restore", 0, tmp_path / "state"), ("generate", 3, 0)]
    answers = run(program, llama.path, *start, *again, ("use", 0, 0, 0), *again)
    assert answers[3] is True and logprob_error(answers[4][0], llama.whole) < 0.02
    assert answers[6] is False and logprob_error(answers[7][0], llama.model) < 0.02
    assert "another adapter" in answers.warnings


@pytest.mark.of_host
def test_what_does_not_fit_is_named(program, llama, tmp_path):
    config = json.loads((llama.folder / "whole/adapter_config.json").read_text())
    tensors = load_file(llama.folder / "whole/adapter_model.safetensors")
    name = "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"
    faults = {
        "use_dora": ({"use_dora": True}, {}),
        "peft_type": ({"peft_type": "IA3"}, {}),
        "pissa": ({"init_lora_weights": "pissa_niter_4"}, {}),
        "with astra": ({"init_lora_weights": "astra"}, {}),
        "with lora_ga": ({"init_lora_weights": "lora_ga"}, {}),
        "alpha_pattern": ({"alpha_pattern": {"q_.*": 3}}, {}),
        "is 6 x 32, but this model calls for 6 x 64": ({}, {name: tensors[name][:, :32].clone()}),
        "not finite": ({}, {name: tensors[name] / 0}),
        "lm_head.lora_A.weight has no place": ({}, {"base_model.model.lm_head.lora_A.weight": tensors[name].clone()}),
        "only one of the two": ({}, {name: None}),
    }
    for i, (settings, changed) in enumerate(faults.values()):
        (tmp_path / str(i)).mkdir()
        (tmp_path / f"{i}/adapter_config.json").write_text(json.dumps(config | settings))
        kept = {key: value for key, value in (tensors | changed).items() if value is not None}
        save_file(kept, tmp_path / f"{i}/adapter_model.safetensors")
    paths = {words: tmp_path / str(i) for i, words in enumerate(faults)}
    paths |= {"not a LoRA adapter": llama.path, "does not exist": tmp_path / "none", "neither": tmp_path}
    last = [("adapter", llama.folder / "whole"), context(), ("use", 0, 0, 1)]
    answers = run(program, llama.path, *(("adapter", path) for path in paths.values()), *last)
    for words, answer in zip([*paths, "`adapters`"], [*answers[:-3], answers[-1]], strict=True):
        assert words in answer["error"]
