set(NIBBLE_GLSL ${CMAKE_CURRENT_SOURCE_DIR}/shaders)

# Not named gpu_*, since it has nothing to run on a software driver. test_devices.py runs it.
nibble_test_program(sort_large SOURCES test_large.c reference.c LINK gpu_harness ${NIBBLE_BACKENDS} nib_ops nib_base)
nibble_shader(sort_large differences BASELINE)
