"""Small draft heads made of transformers' modules: Qwen3.5's MTP layer, and Gemma 4's assistant."""

import copy

import torch
from formats.families import randomized
from formats.layer_kinds import make
from safetensors.torch import load_file, save_file
from transformers import AutoModel, Gemma4AssistantConfig, Gemma4AssistantForCausalLM


class Mtp(torch.nn.Module):
    """transformers skips this head, but has all its parts. `body` is a model of one full-attention layer."""

    def __init__(self, model):
        super().__init__()
        config, norm = copy.deepcopy(model.config), type(model.model.norm)
        config.num_hidden_layers, config.layer_types = 1, ["full_attention"]
        self.body = AutoModel.from_config(config, attn_implementation="eager", experts_implementation="eager")
        self.fc = torch.nn.Linear(2 * config.hidden_size, config.hidden_size, bias=False)
        self.pre_fc_norm_embedding = norm(config.hidden_size, config.rms_norm_eps)
        self.pre_fc_norm_hidden = norm(config.hidden_size, config.rms_norm_eps)
        randomized(self, "qwen3_5")

    def last_logits(self, model, tokens, known, lost=0):
        """Those from which the last of `tokens` was drafted. Tokens 0 and `lost` have zeros as their hidden state."""
        ids = torch.tensor([tokens])
        hidden = torch.nn.functional.pad(model.model(ids[:, : known - 1]).last_hidden_state, (0, 0, 1, 0))
        hidden[:, lost] = 0
        for end in range(known, len(tokens)):
            parts = self.pre_fc_norm_embedding(model.model.embed_tokens(ids[:, :end])), self.pre_fc_norm_hidden(hidden)
            last = self.body(inputs_embeds=self.fc(torch.cat(parts, -1)), use_cache=False).last_hidden_state[:, -1:]
            hidden = torch.cat([hidden, last], 1)
        return model.lm_head(last)[0, 0].numpy()


def with_mtp(path, case="qwen3.5", **changes):
    """Saves a model with a head, and returns the two."""
    model = make(case, mtp_num_hidden_layers=1, **changes)
    head = Mtp(model)
    model.save_pretrained(path, save_original_format=False)
    own = {
        f"mtp.{name.removeprefix('body.')}": w for name, w in head.state_dict().items() if "embed_tokens" not in name
    }
    save_file(load_file(path / "model.safetensors") | own, path / "model.safetensors")
    return model, head


def assistant_for(model, **changes):
    text = model.config.to_dict() | {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    text |= {"layer_types": ["sliding_attention", "full_attention"], "num_kv_shared_layers": 2}
    text |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "use_double_wide_mlp": False}
    text["per_layer_config"] = {1: text["per_layer_config"][max(text["per_layer_config"])]}
    config = Gemma4AssistantConfig(text_config=text | changes, backbone_hidden_size=model.config.hidden_size)
    config._attn_implementation = "eager"
    assistant = randomized(Gemma4AssistantForCausalLM(config), "gemma4")
    for name, weight in assistant.named_parameters():
        if "q_norm" in name:  # each draft feeds the next, so sharp scores would multiply the model's f16 rounding
            weight *= 0.5
    return assistant


def assistants_last_logits(assistant, model, tokens, known):
    """As transformers' generate calls it, with the keys that the model's own window has."""
    ids = torch.tensor([tokens])
    seen = model.model(ids[:, : known - 1], return_shared_kv_states=True, use_cache=False)
    hidden, caches = seen.last_hidden_state[:, -1:], dict(seen.shared_kv_states)
    caches["sliding_attention"] = [part[:, :, -model.config.sliding_window :] for part in caches["sliding_attention"]]
    for at in range(known - 1, len(tokens) - 1):
        joined = torch.cat([model.model.embed_tokens(ids[:, at : at + 1]), hidden], -1)
        out = assistant(inputs_embeds=joined, position_ids=torch.tensor([[known - 1]]), shared_kv_states=caches)
        hidden = out.last_hidden_state
    return out.logits[0, 0].numpy()
