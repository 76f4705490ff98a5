if(NIBBLE_ENGINE)
    nibble_layer(nib_tokenizer tokenizer.c tokenizer_folder.c tokenizer_gguf.c tokenizer_json.c)
    nibble_layer(nib_engine context.c forward.c model.c schedule.c sequence.c steps.c upload.c)
endif()
