"""Quantized folders against the libraries that wrote them: the weights, the logits, and what is refused."""

import json

import numpy as np
import pytest
import torch
from accuracy import FLOAT_BOUND, INT8_BOUND, assert_matches
from formats import layer_kinds, packers
from formats.converter import convert
from formats.families import random_model
from formats.programs import BAD_FILE, UNSUPPORTED, assert_refused, dump
from formats.tiny_models import halves_to_pairs, hf_name, reference_logits
from safetensors import safe_open
from safetensors.torch import load_file, save_file

IDS = np.random.default_rng(0).integers(0, 101, 18).tolist()
SIZES = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1}
HEAD_SIZE = 32

# Most have one prepared form, f16 scales with zeros in groups of 32, which spares lavapipe from compiling for each.
CASES = {
    "compressed": (packers.compressed, {"size": 128, "dtype": torch.bfloat16, "max_shard_size": "20KB"}),
    "compressed by channel": (packers.compressed, {"size": None, "dtype": torch.bfloat16}),
    "compressed with zeros": (packers.compressed, {"symmetric": False}),
    "compressed in activation order": (packers.compressed, {"symmetric": False, "ordered": "joined"}),
    "gptq v1": (packers.gptq, {}),
    "gptq v2": (packers.gptq, {"version": 2}),
    "gptq by row": (packers.gptq, {"size": -1, "symmetric": True}),
    "gptq desc_act": (packers.gptq, {"ordered": "joined"}),
    "gptq with an order for each matrix": (packers.gptq, {"ordered": "apart"}),
    "awq": (packers.awq, {}),
    "mlx": (packers.mlx, {"k_proj": {"group_size": 32, "bits": 4}}),
    "torchao unpacked": (packers.torchao_unpacked, {}),
    "torchao plain": (packers.torchao_plain, {}),
    "torchao tiled": (packers.torchao_tiled, {}),
}
CASES |= {
    "gptq of 8 bits": (packers.gptq, {"bits": 8}),
    "mlx of 8 bits": (packers.mlx, {"bits": 8}),
    "nf4": (packers.nf4, {}),
    "fp8": (packers.fp8, {}),
    "nvfp4": (packers.compressed_floats, {"preset": "NVFP4A16"}),
}
# These have layouts that are among those above.
ALIKE = {
    "gptq v2 of 8 bits": (packers.gptq, {"bits": 8, "version": 2}),
    "nf4 with plain scales": (packers.nf4, {"nested": False}),
    "fp8 by row": (packers.compressed_floats, {"preset": "FP8_DYNAMIC"}),
    "mxfp4": (packers.compressed_floats, {"preset": "MXFP4A16"}),
}
# These have GPTQ's layouts, so the logits of one are enough.
AUTO_ROUND = {
    "auto-round": (packers.auto_round, {}),
    "auto-round with zeros": (packers.auto_round, {"symmetric": False}),
    "auto-round in its own packing": (packers.auto_round, {"packing": "auto_round", "symmetric": False}),
}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """A folder, the library's weights, and transformers holding those."""
    packers.find_libraries()
    made = {}

    def get(case, family="llama", **sizes):
        if case == "torchao tiled" and not torch.cuda.is_available():
            pytest.skip("needs a real GPU, and PyTorch with CUDA")
        key = case, family, *sizes.items()
        if key not in made:
            model, folder = random_model(family, **SIZES | sizes), tmp_path_factory.mktemp("packed")
            packer, settings = (CASES | ALIKE | AUTO_ROUND)[case]
            weights = packer(model, folder, **settings)
            model.double().load_state_dict(model.state_dict() | weights)
            made[key] = folder, weights, model
        return made[key]

    return get


@pytest.fixture
def check(backend, logits):
    def run(folder, model, *flags, bound=FLOAT_BOUND):
        assert_matches(logits(folder, IDS, *flags), reference_logits(model, IDS), bound)

    return run


@pytest.mark.parametrize("case", CASES | ALIKE | AUTO_ROUND)
def test_weights_equal_the_librarys(build, packed, case):
    """Ours are exact, and are rounded here as the library rounds its own."""
    folder, weights, _ = packed(case)
    _, tensors = dump(build, folder)
    compared = [name for name in tensors if hf_name(name) in weights]
    assert len(compared) >= 7
    for name in compared:
        theirs = weights[hf_name(name)]
        ours = torch.tensor(tensors[name].floats()).reshape(theirs.shape).to(theirs.dtype).float().numpy()
        slack = 1e-7 if theirs.dtype == torch.float32 else 0
        np.testing.assert_allclose(ours, halves_to_pairs(name, theirs.float().numpy(), HEAD_SIZE), 0, slack)


