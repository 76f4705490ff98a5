nibble_layer(nib_chat arguments.c calls.c constraint.c formats.c json_text.c messages.c prompt.c reply.c reply_grammar.c
             saved_messages.c tools.c transcript.c)
