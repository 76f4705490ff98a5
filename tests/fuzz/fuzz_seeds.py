"""Good inputs for each target, kept small so that most mutations fall on their structure.

Each function takes a folder to work in, and yields inputs. fuzz.h says how one input holds several files.
"""

import base64
import io
import json
import struct
from dataclasses import replace

import gguf
import numpy as np
import safetensors.numpy
from chat.test_grammars import SUMS
from chat.test_schemas import CONDITION, DRAFT_4, EITHER, ZOD, Formats, Record, Tree
from formats import encoders
from formats.tiny_models import BLOCK_TYPES, LINEAR_ROPE, LLAMA3_ROPE, Tiny, hf_name, write_folder, write_gguf
from text import encoder_samples, text_samples
from text.template_samples import EXPRESSIONS, STATEMENTS, TEMPLATES
from tokenizers import Tokenizer

NARROW = Tiny(layers=1, width=8, ffn=8, heads=1, kv_heads=1, vocabulary=3, tied=True)
WIDE = replace(NARROW, width=32)  # for whole blocks
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LONGROPE = YARN | {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0] * 4}


def join(*files):
    return b"<NEXT FILE>".join(json.dumps(file).encode() if isinstance(file, dict) else file for file in files)


def ones(*shape, dtype=np.float16):
    return np.ones(shape, dtype)


def gguf_seeds(folder):
    def write(tiny, types="F16", keys=(), tensors=(), family="llama"):
        def edit(writer):
            for key, value in dict(keys).items():
                writer.kv_data[0][key] = gguf.GGUFValue(value, gguf.GGUFValueType.get_type(value))
            writer.kv_data[0] = {key.replace("llama", family): value for key, value in writer.kv_data[0].items()}
            writer.kv_data[0]["general.architecture"].value = family
            for name in tensors:
                writer.add_tensor(f"{name}.weight", ones(4 if "rope" in name else 8, dtype=np.float32))

        return write_gguf(folder / "m.gguf", tiny, types, edit=edit).read_bytes()

    yield write(replace(NARROW, layers=2, tied=False, biases=True, rope_scaling=LLAMA3_ROPE), "F32")
    yield write(replace(NARROW, rope_scaling=LINEAR_ROPE), "BF16", {"general.alignment": 32, "names": ["a", "bc"]})
    yield write(NARROW, keys={"llama.rope.scaling.type": "yarn", "llama.rope.scaling.factor": 4.0}, family="smollm3")
    longrope = ["rope_factors_long", "rope_factors_short"]
    yield write(NARROW, keys={"llama.rope.scaling.original_context_length": 64}, tensors=longrope)
    norms = [f"blk.0.{name}_norm" for name in ("attn_q", "attn_k", "post_attention", "post_ffw")]
    yield write(NARROW, tensors=norms[:2], family="qwen3")
    yield write(NARROW, keys={"llama.attention.sliding_window": 4}, tensors=norms, family="gemma3")
    yield write(replace(WIDE, ffn=32), {"default": "Q4_0", "token_embd": "F16"})
    for kind in BLOCK_TYPES:
        yield write(replace(NARROW, width=4, head_size=8, ffn=256), {"default": "F16", "ffn_down": kind})
    second = gguf.GGUFWriter(folder / "second.gguf", "llama")
    second.add_uint16("split.no", 1)
    second.add_uint16("split.count", 2)
    second.add_tensor("output.weight", ones(3, 8))
    second.write_header_to_file()
    second.write_kv_data_to_file()
    second.write_tensors_to_file()
    second.close()
    yield join(write(NARROW, keys={"split.no": 0, "split.count": 2}), (folder / "second.gguf").read_bytes())


def without_length(file):
    end = 8 + struct.unpack_from("<Q", file)[0]
    return file[8:end] + b"\0" + file[end:]


