nibble_layer(nib_formats bind.c bind_grouped.c checkpoint.c container.c json_limits.c model_files.c roles.c rope.c
             settings.c stored.c tensor.c
             families/family.c families/gemma3.c families/llama.c families/mistral.c families/phi3.c families/qwen2.c
             families/qwen3.c families/smollm3.c
             gguf/gguf.c gguf/layers.c gguf/parts.c gguf/read.c gguf/write_settings.c gguf/writer.c
             safetensors/config.c safetensors/config_layers.c safetensors/config_rope.c safetensors/keys.c
             safetensors/read.c safetensors/shard.c
             schemes/scheme.c schemes/checks.c schemes/compressed.c schemes/gptq.c schemes/mlx.c schemes/torchao.c)
