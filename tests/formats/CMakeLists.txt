# Driven by the Python tests in this folder.
foreach(name dump_checkpoint dump_gguf)
    nibble_test_program(${name} SOURCES ${name}.c LINK nib_formats reference_kernels nib_base_engine ${NIBBLE_KERNEL_LAYERS})
endforeach()
