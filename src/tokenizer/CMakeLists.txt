nibble_layer(nib_tokenizer read_folder.c read_gguf.c read_json.c tokenizer.c write_gguf.c)
