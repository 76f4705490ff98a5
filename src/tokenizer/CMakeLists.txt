nibble_layer(nib_tokenizer gguf_keys.c gguf_quirks.c read_folder.c read_gguf.c read_json.c recommendation.c
             special_tokens.c splitters.c tokenizer.c write_gguf.c)
