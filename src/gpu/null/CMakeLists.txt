# Only tests link it.
nibble_layer(nib_null null.c)