def packed_matrices():
    """Each scheme's settings, tensors and metadata for 8 rows of 32, in groups of 16.

    The schemes' own libraries, in formats/packers.py, take too long to import for a short run.
    """

    def words(*shape):
        return ones(*shape, dtype=np.int32)

    groups, scales = np.arange(32, dtype=np.int32) % 2, ones(8, 2)
    four = {"bits": 4, "group_size": 16}
    gptq = {"qweight": words(4, 8), "scales": ones(2, 8), "qzeros": words(2, 1)}
    yield four | {"quant_method": "gptq", "checkpoint_format": "gptq_v2"}, gptq | {"g_idx": groups}, None
    yield four | {"quant_method": "awq", "version": "gemm"}, gptq | {"qweight": words(32, 1)}, None
    yield four | {"quant_method": "mlx"}, {"weight": words(8, 4), "scales": scales, "biases": scales}, None
    group = {"weights": {"num_bits": 4, "type": "int", "symmetric": False, "strategy": "group", "group_size": 16}}
    tensors = {"packed": words(8, 4), "scale": scales, "zero_point": words(1, 2), "g_idx": groups}
    tensors = {f"weight_{name}": array for name, array in (tensors | {"shape": np.int64([8, 32])}).items()}
    yield {"quant_method": "compressed-tensors", "config_groups": {"a": group}}, tensors, None
    for kind, tensors in {
        "Int4Tensor": {"qdata": ones(8, 16, dtype=np.uint8), "scale": ones(2, 8), "zero_point": ones(2, 8)},
        "Int4TilePackedTo4dTensor": {"qdata": words(1, 8, 32, 4), "scale_and_zero": ones(64, 8, 2)},
        "IntxUnpackedToInt8Tensor": {
            "qdata": ones(8, 32, dtype=np.int8),
            "scale": scales,
            "zero_point": ones(8, 2, dtype=np.int8),
        },
    }.items():
        about = {"_type": kind, "_data": {"block_size": [1, 16], "target_dtype": {"_data": "int4"}}}
        yield {"quant_method": "torchao"}, {f"_weight_{name}": array for name, array in tensors.items()}, about


def embedder_and_adapter_seeds(llama, folder):
    """`llama` has the first three of a folder's files."""
    modules = [("", "Transformer"), ("1", "Pooling"), ("2", "Dense"), ("3", "Normalize")]
    listed = json.dumps([{"path": path, "type": f"models.{kind}"} for path, kind in modules]).encode()
    dense = without_length(safetensors.numpy.save({"linear.weight": ones(4, 8), "linear.bias": ones(4)}))
    prompts = {"prompts": {"query": "q: "}, "default_prompt_name": "query"}
    yield join(llama, b"", b"", b"", listed, {"pooling_mode": "lasttoken"}, {"out_features": 4}, dense, prompts)
    name = "base_model.model.model.layers.0.self_attn.q_proj.lora_"
    pair = without_length(safetensors.numpy.save({f"{name}A.weight": ones(2, 8), f"{name}B.weight": ones(8, 2)}))
    yield join(llama, *[b""] * 8, {"peft_type": "LORA", "lora_alpha": 4, "alpha_pattern": {"q_proj": 2}}, pair)
    sizes = {"hidden_size": 8, "intermediate_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1}
    encoder = encoders.Encoder("bert", None, sizes | {"vocab_size": 3, "max_position_embeddings": 4})
    encoder.model.save_pretrained(folder / "bert")
    files = [(folder / "bert" / name).read_bytes() for name in ("config.json", "model.safetensors")]
    yield join(files[0], without_length(files[1]))


def safetensors_seeds(folder):
    write_folder(folder, replace(NARROW, biases=True, tied=False, rope_scaling=LLAMA3_ROPE), shards=2)
    config, index = ((folder / name).read_bytes() for name in ("config.json", "model.safetensors.index.json"))
    yield join(config, b"", b"", index, *(file.read_bytes() for file in sorted(folder.glob("*.safetensors"))))

    def write(tiny, settings, added=(), dropped=(), metadata=None, own_file=b""):
        tensors = {hf_name(name): w.astype(np.float16) for name, w in tiny.weights().items()}
        tensors = {name: w for name, w in tensors.items() if name.split(".")[-2] not in dropped}
        tensors |= {f"model.layers.0.{name}": w for name, w in dict(added).items()}
        config = tiny.config().to_diff_dict() | settings
        return join(config, without_length(safetensors.numpy.save(tensors, metadata)), own_file)

    yield write(WIDE, {"rope_scaling": LINEAR_ROPE})
    yield from embedder_and_adapter_seeds(write(NARROW, {}), folder)
    yield write(NARROW, {"model_type": "smollm3", "no_rope_layers": [1], "rope_parameters": YARN})
    norms = {f"self_attn.{name}_norm.weight": ones(8) for name in "qk"}
    window = {"use_sliding_window": True, "sliding_window": 4, "layer_types": ["sliding_attention"]}
    yield write(NARROW, window | {"model_type": "qwen3"}, norms)
    norms |= {f"{name}_feedforward_layernorm.weight": ones(8) for name in ("pre", "post")}
    ropes = {"full_attention": LINEAR_ROPE, "sliding_attention": {"rope_theta": 100}}
    yield write(NARROW, window | {"model_type": "gemma3_text", "rope_parameters": ropes}, norms)
    stacked = {"self_attn.qkv_proj.weight": ones(24, 8), "mlp.gate_up_proj.weight": ones(16, 8)}
    apart = [f"{name}_proj" for name in ("q", "k", "v", "gate", "up")]
    yield write(NARROW, {"model_type": "phi3", "rope_parameters": LONGROPE}, stacked, apart)
    for settings, tensors, about in packed_matrices():
        added = {f"self_attn.q_proj.{name}": array for name, array in tensors.items()}
        metadata = about and {"tensor_names": "[]", "model.layers.0.self_attn.q_proj.weight": json.dumps(about)}
        tiny = replace(WIDE, head_size=8, ffn=4, vocabulary=1)
        yield write(tiny, {"quantization_config": settings}, added, ["q_proj"], metadata)
        if settings["quant_method"] == "gptq":
            yield write(tiny, {}, added, ["q_proj"], own_file=settings)


def npy_seeds(folder):
    for version, dtype, shape, order in [
        ((1, 0), "<u4", (5,), "C"),
        ((1, 0), ">f8", (2, 3), "F"),
        ((2, 0), ">i4", (3, 2), "C"),
        ((3, 0), "<f4", (0, 7), "C"),
    ]:
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, dtype, order), version)
        yield file.getvalue()


