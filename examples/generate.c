// Streams a chat model's answer to a question.
//
//   generate MODEL_FILE_OR_FOLDER "What is a nibble?"
#include <stdio.h>

#include <nibble/nibble.h>

#ifdef _WIN32
#include <stdlib.h>
#include <windows.h>

// nibble takes and gives UTF-8, while Windows gives main its arguments in a local code page. These are never freed.
static char **use_utf8(int *argc) {
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), argc);
    char **argv = calloc((size_t)*argc + 1, sizeof *argv);
    for (int i = 0; i < *argc; i++) {
        int size = wide ? WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL) : 0;
        if (!argv || !size || !(argv[i] = malloc((size_t)size)))
            abort();
        WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, argv[i], size, NULL, NULL);
    }
    SetConsoleOutputCP(CP_UTF8);
    return argv;
}
#endif

int main(int argc, char **argv) {
#ifdef _WIN32
    argv = use_utf8(&argc);
#endif
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION\n", argv[0]);
        return 2;
    }
    nib_gpu *gpu = NULL;
    nib_model *model = NULL;
    nib_context *context = NULL;
    nib_sequence *sequence = NULL;
    nib_tokenizer *tokenizer = NULL;
    nib_decoder *decoder = NULL;
    nib_token *prompt = NULL, token = 0;
    size_t prompt_length, stop_count;
    nib_error err = {0};

    nib_message question = {sizeof question, "user", argv[2]};
    bool failed = nib_gpu_open(NULL, &gpu, &err) || nib_model_open(gpu, argv[1], NULL, &model, &err) ||
                  nib_context_create(model, NULL, &context, &err) || nib_sequence_create(context, &sequence, &err) ||
                  nib_tokenizer_open(argv[1], &tokenizer, &err) || nib_decoder_create(tokenizer, &decoder, &err) ||
                  nib_encode_chat(tokenizer, &question, 1, 0, &prompt, &prompt_length, &err) ||
                  nib_sequence_append(sequence, prompt, prompt_length, &err);
    if (!failed) {
        nib_generate_params params = {sizeof params, .max_tokens = 64};
        params.stop_tokens = nib_tokenizer_end_tokens(tokenizer, &stop_count);
        params.stop_count = (uint32_t)stop_count;
        failed = nib_sequence_generate(sequence, &params, &err);
    }
    for (nib_outcome outcome = NIB_OUTCOME_TOKEN; !failed && outcome == NIB_OUTCOME_TOKEN; fflush(stdout)) {
        failed = nib_sequence_next(sequence, &outcome, &token, &err);
        if (outcome == NIB_OUTCOME_TOKEN && !failed)
            fputs(nib_decoder_push(decoder, token, NULL), stdout);
    }
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    else
        puts(nib_decoder_flush(decoder, NULL));

    nib_free(prompt);
    nib_decoder_destroy(decoder);
    nib_tokenizer_close(tokenizer);
    nib_context_destroy(context);
    nib_model_close(model);
    nib_gpu_close(gpu);
    return failed;
}
