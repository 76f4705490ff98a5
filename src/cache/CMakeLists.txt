nibble_layer(nib_cache cache.c pages.c pool.c sequence_cache.c)
