# Driven by the Python tests in this folder.
nibble_test_program(resolve_model SOURCES resolve_model.c LINK nib_hub nib_base_engine nib_base)
