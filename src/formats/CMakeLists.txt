if(NIBBLE_ENGINE)
    nibble_layer(nib_formats checkpoint.c container.c family.c gguf.c gguf_parts.c read_config.c read_gguf.c read_safetensors.c
                 settings.c tensor.c gguf_writer.c)
endif()