def small_tokenizer(style):
    """The description of one with only the tokens that a few letters make."""
    description = json.loads(text_samples.train(style, size=600).to_str())
    model, added = description["model"], description["added_tokens"]
    kept = [token for token in sorted(model["vocab"]) if set(token) <= set("▁Ġtheia12ä½ł")][:40]
    kept += ["<0xE4>", "<0xBD>", "<0xA0>"] * model["byte_fallback"] + [token["content"] for token in added]
    model["vocab"] = {token: i for i, token in enumerate(kept)}
    model["merges"] = [merge for merge in model["merges"] if {*merge, "".join(merge)} <= set(kept)]
    for token in added:
        token["id"] = model["vocab"][token["content"]]
    if description["post_processor"]:
        description["post_processor"]["processors"][1]["special_tokens"]["<s>"]["ids"] = [model["vocab"]["<s>"]]
    return description


def small_charsmap():
    """Makes "i" into "é". The root's base is 0, and its child's leaf is unit 1."""
    units = [0] * 128
    units[ord("i")], units[1] = (ord("i") ^ 1) << 10 | 1 << 8 | ord("i"), 1 << 31
    return base64.b64encode(struct.pack("<129I", 4 * len(units), *units) + "é\0".encode()).decode()


def small_encoder_tokenizers():
    def special(words):
        return [{"id": i, "content": word, "special": True} for i, word in enumerate(words)]

    words = [*encoder_samples.BERT_SPECIAL, "t", "the", "##i", "##e", "你", "1", "##2", "'"]
    model = {"type": "WordPiece", "vocab": {word: i for i, word in enumerate(words)}, "unk_token": "[UNK]"}
    yield {
        "model": model | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 4},
        "added_tokens": special(encoder_samples.BERT_SPECIAL),
        "normalizer": {"type": "BertNormalizer", "lowercase": True},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##"},
    }
    words = [*encoder_samples.ROBERTA_SPECIAL, "▁", "▁t", "▁the", "he", "é", "e", "<0x31>", "<0x32>"]
    model = {"type": "Unigram", "vocab": [[word, -i / 2] for i, word in enumerate(words)], "unk_id": 3}
    splitters = [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}]
    yield {
        "model": model | {"byte_fallback": True},
        "added_tokens": special(encoder_samples.ROBERTA_SPECIAL),
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": small_charsmap()},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
    }


