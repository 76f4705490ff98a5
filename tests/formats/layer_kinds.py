"""Small models of the families whose layers differ from Llama's: recurrent ones, experts, and attention's options."""

import copy
from unittest import mock

import numpy as np
import torch
from formats.families import random_model
from formats.tiny_models import reference_logits

TOKENS = 40
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}

# Three value heads to a key head, since the two containers pair them differently.
QWEN3_5 = {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"], "full_attention_interval": 2}
QWEN3_5 |= {"linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_key_head_dim": 32}
QWEN3_5 |= {"linear_value_head_dim": 32}
QWEN3_5["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e3, "partial_rotary_factor": 0.5}
QWEN3_5["rope_parameters"] |= {"mrope_section": [2, 1, 1], "mrope_interleaved": True}

GEMMA4 = {"head_dim": 16, "global_head_dim": 32, "sliding_window": 9, "final_logit_softcapping": 3.0}
GEMMA4 |= {"layer_types": ["sliding_attention", "full_attention"], "hidden_size_per_layer_input": 0}
GEMMA4_E = GEMMA4 | {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2}
GEMMA4_E |= {"num_kv_shared_layers": 2, "use_double_wide_mlp": True}
GEMMA4_E |= {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": 101}
GEMMA4_LARGE = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA4_EXPERTS = {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 32}

GPT_OSS = {"head_dim": 16, "num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 32}
GPT_OSS |= {"sliding_window": 9, "rope_parameters": YARN | {"truncate": False}}

LFM2 = {"layer_types": ["conv", "full_attention"]}
GRANITE = {"embedding_multiplier": 3.0, "attention_multiplier": 0.4, "residual_multiplier": 0.6, "logits_scaling": 4.0}
GRANITE_EXPERTS = GRANITE | {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 32}
GRANITE4 = {"layer_types": ["attention"] * 2, "position_embedding_type": "rope", "shared_intermediate_size": 96}
GRANITE4 |= {"mamba_n_heads": 4}

MINISTRAL3_ROPE = YARN | {"original_max_position_embeddings": 16, "factor": 32.0, "mscale": 1.0, "mscale_all_dim": 1.0}
MINISTRAL3_ROPE |= {"llama_4_scaling_beta": 0.5, "beta_fast": 32.0, "beta_slow": 1.0}
PHI4_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.75}
PHI4_ROPE |= {"short_factor": np.linspace(1.2, 3, 6).tolist(), "long_factor": np.linspace(2, 40, 6).tolist()}
GEMMA2 = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 9}
GEMMA2 |= {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}

CASES = {
    "qwen3.5": ("qwen3_5_text", QWEN3_5),
    "qwen3.5 mixture": ("qwen3_5_moe_text", QWEN3_5 | EXPERTS | {"shared_expert_intermediate_size": 96}),
    "gemma4 e": ("gemma4_text", GEMMA4_E),
    "gemma4": ("gemma4_text", GEMMA4_LARGE),
    "gemma4 mixture": ("gemma4_text", GEMMA4_LARGE | GEMMA4_EXPERTS),
    "gpt-oss": ("gpt_oss", GPT_OSS),
    "qwen3 mixture": ("qwen3_moe", EXPERTS | {"head_dim": 16, "norm_topk_prob": True}),
    "lfm2": ("lfm2", LFM2 | {"block_multiple_of": 32, "intermediate_size": 144}),
    "lfm2 mixture": ("lfm2_moe", LFM2 | EXPERTS | {"num_dense_layers": 1}),
    "granite": ("granite", GRANITE),
    "granite mixture": ("granitemoe", GRANITE_EXPERTS),
    "granite4": ("granitemoehybrid", GRANITE | GRANITE4 | {"num_local_experts": 0, "num_experts_per_tok": 0}),
    "granite4 mixture": ("granitemoehybrid", GRANITE_EXPERTS | GRANITE4),
    "phi4-mini": ("phi3", {"rope_parameters": PHI4_ROPE, "original_max_position_embeddings": 128}),
    "gemma2": ("gemma2", GEMMA2),
    "ministral3": ("ministral3", {"head_dim": 16, "rope_parameters": MINISTRAL3_ROPE}),
}


def make(case, **changes):
    family, settings = CASES[case]
    return random_model(family, **copy.deepcopy(settings) | changes)


def clear_ids(model, count=TOKENS, margin=0.01):
    """Random tokens for which no router's choice is so close that rounding could turn it."""
    rng, topk, gaps = np.random.default_rng(0), torch.topk, []

    def watched(scores, k, dim=-1, **options):
        best = topk(scores, k + 1).values
        gaps.append((best[..., -2] - best[..., -1]).flatten() / scores.std())
        return topk(scores, k, dim=dim, **options)

    ids = rng.integers(0, model.config.vocab_size, count)
    with mock.patch("torch.topk", watched), mock.patch("torch.Tensor.topk", watched):
        while True:
            gaps.clear()
            reference_logits(model, ids)
            close = torch.stack(gaps).amin(0).numpy() < margin if gaps else np.zeros(count, bool)
            if not close.any():
                return ids.tolist()
            ids[close.argmax()] = rng.integers(model.config.vocab_size)
