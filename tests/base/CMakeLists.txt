nibble_test(test_base SOURCES test_base.c LINK nib_base)
