nibble_test_program(chat_driver SOURCES driver.c LINK nib_chat nib_tokenizer nib_text nib_formats nib_base_engine nib_base)
nibble_test_program(continuing SOURCES continuing.c LINK nibble)
