# Driven by the Python tests in this folder.
set(layers gpu_harness ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(engine_calls SOURCES test_calls.c LINK ${layers})
nibble_test_program(engine_script SOURCES script.c LINK ${layers})
nibble_test_program(sample_driver SOURCES sample_driver.c LINK ${layers})

# These run on the back end that runs nothing.
nibble_test_program(engine_planning SOURCES test_planning.c LINK nib_null ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(engine_sources SOURCES test_sources.c LINK nib_null ${NIBBLE_ENGINE_LAYERS})
foreach(name drafts random_calls scheduling)
    nibble_test_program(engine_${name} SOURCES test_${name}.c toy.c LINK nib_null ${NIBBLE_ENGINE_LAYERS})
endforeach()
