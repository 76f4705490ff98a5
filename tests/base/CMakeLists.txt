nibble_test_program(test_base SOURCES test_base.c LINK nib_base)
