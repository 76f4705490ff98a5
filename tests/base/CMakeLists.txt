nibble_test_program(test_base SOURCES test_base.c LINK nib_base)
# Driven by test_json.py.
nibble_test_program(dump_json SOURCES dump_json.c LINK nib_formats nib_base_engine nib_base)
