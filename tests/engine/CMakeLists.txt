# Driven by the Python tests in this folder.
set(layers gpu_harness ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(engine_calls SOURCES test_calls.c LINK ${layers})
nibble_test_program(sample_driver SOURCES sample_driver.c LINK ${layers})
