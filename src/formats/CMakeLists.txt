if(NIBBLE_ENGINE)
    nibble_layer(nib_formats bind.c bind_grouped.c checkpoint.c container.c family.c gguf.c gguf_parts.c gguf_writer.c
                 json_limits.c read_config.c read_config_rope.c read_gguf.c read_safetensors.c settings.c tensor.c
                 schemes/scheme.c schemes/compressed.c schemes/gptq.c schemes/mlx.c schemes/torchao.c)
endif()
