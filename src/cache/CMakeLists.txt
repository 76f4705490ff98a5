nibble_layer(nib_cache cache.c pages.c pool.c saving.c sequence_cache.c)