def tokenizer_seeds(folder):
    text = "<s>the tie  12 你e\u0301 ﬁ한 <think> It's\n".encode()
    template = "{{ bos_token }}<|im_start|>{{ messages[0].content }}</s>"
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": template}
    for style in ("smollm", "llama-bpe", "qwen2", "gemma", "llama2"):
        description = small_tokenizer(style)
        keys = text_samples.gguf_keys(Tokenizer.from_str(json.dumps(description)), style)
        yield join(text_samples.write_gguf(folder / "m.gguf", keys, template).read_bytes(), b"", b"", b"", text)
        yield join(b"", description, config, {"eos_token_id": [1, 2]}, text)
    # What no style has.
    for token in description["added_tokens"][::2]:
        token |= {"normalized": True, "lstrip": True, "rstrip": True}
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
    config["chat_template"] = [{"name": "default", "template": template}]
    for behavior, pattern in [
        ("Removed", {"String": " "}),
        ("Contiguous", {"Regex": r"\b\w|[\s\u00e9]|\p{Han}+|\x{41}"}),
        ("MergedWithPrevious", {"Regex": r"(?<=t)h*|(?=\W)"}),
    ]:
        splitters = [{"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}, metaspace]
        description |= {"pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters}, "decoder": metaspace}
        yield join(b"", description | {"normalizer": {"type": "NFKD"}}, config, b"", text)
    for description in small_encoder_tokenizers():
        keys = encoder_samples.encoder_keys(description)
        yield join(text_samples.write_gguf(folder / "m.gguf", keys, template).read_bytes(), b"", b"", b"", text)
        yield join(b"", description, config, b"", text)
    others = [{"type": name} for name in ("Nmt", "StripAccents", "Lowercase")]
    others += [{"type": "Strip", "strip_right": True}, {"type": "Replace", "pattern": {"Regex": " +"}, "content": "▁"}]
    description |= {"normalizer": {"type": "Sequence", "normalizers": others}, "pre_tokenizer": {"type": "Punctuation"}}
    yield join(b"", description, config, b"", text)


def template_seeds(folder):
    for template in [*TEMPLATES.values(), *STATEMENTS, *("{{ " + line + "|tojson }}" for line in EXPRESSIONS)]:
        yield template.encode()


def constraint_seeds(folder):
    """The first byte is the kind."""
    schemas = [ZOD, DRAFT_4, EITHER, CONDITION, *(model.model_json_schema() for model in (Tree, Record, Formats))]
    yield from (b"\1" + json.dumps(schema).encode() for schema in schemas)
    yield b"\3" + r"(?<a>[^\da-f]|\u{1F600}é{2,3})+?(?!x)\p{Lu}\.$".encode()
    yield b'\4["a", "ab"]'
    yield b"\5" + SUMS.encode() + rb'x ::= <s> "\x41\u00e9"{2,} . [^\]]?'


def reply_seeds(folder):
    """The first byte is the format."""
    replies = [
        '<think>a</think> b <tool_call>\n{"name": "f", "arguments": '
        '{"k": "\\u00e9\\n", "n": [-1.5e3, null]}}\n</tool_call>',
        "<tool_call>\n<function=f>\n<parameter=k>\n1\n</parameter>\n"
        "<parameter=n>\n{}\n</parameter>\n</function>\n</tool_call>",
        '<|channel>thought\na<channel|><|tool_call>call:f{k:<|"|>v<|"|>,n:{a:None}}<tool_call|>',
        '<|channel|>analysis<|message|>a<|end|><|start|>assistant to=functions.f<|message|>{"k": "v"}',
        "<|tool_call_start|>[f(k='it's', n=True), f()]<|tool_call_end|>",
        "[THINK]a[/THINK][TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{}",
        '{"name": "f", "parameters": {}} stop',
    ]
    yield from (bytes([i]) + reply.encode() for i, reply in enumerate(replies))


def state_seeds(folder):
    """The target writes their checksums."""

    def texts(*items):
        return b"".join(struct.pack("<I", 0) if t is None else struct.pack("<I", len(t) + 1) + t + b"\0" for t in items)

    said = texts(b"assistant", b"a\0b", b"why", None, None) + struct.pack("<I", 1) + texts(b"id", b"f", b"{}")
    result = texts(b"tool", "é".encode(), None, b"id", b"f") + struct.pack("<I", 0)
    for messages in b"", struct.pack("<I", 2) + said + result:
        header = struct.pack("<8s5Q4I3QfI64s", b"NIBSTATE", 1, 0, 0, 16, len(messages), 2, 1, 1, 0, 1, 2, 0, 0, 1, b"a")
        yield header + struct.pack("<IIQ2I", 0, 0, 16, 5, 6) + messages + bytes(16)


SEEDS = {
    "gguf": gguf_seeds,
    "safetensors": safetensors_seeds,
    "npy": npy_seeds,
    "tokenizer": tokenizer_seeds,
    "template": template_seeds,
    "constraint": constraint_seeds,
    "reply": reply_seeds,
    "state": state_seeds,
}
