nibble_layer(nib_engine context.c costs.c memory.c profile.c run.c schedule.c sequence.c slices.c steps.c)
