# Driven by the Python tests in this folder.
set(layers gpu_harness nib_engine nib_tokenizer nib_text nib_formats nib_ops_engine ${NIBBLE_BACKENDS} nib_ops
           nib_base_engine nib_base)
nibble_test_program(engine_calls SOURCES test_calls.c LINK ${layers})
nibble_test_program(sample_driver SOURCES sample_driver.c LINK ${layers})
