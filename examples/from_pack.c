// Runs a model that lies inside a game's pack file, at whatever offset, without unpacking it. The pack here is a plain
// tar archive; with a format of your own, only open_entry changes.
//
//   tar cf game.tar levels models
//   from_pack game.tar models/guard.gguf "Who goes there?"     (or the path of a Hugging Face folder in the pack)
#ifdef _WIN32
#define seek _fseeki64
#else
#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)
#define seek fseeko
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nibble/nibble.h>

enum { TAR_BLOCK = 512 };

typedef struct tar_header {
    char name[100], unused[24], octal_size[12], time_and_checksum[20], type, rest[355];
} tar_header;

// An open file is the offset at which its bytes start.
static nib_status open_entry(void *pack, const char *path, void **file, uint64_t *size, nib_error *err) {
    tar_header header;
    for (int64_t at = 0; !seek(pack, at, SEEK_SET) && fread(&header, sizeof header, 1, pack) && header.name[0];) {
        header.octal_size[sizeof header.octal_size - 1] = '\0';
        *size = strtoull(header.octal_size, NULL, 8);
        at += TAR_BLOCK;
        if (header.type == '0' && strncmp(header.name, path, sizeof header.name) == 0) {
            int64_t *start = malloc(sizeof *start);
            if (!start)
                return NIB_NO_MEMORY;
            *start = at;
            *file = start;
            return NIB_OK;
        }
        at += (int64_t)((*size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK);
        if (at <= 0 || *size >> 40) {
            snprintf(err->message, sizeof err->message, "the pack is damaged");
            return NIB_BAD_FILE;
        }
    }
    return ferror(pack) ? NIB_IO_ERROR : NIB_OK; // with *file left NULL, the pack has no such file
}

// nibble makes one call at a time, so the files can share the pack's position.
static nib_status read_entry(void *pack, void *file, uint64_t offset, void *bytes, size_t size, size_t *count,
                             nib_error *err) {
    (void)err;
    if (seek(pack, *(int64_t *)file + (int64_t)offset, SEEK_SET))
        return NIB_IO_ERROR;
    *count = fread(bytes, 1, size, pack);
    return ferror(pack) ? NIB_IO_ERROR : NIB_OK;
}

static void close_entry(void *pack, void *file) {
    (void)pack;
    free(file);
}

// Neither the model nor the tokenizer needs the pack afterwards.
static bool load(FILE *pack, const char *path, nib_gpu *gpu, nib_model **model, nib_tokenizer **tokenizer,
                 nib_error *err) {
    nib_source_callbacks callbacks = {sizeof callbacks, pack, open_entry, read_entry, close_entry};
    nib_source *source;
    if (nib_source_from_callbacks(&callbacks, &source, err))
        return false;
    nib_model_options options = {sizeof options, .source = source};
    bool failed =
        nib_model_open(gpu, path, &options, model, err) || nib_tokenizer_open_from(source, path, tokenizer, err);
    nib_source_destroy(source);
    return !failed;
}

static bool answer(const nib_model *model, const nib_tokenizer *tokenizer, const char *text, nib_error *err) {
    nib_context *context = NULL;
    nib_sequence *sequence = NULL;
    nib_decoder *decoder = NULL;
    nib_token *prompt = NULL, token = 0;
    size_t prompt_length, stop_count;
    nib_message question = {sizeof question, "user", text};
    nib_generate_params params = {sizeof params, .max_tokens = 64};
    params.stop_tokens = nib_tokenizer_end_tokens(tokenizer, &stop_count);
    params.stop_count = (uint32_t)stop_count;

    bool failed = nib_context_create(model, NULL, &context, err) || nib_sequence_create(context, &sequence, err) ||
                  nib_decoder_create(tokenizer, &decoder, err) ||
                  nib_encode_chat(tokenizer, &question, 1, 0, &prompt, &prompt_length, err) ||
                  nib_sequence_append(sequence, prompt, prompt_length, err) ||
                  nib_sequence_generate(sequence, &params, err);
    for (nib_outcome outcome = NIB_OUTCOME_TOKEN; !failed && outcome == NIB_OUTCOME_TOKEN;) {
        failed = nib_sequence_next(sequence, &outcome, &token, err);
        if (outcome == NIB_OUTCOME_TOKEN && !failed)
            fputs(nib_decoder_push(decoder, token, NULL), stdout);
    }
    if (!failed)
        puts(nib_decoder_flush(decoder, NULL));
    nib_free(prompt);
    nib_decoder_destroy(decoder);
    nib_context_destroy(context);
    return !failed;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s PACK MODEL QUESTION\n", argv[0]);
        return 2;
    }
    FILE *pack = fopen(argv[1], "rb");
    if (!pack) {
        perror(argv[1]);
        return 1;
    }
    nib_gpu *gpu = NULL;
    nib_model *model = NULL;
    nib_tokenizer *tokenizer = NULL;
    nib_error err = {0};
    bool worked = !nib_gpu_open(NULL, &gpu, &err) && load(pack, argv[2], gpu, &model, &tokenizer, &err);
    fclose(pack);
    worked = worked && answer(model, tokenizer, argv[3], &err);
    if (!worked)
        fprintf(stderr, "%s\n", err.message);

    nib_tokenizer_close(tokenizer);
    nib_model_close(model);
    nib_gpu_close(gpu);
    return !worked;
}
