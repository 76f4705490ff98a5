nibble_layer(nib_ops checks.c gpu.c kernels.c plan.c sort.c weight.c)

if(NIBBLE_TESTS)
    nibble_layer(nib_twins twins.c)
endif()
