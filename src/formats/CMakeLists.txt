nibble_layer(nib_formats bind.c bind_grouped.c checkpoint.c container.c json_limits.c settings.c tensor.c
             families/family.c
             gguf/gguf.c gguf/parts.c gguf/read.c gguf/writer.c
             safetensors/config.c safetensors/config_rope.c safetensors/read.c
             schemes/scheme.c schemes/compressed.c schemes/gptq.c schemes/mlx.c schemes/torchao.c)
