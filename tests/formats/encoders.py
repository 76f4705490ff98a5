"""Small random models that embed or score, as sentence-transformers' folders, and their results by transformers."""

import json
from dataclasses import dataclass, field

import numpy as np
import torch
from formats.families import randomized
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *(f"w{i}" for i in range(97))]
LIMIT = 100
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_hidden_layers": 2}
SIZES |= {"vocab_size": len(WORDS), "max_position_embeddings": 130, "pad_token_id": 1}
DECODER = {"head_dim": 32, "num_key_value_heads": 1, "bos_token_id": None, "eos_token_id": None}
GEMMA = DECODER | {"use_bidirectional_attention": True, "sliding_window": 16, "query_pre_attn_scalar": 32}
GEMMA |= {"num_hidden_layers": 6}  # of which the last has no window
FLAGS = {"mean": "mean_tokens", "cls": "cls_token", "max": "max_tokens", "lasttoken": "lasttoken"}


@dataclass
class Encoder:
    family: str
    pooling: str | None  # None for a cross-encoder
    settings: dict = field(default_factory=dict)
    dense: tuple = ()  # of (size, activation, has a bias)

    def __post_init__(self):
        config = AutoConfig.for_model(self.family, **SIZES | self.settings)
        kind = AutoModel if self.pooling else AutoModelForSequenceClassification
        self.model = randomized(kind.from_config(config, attn_implementation="eager"), self.family)
        for name, weight in self.model.named_parameters():
            if name.endswith("LayerNorm.weight"):
                weight.uniform_(0.5, 1.5)
        inputs = [config.hidden_size, *(size for size, _, _ in self.dense)]
        self.layers = [torch.nn.Linear(inputs[i], size, bias) for i, (size, _, bias) in enumerate(self.dense)]

    def expected(self, ids, first_count=None):
        """`first_count` is of the tokens in a pair's first text."""
        types = {"token_type_ids": torch.arange(len(ids))[None].ge(first_count).long()} if first_count else {}
        out = self.model(torch.tensor([ids]), **types)
        if not self.pooling:
            return out.logits[0].numpy()
        rows = out.last_hidden_state[0]
        x = {"mean": rows.mean(0), "cls": rows[0], "max": rows.amax(0), "lasttoken": rows[-1]}[self.pooling]
        for layer, (_, activation, _) in zip(self.layers, self.dense, strict=True):
            x = getattr(torch.nn, activation)()(layer(x)).detach()
        return (x / x.norm()).numpy()

    def save(self, folder):
        self.model.save_pretrained(folder)
        write_tokenizer(folder)
        if not self.pooling:
            return folder
        modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
        flags = {f"pooling_mode_{flag}": mode == self.pooling for mode, flag in FLAGS.items()}
        write_json(folder / "1_Pooling/config.json", flags)
        for i, (layer, (size, activation, bias)) in enumerate(zip(self.layers, self.dense, strict=True), 2):
            config = {"in_features": layer.in_features, "out_features": size, "bias": bias}
            write_json(folder / f"{i}_Dense/config.json", config | {"activation_function": f"torch.nn.{activation}"})
            save_file(
                {f"linear.{k}": v for k, v in layer.state_dict().items()}, folder / f"{i}_Dense/model.safetensors"
            )
            modules.append((f"{i}_Dense", "Dense"))
        modules.append(("9_Normalize", "Normalize"))
        listed = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules]
        write_json(folder / "modules.json", listed)
        write_json(folder / "sentence_bert_config.json", {"max_seq_length": LIMIT})
        write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "w1 w2 "}})
        return folder


CASES = {
    "bert": ("bert", "mean"),
    "bert with a dense layer": ("bert", "cls", {}, [(20, "Tanh", True)]),
    "bert's scores": ("bert", None, {"num_labels": 1}),
    "roberta": ("xlm-roberta", "max", {"type_vocab_size": 1}),
    "roberta's scores": ("xlm-roberta", None, {"type_vocab_size": 1, "num_labels": 3}),
    "nomic": ("nomic_bert", "mean"),
    "embeddinggemma": ("gemma3_text", "mean", GEMMA, [(96, "Identity", False), (64, "Identity", False)]),
    "qwen3": ("qwen3", "lasttoken", DECODER),
}


def make(case):
    return Encoder(*CASES[case])


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def write_tokenizer(folder):
    tokenizer = Tokenizer(models.WordPiece({word: i for i, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(WORDS[:4])
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.save(str(folder / "tokenizer.json"))


def random_texts(lengths):
    """Ids with the two special tokens around them."""
    rng = np.random.default_rng(0)
    return [[0, *rng.integers(4, len(WORDS), length - 2).tolist(), 2] for length in lengths]


def spelled(ids):
    return " ".join(WORDS[i] for i in ids[1:-1])
