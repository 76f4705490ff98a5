if(NIBBLE_ENGINE)
    nibble_layer(nib_tokenizer tokenizer.c tokenizer_folder.c tokenizer_gguf.c tokenizer_json.c)
    nibble_layer(nib_engine context.c costs.c describe.c forward.c loading.c model.c pages.c prefixes.c quant.c schedule.c sequence.c
                 slices.c steps.c tokenizer_write.c upload.c write.c)
endif()
