"""What each family makes of config.json, against its classes in transformers: defaults, and keys obeyed or ignored."""

import json
import struct

import numpy as np
import pytest
import torch
from accuracy import assert_matches
from building import ROOT
from formats import encoders, layer_kinds
from formats.families import SIZES, random_model
from formats.packers import edit_config
from formats.programs import UNSUPPORTED, assert_refused, settings_of
from formats.tiny_models import reference_logits
from transformers import AutoConfig, AutoModelForCausalLM

FAMILIES = ["llama", "mistral", "qwen2", "qwen3", "gemma3_text", "smollm3", "phi3"]
TOKENS = 12
SLIDING, FULL = "sliding_attention", "full_attention"
SMALL = SIZES | {"num_hidden_layers": 6, "head_dim": 16, "pad_token_id": None}


def write_hollow_folder(folder, config, device="cpu"):
    """A folder whose weights are a hole in their file, and the model that transformers makes of its config.json."""
    (folder / "config.json").write_text(json.dumps(config))
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), attn_implementation="eager")
    header, end = {}, 0
    scalars = [(name, buffer) for name, buffer in model.named_buffers() if name.endswith("layer_scalar")]
    for name, weight in [*model.named_parameters(), *scalars]:
        header[name] = {"dtype": "F16", "shape": weight.shape, "data_offsets": [end, end := end + 2 * weight.numel()]}
    text = json.dumps(header).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    return model


