nibble_layer(nib_engine context.c conversation.c costs.c draft_head.c draft_model.c drafts.c embed.c lookup.c memory.c
             profile.c restriction.c run.c schedule.c sequence.c slices.c state.c steps.c texts.c transfer.c trial.c tuner.c)
