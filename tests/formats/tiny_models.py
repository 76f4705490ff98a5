"""Small random Llama models in both containers, and transformers holding the weights that nibble runs.

    tiny = Tiny(layers=3, biases=True, gains={"ffn_down": 1e5})
    path = write_gguf(tmp_path / "tiny.gguf", tiny, {"default": "Q4_0", "output": "Q8_0"})
    expected = reference_logits(reference_model(path), [1, 2, 3])

Roles have GGUF's names: the keys of HF_NAMES. A model has the same weights in both containers, up to the rounding of
their types; only the types in FACTORS differ. The gguf package is needed only for GGUF files and for quantizing.
"""

import json
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

HF_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
FLOAT_TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
BLOCK_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]
# Where a block has its f16 factors, and their ratios. A second one centres the codes.
FACTORS = {"Q2_K": ([-2, -1], [1, 1.5]), "Q4_K": ([0, 1], [1, 7.5]), "Q5_K": ([0, 1], [1, 15.5])}
FACTORS |= {"Q3_K": ([-1], [1]), "Q6_K": ([-1], [1]), "IQ4_NL": ([0], [1]), "IQ4_XS": ([0], [1])}
FACTORS |= dict.fromkeys(["IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S"], ([0], [1]))
SMALL_TYPES = ["IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M", "MXFP4", "NVFP4"]
LINEAR_ROPE = {"rope_type": "linear", "factor": 4.0}
# With an original context this short, even a head of 16 has pairs that are kept, blended and slowed.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}


@dataclass(frozen=True)
class Tiny:
    layers: int = 2
    width: int = 64  # transformers wants a multiple of heads, whatever the head size
    ffn: int = 96
    heads: int = 4
    kv_heads: int = 2
    head_size: int | None = None  # width / heads
    vocabulary: int = 101
    context: int = 512
    tied: bool = False
    biases: bool = False
    rope_base: float = 10000.0
    rope_scaling: dict | None = None  # such as LINEAR_ROPE or LLAMA3_ROPE
    gains: dict = field(default_factory=dict)  # by role; at 1 a matrix gives outputs of about unit size
    seed: int = 0

    def config(self):
        return LlamaConfig(
            architectures=["LlamaForCausalLM"],
            num_hidden_layers=self.layers,
            hidden_size=self.width,
            intermediate_size=self.ffn,
            num_attention_heads=self.heads,
            num_key_value_heads=self.kv_heads,
            head_dim=self.head_size,
            vocab_size=self.vocabulary,
            max_position_embeddings=self.context,
            rms_norm_eps=1e-5,
            tie_word_embeddings=self.tied,
            attention_bias=self.biases,
            mlp_bias=self.biases,
            rope_parameters={"rope_type": "default", "rope_theta": self.rope_base} | (self.rope_scaling or {}),
        )

    def weights(self):
        """f32 arrays by GGUF name, with the rows of Q and K in Hugging Face's order."""
        return {name: self._random(name, shape) for name, shape in tensor_shapes(self.config()).items()}

    def _random(self, name, shape):
        rng, role = _rng(self.seed, name), role_of(name)
        if role.endswith("norm"):
            values = rng.uniform(0.5, 1.5, shape)
        elif name.endswith("bias"):
            values = rng.normal(0, 0.3, shape)
        else:
            # Larger Q and K make attention sharp, so that a wrong position or head changes the logits.
            values = rng.normal(0, (1.5 if role in ("attn_q", "attn_k") else 1) / shape[1] ** 0.5, shape)
        return (values * self.gains.get(role, 1)).astype(np.float32)


def _rng(seed, name):
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def role_of(name):
    return name.split(".")[-2]


def hf_name(name):
    *block, role, suffix = name.split(".")
    return (f"model.layers.{block[1]}." if block else "") + f"{HF_NAMES[role]}.{suffix}"


def tensor_shapes(config):
    """The shape of every tensor of a model, by GGUF name."""
    width, ffn = config.hidden_size, config.intermediate_size
    q, kv = config.num_attention_heads * config.head_dim, config.num_key_value_heads * config.head_dim
    shapes = {"token_embd.weight": (config.vocab_size, width), "output_norm.weight": (width,)}
    if not config.tie_word_embeddings:
        shapes["output.weight"] = (config.vocab_size, width)
    attention = {"attn_q": (q, width), "attn_k": (kv, width), "attn_v": (kv, width), "attn_output": (width, q)}
    feed_forward = {"ffn_gate": (ffn, width), "ffn_up": (ffn, width), "ffn_down": (width, ffn)}
    for layer in range(config.num_hidden_layers):
        for role, shape in ({"attn_norm": (width,), "ffn_norm": (width,)} | attention | feed_forward).items():
            shapes[f"blk.{layer}.{role}.weight"] = shape
            if (role in attention and config.attention_bias) or (role in feed_forward and config.mlp_bias):
                shapes[f"blk.{layer}.{role}.bias"] = shape[:1]
    return shapes


