nibble_layer(nib_tokenizer gguf_keys.c gguf_quirks.c input.c json_parts.c json_processor.c json_steps.c named_steps.c pair.c
             read_folder.c read_gguf.c read_json.c recommendation.c special_tokens.c splitters.c tokenizer.c write_gguf.c)
