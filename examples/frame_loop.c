// Streams a chat model's answer from inside a 60 Hz loop, on the program's own device, with 2 ms of the GPU a frame.
//
//   frame_loop MODEL_FILE_OR_FOLDER "What is a nibble?"
#include <time.h>

#include "vulkan_setup.h"

#include <nibble/nibble.h>
#include <nibble/vulkan.h>

static const double BUDGET_SECONDS = 0.002;
static const long FRAME_NANOSECONDS = 1000000000 / 60;

typedef struct chat {
    nib_gpu *gpu;
    nib_cmd *cmd; // with several frames in flight, each has its own
    nib_model *model;
    nib_context *context;
    nib_sequence *sequence;
    nib_tokenizer *tokenizer;
    nib_decoder *decoder;
    nib_error err;
} chat;

// The device is created with the features that make nibble quick.
static bool open_gpu(app *a, chat *c) {
    app_choose_device(a);
    nib_vulkan_device device = {sizeof device, vkGetInstanceProcAddr, a->instance, a->physical_device,
                                .api_version = a->api_version};
    nib_vulkan_wishes *wishes;
    if (nib_vulkan_get_wishes(&device, &a->create_info, &wishes, &c->err))
        return false;
    app_create_device(a);
    device.device = a->device;
    device.create_info = &a->create_info;
    device.queue = a->queue;
    device.queue_family = a->queue_info.queueFamilyIndex;
    bool opened = !nib_vulkan_adopt(&device, NULL, &c->gpu, &c->err);
    nib_free(wishes);
    return opened;
}

static bool open_chat(chat *c, const char *path) {
    nib_context_options options = {sizeof options, .tokens = 128, .batch = 64, .is_sliced = true};
    return !(nib_cmd_create(c->gpu, &c->cmd, &c->err) || nib_model_open(c->gpu, path, NULL, &c->model, &c->err) ||
             nib_context_create(c->model, &options, &c->context, &c->err) || nib_context_compile(c->context, &c->err) ||
             nib_sequence_create(c->context, &c->sequence, &c->err) ||
             nib_tokenizer_open(path, &c->tokenizer, &c->err) ||
             nib_decoder_create(c->tokenizer, &c->decoder, &c->err));
}

static bool ask(chat *c, const char *text) {
    nib_message question = {sizeof question, "user", text};
    nib_generate_params params = {sizeof params, .max_tokens = 64};
    nib_token *prompt = NULL;
    size_t length, stop_count;
    params.stop_tokens = nib_tokenizer_end_tokens(c->tokenizer, &stop_count);
    params.stop_count = (uint32_t)stop_count;
    bool asked = !(nib_encode_chat(c->tokenizer, &question, 1, 0, &prompt, &length, &c->err) ||
                   nib_sequence_append(c->sequence, prompt, length, &c->err) ||
                   nib_sequence_generate(c->sequence, &params, &c->err));
    nib_free(prompt);
    return asked;
}

static bool run_frame(app *a, chat *c, nib_outcome *outcome) {
    app_begin(a);
    // Your drawing goes here.
    if (nib_vulkan_record_into(c->cmd, a->commands, &c->err) ||
        nib_context_record(c->context, c->cmd, BUDGET_SECONDS, NULL, &c->err))
        return false;
    app_submit(a);
    if (nib_context_retire(c->context, c->cmd, NULL, &c->err) || nib_cmd_reset(c->cmd, &c->err))
        return false;
    for (nib_token token; !nib_sequence_take(c->sequence, outcome, &token, &c->err); fflush(stdout)) {
        if (*outcome != NIB_OUTCOME_TOKEN)
            return true;
        fputs(nib_decoder_push(c->decoder, token, NULL), stdout);
    }
    return false;
}

// Stands in for the display's pace.
static void wait_for_display(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    nanosleep(&(struct timespec){.tv_nsec = FRAME_NANOSECONDS - now.tv_nsec % FRAME_NANOSECONDS}, NULL);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION\n", argv[0]);
        return 2;
    }
    app a = {0};
    chat c = {0};
    bool going = open_gpu(&a, &c) && open_chat(&c, argv[1]) && ask(&c, argv[2]);
    for (nib_outcome outcome = NIB_OUTCOME_WAITING; going && outcome == NIB_OUTCOME_WAITING; wait_for_display())
        going = run_frame(&a, &c, &outcome);
    if (going)
        puts(nib_decoder_flush(c.decoder, NULL));
    else
        fprintf(stderr, "%s\n", c.err.message);

    nib_decoder_destroy(c.decoder);
    nib_tokenizer_close(c.tokenizer);
    nib_context_destroy(c.context);
    nib_model_close(c.model);
    nib_cmd_destroy(c.cmd);
    nib_gpu_close(c.gpu);
    app_stop(&a);
    return !going;
}
