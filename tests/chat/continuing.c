// continuing MODEL BEGINNING: has the model finish a message, and prints its reasoning, a bar and its content.
#include <stdio.h>

#include "nibble/conversation.h"

enum { CONTEXT_TOKENS = 256 };

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    nib_gpu *gpu = NULL;
    nib_model *model = NULL;
    nib_tokenizer *tokenizer = NULL;
    nib_context *context = NULL;
    nib_sequence *sequence;
    nib_conversation *conversation = NULL;
    nib_error err;
    nib_context_options room = {sizeof room, .tokens = CONTEXT_TOKENS};
    nib_message question = {sizeof question, "user", "Warm?"}, begun = {sizeof begun, "assistant", argv[2]};
    nib_chat_options options = {sizeof options, .continues = true};
    bool has_failed =
        nib_gpu_open(NULL, &gpu, &err) || nib_model_open(gpu, argv[1], NULL, &model, &err) ||
        nib_tokenizer_open(argv[1], &tokenizer, &err) || nib_context_create(model, &room, &context, &err) ||
        nib_sequence_create(context, &sequence, &err) ||
        nib_conversation_create(sequence, tokenizer, &conversation, &err) ||
        nib_conversation_add(conversation, &question, &err) || nib_conversation_add(conversation, &begun, &err) ||
        nib_conversation_reply(conversation, &options, NULL, &err);
    const nib_piece *piece;
    for (nib_outcome outcome = NIB_OUTCOME_TOKEN; !has_failed && outcome == NIB_OUTCOME_TOKEN;)
        has_failed = nib_conversation_next(conversation, &outcome, &piece, &err);
    if (has_failed) {
        fprintf(stderr, "%s\n", err.message);
    } else {
        const nib_message *said = nib_conversation_message(conversation, nib_conversation_length(conversation) - 1);
        printf("%s|%s", said->reasoning ? said->reasoning : "", said->content);
    }
    nib_conversation_destroy(conversation);
    nib_context_destroy(context);
    nib_tokenizer_close(tokenizer);
    nib_model_close(model);
    nib_gpu_close(gpu);
    return has_failed;
}
