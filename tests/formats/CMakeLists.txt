# Driven by the Python tests in this folder.
foreach(name dump_checkpoint dump_gguf)
    nibble_test_program(${name} SOURCES ${name}.c LINK nib_formats nib_twins ${NIBBLE_BACKENDS} nib_ops nib_base_engine nib_base)
endforeach()