@pytest.mark.long
@pytest.mark.parametrize("case", [*CASES, "auto-round"])
def test_logits_match(check, packed, has_gpu, case):
    folder, _, model = packed(case)
    check(folder, model, "--step")
    for batch in (18, 3) if has_gpu else [18] * case.endswith("each matrix"):
        check(folder, model, "--batch", batch, bound=INT8_BOUND)


@pytest.mark.long
def test_biases_follow_their_rows(check, packed):
    folder, _, model = packed("gptq desc_act", mlp_bias=True)
    check(folder, model, "--step")


@pytest.mark.long
def test_experts_in_mxfp4(check, tmp_path):
    model, folder = layer_kinds.make("gpt-oss", num_hidden_layers=1, num_experts_per_tok=4), tmp_path / "folder"
    model.load_state_dict(model.state_dict() | packers.mxfp4_experts(model, folder))
    for path in (folder, convert(folder, tmp_path / "model.gguf")):
        check(path, model, "--step")


@pytest.mark.long
@pytest.mark.parametrize("case", ["qwen3.5", "lfm2 mixture", "qwen3 mixture"])
def test_other_kinds_of_layer(check, tmp_path, case):
    """With every expert in use, so that no choice can be a close one."""
    packers.find_libraries()
    model = layer_kinds.make(case, num_experts_per_tok=4)
    weights = packers.gptq(model, tmp_path)
    model.load_state_dict(model.state_dict() | weights)
    check(tmp_path, model, "--step")


def test_stacked_matrices_load_in_pieces(check, packed):
    folder, _, model = packed("gptq desc_act", "phi3", intermediate_size=1248)
    check(folder, model, "--step", "--max-binding", 65536)


def rewrite(source, folder, settings=None, edit=None):
    """A copy in one file, with some quantization settings or tensors changed."""
    tensors, metadata = {}, {}
    for file in source.glob("*.safetensors"):
        tensors |= {name: w.clone() for name, w in load_file(file).items()}
        metadata |= safe_open(file, "pt").metadata() or {}
    config = json.loads((source / "config.json").read_text())
    config["quantization" if "quantization" in config else "quantization_config"] |= settings or {}
    if edit:
        edit(tensors, metadata)
    save_file(tensors, folder / "model.safetensors", metadata)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_an_old_gptq_folder(build, packed, tmp_path):
    """Its settings have a file of their own, and every matrix has a bias."""
    source = packed("gptq v1")[0]
    rewrite(source, tmp_path, edit=lambda t, _: t.update({UP + "bias": torch.zeros(128, dtype=torch.float16)}))
    config = json.loads((tmp_path / "config.json").read_text())
    del config["quantization_config"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "quantize_config.json").write_text('{"bits": 4, "group_size": 32, "model_name_or_path": null}')
    _, tensors = dump(build, tmp_path)
    assert not tensors.pop("blk.0.ffn_up.bias").floats().any()
    assert tensors == dump(build, source)[1]


@pytest.mark.parametrize(
    "case, settings",
    [
        ("gptq v1", {}),
        ("gptq desc_act", {"packing_format": "auto_round:gptq", "backend": "auto", "act_bits": 16}),
        ("gptq v2", {"packing_format": "auto_round:gptqmodel"}),
        ("awq", {"packing_format": "auto_round:auto_awq"}),
        ("gptq v1", {"quant_method": "intel/auto-round", "backend": "auto_round:gptq:exllamav2"}),
        ("gptq v2", {"quant_method": "intel/auto-round", "backend": "auto_round:exllamav2"}),
    ],
)
def test_auto_round_names_the_other_packings(build, packed, tmp_path, case, settings):
    source = packed(case)[0]
    assert dump(build, rewrite(source, tmp_path, {"quant_method": "auto-round"} | settings)) == dump(build, source)


def test_floats_ignore_a_leftover_settings_file(build, tmp_path):
    random_model("llama", **SIZES).save_pretrained(tmp_path)
    before = dump(build, tmp_path)
    (tmp_path / "quantize_config.json").write_text('{"bits": 8}')
    assert dump(build, tmp_path) == before


def group(**weights):
    return {"config_groups": {"group_0": {"weights": weights}}}


def test_an_asymmetric_model_needs_its_zeros(build, packed, tmp_path):
    folder = rewrite(packed("compressed")[0], tmp_path, group(symmetric=False, group_size=128))
    assert_refused(build, folder, BAD_FILE, "weight_zero_point")


