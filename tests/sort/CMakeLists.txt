# Not named gpu_*, since it has nothing to run on a software driver. test_devices.py runs it.
nibble_test_program(sort_large SOURCES test_large.c reference.c LINK gpu_harness ${NIBBLE_KERNEL_LAYERS})
nibble_shader(sort_large shaders/differences BASELINE)