def observe_layers(model):
    """What each layer's attention is given as the model runs."""
    seen = []

    def observe(attention, _, inputs):
        cos, sin = (part[0, 1, : attention.head_dim // 2].numpy() for part in inputs["position_embeddings"])
        has_rope = getattr(attention, "use_rope", True)
        window = int((inputs["attention_mask"][0, 0, -1] == 0).sum())
        gain = attention.scaling * attention.head_dim**0.5 * (cos[0] ** 2 + sin[0] ** 2 if has_rope else 1)
        seen.append({"window": window, "rope": np.arctan2(sin, cos) * has_rope, "score_gain": gain})

    for layer in model.model.layers:
        layer.self_attn.register_forward_pre_hook(observe, with_kwargs=True)
    with torch.no_grad():
        model(torch.zeros(1, TOKENS, dtype=torch.long), use_cache=False)
    return seen


def test_the_guides_example_is_the_real_file():
    guide = "".join(page.read_text() for page in ROOT.glob("docs/contributing*.md"))
    assert (ROOT / "src/formats/families/qwen3.c").read_text() in guide


def test_every_family_is_listed():
    files = {path.stem for path in (ROOT / "src/formats/families").glob("*.c")} - {"family"}
    tested = {*FAMILIES, *(family for family, _ in layer_kinds.CASES.values()), "qwen_vl"}
    tested |= {family for family, *_ in encoders.CASES.values()}
    assert all(any(family.startswith(file) for family in tested) for file in files)


@pytest.mark.parametrize("family", ["qwen3_5_text", "qwen3_moe", "gemma2", "gemma4_text", "granite", "ministral3"])
def test_a_config_of_only_the_type_has_the_defaults_of_other_kinds_of_layer(build, tmp_path, family):
    model = write_hollow_folder(tmp_path, {"model_type": family}, "meta")
    by_default = settings_of(build, tmp_path)
    (tmp_path / "config.json").write_text(model.config.to_json_string(use_diff=False))
    assert by_default == settings_of(build, tmp_path)


@pytest.mark.parametrize("more", [{}, {"use_sliding_window": True}], ids=["alone", "with a window"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_config_of_only_the_type_has_the_familys_defaults(build, tmp_path, family, more):
    model = write_hollow_folder(tmp_path, {"model_type": family} | more, "meta")
    by_default = settings_of(build, tmp_path)
    (tmp_path / "config.json").write_text(model.config.to_json_string(use_diff=False))
    assert by_default == settings_of(build, tmp_path)


WINDOW, LINEAR = {"sliding_window": 5}, {"rope_type": "linear", "factor": 2.0}
TYPES = {"layer_types": [FULL, SLIDING, SLIDING, FULL, SLIDING, FULL]}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
# Each is tried on every family: most are some family's own keys, and leftovers in the others.
KEYS = {
    "window": WINDOW,
    "window in use": WINDOW | {"use_sliding_window": True, "max_window_layers": 4},
    "window not in use": WINDOW | {"use_sliding_window": False, "max_window_layers": 0},
    "types": WINDOW | TYPES | {"use_sliding_window": True},
    "pattern": WINDOW | {"sliding_window_pattern": 2},
    "no rope by interval": {"no_rope_layer_interval": 2},
    "no rope by list": WINDOW | {"no_rope_layers": [0, 1, 1, 0, 1, 1], "use_sliding_window": True},
    "bases": {"rope_theta": 500.0, "rope_local_base_freq": 70.0},
    "scalar": {"query_pre_attn_scalar": 50},
    "biases": {"attention_bias": True, "mlp_bias": True},
    "no biases": {"attention_bias": False, "mlp_bias": False},
    "activation": {"hidden_act": "gelu_pytorch_tanh", "hidden_activation": "silu"},
    "tied": {"tie_word_embeddings": True},
    "untied": {"tie_word_embeddings": False},
}
GEMMAS_OWN = {"final_logit_softcapping": 30.0, "attn_logit_softcapping": 50.0, "use_bidirectional_attention": True}
BY_TYPE = {FULL: {"rope_type": "default", "rope_theta": 300.0}, SLIDING: {"rope_type": "default", "rope_theta": 40.0}}
OWN_KEYS = {
    "llama": {"Gemma's": GEMMAS_OWN},
    "qwen2": {"Gemma's": GEMMAS_OWN},
    "smollm3": {"yarn": {"rope_scaling": YARN}, "types alone": WINDOW | TYPES},
    "mistral": {
        "no window": {"sliding_window": None},
        "types alone": WINDOW | TYPES,
        "ministral": WINDOW | TYPES | {"model_type": "ministral"},
    },
    "gemma3_text": {"both spellings of rope": {"rope_parameters": BY_TYPE, "rope_scaling": LINEAR}},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_keys_count_as_in_transformers(build, tmp_path, family):
    for name, keys in (KEYS | OWN_KEYS.get(family, {})).items():
        model = write_hollow_folder(tmp_path, {"model_type": family} | SMALL | keys)
        layers = settings_of(build, tmp_path)["layers"]
        for ours, theirs, module in zip(layers, observe_layers(model), model.model.layers, strict=True):
            assert min(ours["window"] or TOKENS, TOKENS) == theirs["window"], name
            np.testing.assert_allclose(ours["rope"], theirs["rope"], rtol=1e-5, err_msg=name)
            np.testing.assert_allclose(ours["score_gain"], theirs["score_gain"], rtol=1e-5, err_msg=name)
            assert ours["gelu"] == any("GELU" in type(part).__name__ for part in module.mlp.children()), name


@pytest.mark.parametrize(
    "family, keys",
    [
        ("gemma3_text", {"attn_logit_softcapping": 50.0}),
        ("gemma2", {"use_bidirectional_attention": True}),
        ("llama", {"is_causal": False}),
        ("qwen3", {"per_layer_config": {"1": {"rms_norm_eps": 0.1}}}),
    ],
)
def test_a_key_that_asks_for_more_is_refused(build, tmp_path, family, keys):
    write_hollow_folder(tmp_path, {"model_type": family} | SMALL, "meta")
    edit_config(tmp_path, keys)
    assert_refused(build, tmp_path, UNSUPPORTED, *keys)


@pytest.mark.long
@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_logits_past_the_window(logits, tmp_path, family):
    random_model(family).save_pretrained(tmp_path)
    edit_config(tmp_path, {"sliding_window": 9, "layer_types": [SLIDING, FULL]})
    model = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float64, use_cache=False).requires_grad_(False)
    ids = np.random.default_rng(0).integers(0, 101, 40).tolist()
    assert_matches(logits(tmp_path, ids, "--quant", "none"), reference_logits(model, ids))
