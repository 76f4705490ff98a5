nibble_layer(nib_engine context.c conversation.c costs.c embed.c memory.c profile.c restriction.c run.c schedule.c sequence.c
             slices.c state.c steps.c texts.c transfer.c)
