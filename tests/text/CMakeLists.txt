set(tokenizer_sources tokenizer.c tokenizer_folder.c tokenizer_gguf.c tokenizer_json.c)
list(TRANSFORM tokenizer_sources PREPEND ${PROJECT_SOURCE_DIR}/src/engine/)
nibble_layer(text_test_tokenizer ${tokenizer_sources})
set(layers text_test_tokenizer nib_text nib_formats nib_base_engine nib_base)

nibble_test(test_text_calls SOURCES test_calls.c LINK ${layers})
nibble_test_program(text_driver SOURCES driver.c LINK ${layers})
