if(NIBBLE_ENGINE)
    nibble_layer(nib_formats container.c gguf.c)
endif()
