nibble_layer(nib_cache pages.c)