def halves_to_pairs(name, values, head_size):
    """From Hugging Face's order of the rows of Q and K to GGUF's, in which nibble also reads them."""
    if role_of(name) not in ("attn_q", "attn_k"):
        return values
    return values.reshape(-1, 2, head_size // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def pairs_to_halves(name, values, head_size):
    if role_of(name) not in ("attn_q", "attn_k"):
        return values
    return values.reshape(-1, head_size // 2, 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def write_folder(path, tiny, dtype="BF16", shards=1, tokenizer=None):
    """Writes a Hugging Face folder and returns its path. `tokenizer` is a folder to copy one from."""
    path = Path(path)
    tiny.config().save_pretrained(path)
    tensors = {hf_name(name): torch.from_numpy(w).to(FLOAT_TYPES[dtype]) for name, w in tiny.weights().items()}
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    files = files if shards > 1 else ["model.safetensors"]
    places = {name: files[i % shards] for i, name in enumerate(tensors)}
    for file in files:
        save_file({name: w for name, w in tensors.items() if places[name] == file}, path / file, {"format": "pt"})
    if shards > 1:
        (path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    if tokenizer:
        for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
            shutil.copyfile(Path(tokenizer) / name, path / name)
    return path


def write_gguf(path, tiny, types="F32", tokenizer=None, edit=None):
    """Writes a GGUF file and returns its path.

    `types` is one type for every matrix, or a dict whose keys are tensors' names, roles or "default", looked up in that
    order. Vectors are F32, and a matrix whose rows are not whole blocks is an error. `tokenizer` is a folder with a
    byte-level BPE that splits text as SmolLM2's does. `edit` is called with the gguf.GGUFWriter before it writes.
    """
    return _write_gguf(path, tiny.config(), tiny.weights(), types, tokenizer, edit)


def folder_to_gguf(folder, path, types="Q8_0"):
    """Writes a real Llama folder such as SmolLM2's, with its tokenizer, as a GGUF file. K-quants would be random."""
    config, weights = _read_folder(folder)
    return _write_gguf(path, config, dict(weights), types, folder, None)


def _write_gguf(path, config, weights, types, tokenizer, edit):
    import gguf

    types = {"default": types} if isinstance(types, str) else types
    writer = gguf.GGUFWriter(path, "llama")
    _add_settings(writer, config)
    if tokenizer:
        _add_tokenizer(writer, Path(tokenizer), config.vocab_size)
    else:
        writer.add_tokenizer_model("none")
    for name, values in weights.items():
        kind = types.get(name) or types.get(role_of(name)) or types.get("default", "F32")
        kind = gguf.GGMLQuantizationType[kind if values.ndim == 2 else "F32"]
        values = np.ascontiguousarray(halves_to_pairs(name, values, config.head_dim))
        writer.add_tensor(name, blocks_of(values, kind), raw_dtype=kind)
    if edit:
        edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def blocks_of(values, kind):
    """gguf cannot make some types: these have random codes, and factors that give them the size of `values`."""
    import gguf

    if kind.name == "F8_E4M3":
        return torch.tensor(values).to(torch.float8_e4m3fn).view(torch.uint8).numpy()
    if kind.name not in (*FACTORS, "IQ1_M", "NVFP4"):
        return gguf.quantize(values, kind)
    rng = np.random.default_rng(zlib.crc32(values.tobytes()))
    blocks = rng.integers(0, 256, gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    halves = blocks.view("<f2").reshape(-1, gguf.GGML_QUANT_SIZES[kind][1] // 2)
    if kind.name == "NVFP4":  # scales from 2^-7, which is subnormal, to 2^-5
        halves.view(np.uint8)[:, :4] = rng.integers(4, 17, (len(halves), 4))
        return blocks
    places, ratios = FACTORS.get(kind.name, (None, [1]))
    factors = np.outer(rng.choice([-1, 1], len(halves)) * rng.uniform(0.5, 1.5, len(halves)), ratios)

    def put(factors):
        if places:
            halves[:, places] = factors
        else:  # IQ1_M has a quarter of it at the top of each of its last four halves
            quarters = factors.astype("<f2").view("<u2") >> np.uint16([0, 4, 8, 12]) << 12
            halves.view("<u2")[:, -4:] = halves.view("<u2")[:, -4:] & 0xFFF | quarters

    put(factors)
    put(factors * values.std() / gguf.dequantize(blocks, kind).std())
    return blocks


def _add_settings(writer, config):
    import gguf

    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_vocab_size(config.vocab_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    rope = config.rope_parameters
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif rope["rope_type"] != "default":
        unscaled, _ = LlamaRotaryEmbedding.compute_default_rope_parameters(config)
        writer.add_tensor("rope_freqs.weight", (unscaled / LlamaRotaryEmbedding(config).inv_freq).numpy())


def _add_tokenizer(writer, folder, vocabulary):
    from gguf import TokenType

    spec = json.loads((folder / "tokenizer.json").read_text())
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    entries = [(f"[PAD{i}]", TokenType.UNUSED) for i in range(vocabulary)]
    for text, i in spec["model"]["vocab"].items():
        entries[i] = text, TokenType.NORMAL
    for added in spec["added_tokens"]:
        entries[added["id"]] = added["content"], TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
    tokens = [text for text, _ in entries]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([int(kind) for _, kind in entries])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in spec["model"]["merges"]])
    writer.add_bos_token_id(tokens.index(settings["bos_token"]))
    writer.add_eos_token_id(tokens.index(settings["eos_token"]))
    writer.add_add_bos_token(settings.get("add_bos_token", False))
    if "chat_template" in settings:
        writer.add_chat_template(settings["chat_template"])


def _read_folder(folder):
    """The settings, and the tensors as (GGUF name, f32 array)."""
    config = LlamaConfig.from_pretrained(folder)
    opened = [safe_open(file, "pt") for file in Path(folder).glob("model*.safetensors")]
    files = {name: file for file in opened for name in file.keys()}  # noqa: SIM118 (it is no dict)
    config.tie_word_embeddings = "lm_head.weight" not in files
    names = {name: hf_name(name) for name in tensor_shapes(config)}
    return config, ((name, files[key].get_tensor(key).float().numpy()) for name, key in names.items())


def _gguf_config(reader, tensors):
    def get(key, default=None):
        found = reader.get_field("llama." + key)
        return found.contents() if found else default

    rope = {"rope_type": "default", "rope_theta": get("rope.freq_base", 10000.0)}
    if get("rope.scaling.type", "linear") == "linear" and get("rope.scaling.factor"):
        rope |= {"rope_type": "linear", "factor": get("rope.scaling.factor")}
    return LlamaConfig(
        num_hidden_layers=get("block_count"),
        hidden_size=get("embedding_length"),
        intermediate_size=get("feed_forward_length"),
        num_attention_heads=get("attention.head_count"),
        num_key_value_heads=get("attention.head_count_kv"),
        head_dim=get("attention.key_length"),
        vocab_size=int(tensors["token_embd.weight"].shape[1]),
        max_position_embeddings=get("context_length"),
        rms_norm_eps=get("attention.layer_norm_rms_epsilon"),
        tie_word_embeddings="output.weight" not in tensors,
        attention_bias="blk.0.attn_q.bias" in tensors,
        mlp_bias="blk.0.ffn_up.bias" in tensors,
        rope_parameters=rope,
    )


def _as_run(name, values, quant):
    """A float tensor after nibble has quantized it."""
    assert quant in ("q4", "q8", "none"), quant
    if quant == "none" or values.ndim == 1 or values.shape[1] % 32:
        return values
    import gguf

    kind = gguf.GGMLQuantizationType["Q4_0" if quant == "q4" and name.startswith("blk.") else "Q8_0"]
    return gguf.dequantize(gguf.quantize(values, kind), kind)


def _read_gguf(path, quant):
    import gguf

    reader = gguf.GGUFReader(path)
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    config = _gguf_config(reader, tensors)
    divisors = np.array(tensors.pop("rope_freqs.weight").data) if "rope_freqs.weight" in tensors else 1.0

    def decode(name, tensor):
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        values = _as_run(name, values, quant) if tensor.tensor_type.name in FLOAT_TYPES else values
        return name, pairs_to_halves(name, values, config.head_dim)

    with ThreadPoolExecutor() as pool:
        return config, pool.map(decode, tensors, tensors.values()), divisors


def reference_model(path, quant=None, dtype=torch.float64, device="cpu"):
    """transformers' Llama with the weights that nibble runs at `quant`: by default a folder at q4, a GGUF as stored.

    Even in float64, transformers works out norms and rope's angles in float32.
    """
    if Path(path).is_dir():
        config, stored = _read_folder(path)
        weights, divisors = ((name, _as_run(name, values, quant or "q4")) for name, values in stored), 1.0
    else:
        config, weights, divisors = _read_gguf(path, quant or "none")
    state = {hf_name(name): torch.tensor(values, dtype=dtype, device=device) for name, values in weights}
    state.setdefault("lm_head.weight", state["model.embed_tokens.weight"])
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    model.load_state_dict(state, assign=True)
    model.model.rotary_emb = LlamaRotaryEmbedding(config)
    model.model.rotary_emb.inv_freq /= torch.as_tensor(divisors)
    return model.to(device).eval().requires_grad_(False)


def reference_logits(model, ids):
    """An array [ids, vocabulary]."""
    return model(torch.tensor([list(ids)], device=model.device)).logits[0].cpu().numpy()
