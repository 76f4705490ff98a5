"""A model that says a fixed text at once, for tests of what surrounds the engine."""

import torch
from safetensors.torch import load_file, save_file


def script(folder, ids):
    """Makes an untied F32 model say these distinct ids after any other token.

    Its layers add nothing, and each token's embedding selects the next one's row of the output.
    """
    path = folder / "model.safetensors"
    weights = {name: torch.full_like(w, "norm" in name) for name, w in load_file(path).items()}
    embedding = weights["model.embed_tokens.weight"]
    axes = torch.eye(embedding.shape[1])
    embedding[:] = axes[0]
    embedding[ids[:-1]] = axes[1 : len(ids)]
    weights["lm_head.weight"][ids] = 10 * axes[: len(ids)]
    save_file(weights, path, {"format": "pt"})
    return folder
