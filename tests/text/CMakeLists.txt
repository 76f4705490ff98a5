set(layers nib_chat nib_tokenizer nib_text nib_formats nib_base_engine nib_base)
nibble_test_program(test_text_calls SOURCES test_calls.c LINK ${layers})
nibble_test_program(text_driver SOURCES driver.c LINK ${layers})