@pytest.mark.parametrize(
    "case, settings, words",
    [
        ("awq", {"quant_method": "hqq"}, "(hqq)"),
        ("nf4", {"bnb_4bit_quant_type": "fp4"}, '"fp4"'),
        ("nf4", {"load_in_8bit": True}, "load_in_8bit"),
        ("fp8", {"fmt": "e5m2"}, '"e5m2"'),
        ("mlx", {"bits": 6}, "6 bits"),
        ("compressed", {"format": "marlin-24"}, '"marlin-24"'),
        ("awq", {"version": "gemv"}, '"gemv"'),
        ("gptq v1", {"bits": 3}, "3 bits"),
        ("gptq v1", {"checkpoint_format": "marlin"}, '"marlin"'),
        ("auto-round", {"packing_format": "auto_round:llm_compressor"}, '"auto_round:llm_compressor"'),
        ("auto-round", {"bits": 2}, "2 bits"),
        ("auto-round", {"data_type": "mx_fp"}, '"mx_fp"'),
        ("auto-round", {"extra_config": {"lm_head": {"act_bits": 8}}}, "act_bits is 8"),
        ("auto-round", {"rotation_config": {"hadamard_type": "random"}}, "rotation_config"),
        ("mlx", {"mode": "mxfp8"}, '"mxfp8"'),
        ("compressed", {"kv_cache_scheme": {"num_bits": 8}}, "kv_cache_scheme"),
        ("compressed", {"transform_config": {"config_groups": {}}}, "transform_config"),
        ("compressed", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparsity_config"),
        ("compressed", group(num_bits=8), "8 bits"),
        ("compressed", group(strategy="block"), '"block"'),
        ("compressed", {"config_groups": {"a": {"input_activations": {"num_bits": 8}}}}, "input_activations"),
    ],
)
def test_other_schemes_are_refused_by_name(build, packed, tmp_path, case, settings, words):
    assert_refused(build, rewrite(packed(case)[0], tmp_path, settings), UNSUPPORTED, words)


UP = "model.layers.0.mlp.up_proj."


def change(suffix, how):
    return lambda tensors, _: tensors.update({UP + suffix: how(tensors.get(UP + suffix)).contiguous()})


def describe(how):
    return lambda _, metadata: metadata.update({UP + "weight": how(metadata[UP + "weight"])})


@pytest.mark.parametrize(
    "case, edit, status, words",
    [
        ("awq", lambda t, _: t.pop(UP + "qzeros"), BAD_FILE, f"lacks tensor {UP}qzeros"),
        ("awq", change("qweight", lambda w: w.T), BAD_FILE, "does not have the shape of AWQ"),
        ("awq", change("scales", lambda w: w[:3]), BAD_FILE, "does not have the shape of AWQ"),
        ("awq", change("scales", lambda w: w.int()), UNSUPPORTED, "not of floats"),
        ("awq", change("qzeros", lambda w: w.float()), UNSUPPORTED, "qzeros is F32"),
        ("mlx", change("weight", lambda w: w[:, ::2]), UNSUPPORTED, "2 bits for each weight"),
        ("mlx", change("biases", lambda w: w.half()), UNSUPPORTED, "biases is F16"),
        ("gptq v1", change("g_idx", lambda w: w + 1), BAD_FILE, "column 96 is in group 4 of 4"),
        ("gptq v1", change("g_idx", lambda w: w * 0), BAD_FILE, "group 0 has more than its 32"),
        ("gptq v1", change("g_idx", lambda w: w[1:]), BAD_FILE, "needs to be 128 integers"),
        ("compressed", change("weight_shape", lambda w: w - 1), BAD_FILE, "says 127 x 127"),
        ("torchao unpacked", change("_weight_act_pre_scale", lambda _: torch.ones(128)), UNSUPPORTED, "act_pre_scale"),
        ("torchao unpacked", describe(lambda text: text.replace("IntxUn", "Odd")), UNSUPPORTED, "OddpackedToInt8"),
        ("torchao unpacked", describe(lambda text: text[:-1]), BAD_FILE, UP + "weight"),
        ("torchao unpacked", describe(lambda text: text + " " * 65536), BAD_FILE, "limit of 65536 bytes"),
        ("torchao unpacked", lambda _, m: m.clear(), BAD_FILE, "metadata does not describe"),
    ],
)
def test_damaged_tensors_are_named(build, packed, tmp_path, case, edit, status, words):
    assert_refused(build, rewrite(packed(case)[0], tmp_path, edit=edit), status, words)
