include(${PROJECT_SOURCE_DIR}/cmake/Shaders.cmake)

# Not named gpu_*, since it has nothing to run on a software driver. test_devices.py runs it.
nibble_test_program(sort_large SOURCES test_large.c reference.c LINK gpu_harness nib_vulkan nib_ops nib_base)
nibble_shader(sort_large differences BASELINE)
