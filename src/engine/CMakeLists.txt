nibble_layer(nib_engine context.c costs.c prefixes.c schedule.c sequence.c slices.c steps.c)
