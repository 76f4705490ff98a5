// A program that was compiled against release 0.1.0, running on today's library. It zeroes none of its structs: it sets
// each member, and leaves junk in the padding and after the end.
//
//   old_program kernels | webgpu | engine GGUF_MODEL FLOAT_FOLDER OUTPUT_PATH
#include <vulkan/vulkan.h>

#include "nibble/nibble.h"
#include "nibble/sort.h"
#include "nibble/vulkan.h"
#include "nibble/webgpu.h"
#include "released/devices.h"
#include "unit.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { JUNK = 0xA5, SLOT_BYTES = 1024, SLOTS = 32 };
enum { COUNT = 32 }; // of the numbers that the kernels work on: one block of Q8_1

static const char *model_path, *float_folder, *output_path;
static const nib_span no_span;

// Room for `count` structs in a row, with nothing set but their struct_size. Under ASan it is an error to read past it.
static void *junk_structs(size_t size, size_t count) {
    static _Alignas(max_align_t) unsigned char slots[SLOTS][SLOT_BYTES];
    static size_t used;
    if (used == SLOTS)
        STOP("%s", "too many structs");
    unsigned char *slot = memset(slots[used++], JUNK, SLOT_BYTES);
    for (size_t i = 0; i < count; i++)
        memcpy(slot + i * size, &size, sizeof size);
    ASAN_POISON_MEMORY_REGION(slot + count * size, SLOT_BYTES - count * size);
    return slot;
}

#define WITH_JUNK(type) ((type *)junk_structs(sizeof(type), 1))

static nib_gpu_options *gpu_options(nib_backend backend) {
    nib_gpu_options *o = WITH_JUNK(nib_gpu_options);
    o->backend = backend;
    o->device = o->disabled_features = o->max_invocations = o->max_shared_bytes = o->max_workgroups = 0;
    o->max_binding_bytes = o->max_buffer_bytes = 0;
    o->max_memory_bytes = 1 << 30;
    o->log = NULL;
    o->log_user = NULL;
    return o;
}

// The kernels run on the program's own device. Each span is a page of one buffer.
typedef struct bench {
    nib_gpu *gpu;
    nib_cmd *cmd;
    nib_buffer *buffer;
    uint64_t pages_used;
} bench;

enum { PAGE_BYTES = 1 << 14, PAGES = 32 };

static int adopt_vulkan(void **state) {
    static bench b;
    own_vulkan own = own_vulkan_open();
    nib_vulkan_device *d = WITH_JUNK(nib_vulkan_device);
    d->get_instance_proc_addr = vkGetInstanceProcAddr;
    d->instance = own.instance;
    d->physical_device = own.physical_device;
    d->device = own.device;
    d->create_info = NULL;
    d->queue = own.queue;
    d->queue_family = 0;
    d->api_version = VK_API_VERSION_1_3;
    d->host_allocator = NULL;
    d->create_buffer = NULL;
    d->destroy_buffer = NULL;
    d->lock_queue = d->unlock_queue = NULL;
    d->user = NULL;
    nib_vulkan_wishes *wishes;
    ASSERT_OK(nib_vulkan_get_wishes(d, NULL, &wishes, &err));
    nib_free(wishes);
    ASSERT_OK(nib_vulkan_adopt(d, gpu_options(NIB_BACKEND_AUTO), &b.gpu, &err));
    ASSERT_OK(nib_cmd_create(b.gpu, &b.cmd, &err));
    ASSERT_OK(nib_buffer_create(b.gpu, PAGES * PAGE_BYTES, &b.buffer, &err));
    *state = &b;
    return 0;
}

static int close_vulkan(void **state) {
    bench *b = *state;
    nib_cmd_destroy(b->cmd);
    nib_buffer_destroy(b->buffer);
    nib_gpu_close(b->gpu);
    own_vulkan_close();
    return 0;
}

static nib_span new_span(bench *b) {
    assert_true(b->pages_used < PAGES);
    return (nib_span){nib_buffer_span(b->buffer).buffer, PAGE_BYTES * b->pages_used++, PAGE_BYTES};
}

static nib_span upload(bench *b, const void *bytes, size_t size) {
    nib_span span = new_span(b);
    ASSERT_OK(nib_gpu_write(b->gpu, span, bytes, size, &err));
    return span;
}

// The floats 1, 2, ... COUNT.
static nib_span upload_ramp(bench *b) {
    float ramp[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        ramp[i] = (float)i + 1;
    return upload(b, ramp, sizeof ramp);
}

// Runs what has been recorded, and checks the first bytes of a span.
static void expect(bench *b, nib_span span, const void *expected, size_t size) {
    unsigned char found[PAGE_BYTES];
    ASSERT_OK(nib_cmd_submit(b->cmd, &err));
    ASSERT_OK(nib_cmd_wait(b->cmd, &err));
    ASSERT_OK(nib_cmd_reset(b->cmd, &err));
    ASSERT_OK(nib_gpu_read(b->gpu, span, found, size, &err));
    assert_memory_equal(found, expected, size);
}

static void kernel_quantize(void **state) {
    bench *b = *state;
    nib_quantize_params *p = WITH_JUNK(nib_quantize_params);
    p->x = upload(b, (float[]){127, -1}, 2 * sizeof(float));
    p->y = new_span(b);
    p->count = 2;
    p->y_type = NIB_TYPE_Q8_1;
    ASSERT_OK(nib_cmd_quantize(b->cmd, p, &err));
    enum { F16_OF_1 = 0x3C00, F16_OF_126 = 0x57E0 };
    const struct {
        uint16_t scale, sum;
        int8_t codes[COUNT];
    } block = {F16_OF_1, F16_OF_126, {127, -1}};
    expect(b, p->y, &block, sizeof block);
}

static void kernel_linear(void **state) {
    bench *b = *state;
    nib_weight_shape *shape = WITH_JUNK(nib_weight_shape);
    shape->layout = NIB_LAYOUT_F32;
    shape->rows = 1;
    shape->cols = COUNT;
    shape->group_size = 0;
    shape->scale_type = NIB_TYPE_F32;
    uint64_t size;
    ASSERT_OK(nib_weight_size(shape, &size, &err));
    assert_true(size >= COUNT * sizeof(float) && size <= PAGE_BYTES);

    nib_prepare_params *prepare = WITH_JUNK(nib_prepare_params);
    prepare->shape = shape;
    prepare->data = upload_ramp(b);
    prepare->prepared = new_span(b);
    prepare->scales = prepare->zeros = prepare->order = no_span;
    nib_linear_params *p = WITH_JUNK(nib_linear_params);
    p->shape = shape;
    p->prepared = prepare->prepared;
    p->x = upload_ramp(b);
    p->y = new_span(b);
    p->x_type = p->y_type = NIB_TYPE_F32;
    p->m = p->batch = 1;
    p->alpha = 1;
    p->order = no_span;
    const float sum_of_squares = COUNT * (COUNT + 1) * (2 * COUNT + 1) / 6.0F;
    ASSERT_OK(nib_cmd_prepare_weight(b->cmd, prepare, &err));
    ASSERT_OK(nib_cmd_barrier(b->cmd, &err));
    ASSERT_OK(nib_cmd_linear(b->cmd, p, &err));
    expect(b, p->y, &sum_of_squares, sizeof(float));

    // The same product, to an image. Its values pass through the span.
    nib_vulkan_image *image = WITH_JUNK(nib_vulkan_image);
    image->extent = (VkExtent3D){1, 1, 1};
    image->view = own_vulkan_image(image->extent);
    image->format = VK_FORMAT_R32G32B32A32_SFLOAT;
    image->layout = VK_IMAGE_LAYOUT_GENERAL;
    p->y = new_span(b);
    ASSERT_OK(nib_vulkan_prepare_weight(b->cmd, prepare, NULL, &err));
    ASSERT_OK(nib_cmd_barrier(b->cmd, &err));
    ASSERT_OK(nib_vulkan_linear(b->cmd, p, NULL, image, &err));
    expect(b, p->y, &sum_of_squares, sizeof(float));
}

static void kernel_matvec(void **state) {
    enum { F16_OF_2 = 0x4000, F16_OF_3 = 0x4200 };
    bench *b = *state;
    nib_matvec_params *p = WITH_JUNK(nib_matvec_params);
    p->a = upload(b, (uint16_t[]){F16_OF_2, F16_OF_3}, 2 * sizeof(uint16_t));
    p->x = upload_ramp(b);
    p->y = new_span(b);
    p->bias[0] = p->bias[1] = no_span;
    p->rows = 1;
    p->cols = 2;
    p->channels = p->batch = p->broadcast = 0;
    p->a_offset = p->a_row_stride = p->a_channel_stride = p->a_batch_stride = 0;
    p->x_offset = p->x_channel_stride = p->x_batch_stride = p->y_offset = p->y_batch_stride = 0;
    ASSERT_OK(nib_cmd_matvec(b->cmd, p, &err));
    expect(b, p->y, &(float){2 * 1 + 3 * 2}, sizeof(float));
}

static void kernel_sort(void **state) {
    bench *b = *state;
    nib_sort_params *p = WITH_JUNK(nib_sort_params);
    p->keys = upload_ramp(b);
    p->scratch = new_span(b);
    p->values = p->gpu_count = no_span;
    p->count = COUNT;
    p->rows = p->first_bit = p->end_bit = 0;
    p->key_type = NIB_KEY_F32;
    p->value_type = NIB_VALUES_NONE;
    p->descending = true;
    ASSERT_OK(nib_sort_scratch_size(b->gpu, p, &p->scratch.size, &err));
    ASSERT_OK(nib_cmd_sort(b->cmd, p, &err));
    expect(b, p->keys, (float[]){COUNT, COUNT - 1}, 2 * sizeof(float));
}

static void kernel_histogram(void **state) {
    bench *b = *state;
    nib_histogram_params *p = WITH_JUNK(nib_histogram_params);
    p->keys = upload(b, (uint32_t[]){2, 0, 2}, 3 * sizeof(uint32_t));
    p->counts = new_span(b);
    p->gpu_count = no_span;
    p->count = 3;
    p->rows = p->first_bit = p->end_bit = 0;
    p->key_type = NIB_KEY_U32;
    ASSERT_OK(nib_cmd_histogram(b->cmd, p, &err));
    expect(b, p->counts, (uint32_t[]){1, 0, 2}, 3 * sizeof(uint32_t));
}

static void kernel_top_k(void **state) {
    bench *b = *state;
    nib_top_k_params *p = WITH_JUNK(nib_top_k_params);
    p->keys = upload_ramp(b);
    p->top_keys = new_span(b);
    p->top_indices = new_span(b);
    p->scratch = new_span(b);
    p->count = COUNT;
    p->rows = 0;
    p->k = 2;
    p->key_type = NIB_KEY_F32;
    p->smallest = false;
    ASSERT_OK(nib_top_k_scratch_size(b->gpu, p, &p->scratch.size, &err));
    assert_true(p->scratch.size <= PAGE_BYTES);
    ASSERT_OK(nib_cmd_top_k(b->cmd, p, &err));
    expect(b, p->top_indices, (uint32_t[]){COUNT - 1, COUNT - 2}, 2 * sizeof(uint32_t));
}

static void webgpu_device(void **state) {
    (void)state;
    nib_gpu *owner, *guest;
    nib_buffer *buffer;
    nib_gpu_options *options = gpu_options(NIB_BACKEND_WEBGPU);
    options->disabled_features = UINT32_MAX;
    ASSERT_OK(nib_gpu_open(options, &owner, &err));
    nib_webgpu_device *d = WITH_JUNK(nib_webgpu_device);
    d->device = webgpu_device_of(owner);
    d->adapter = NULL;
    d->find_function = NULL;
    ASSERT_OK(nib_webgpu_adopt(d, options, &guest, &err));
    char word[4];
    ASSERT_OK(nib_buffer_create(guest, sizeof word, &buffer, &err));
    ASSERT_OK(nib_gpu_write(guest, nib_buffer_span(buffer), "old", sizeof word, &err));
    ASSERT_OK(nib_gpu_read(guest, nib_buffer_span(buffer), word, sizeof word, &err));
    assert_string_equal(word, "old");
    nib_buffer_destroy(buffer);
    nib_gpu_close(guest);
    nib_gpu_close(owner);
}

static nib_status count_reports(void *user, uint64_t done, uint64_t total) {
    *(size_t *)user += done <= total;
    return NIB_OK;
}

static nib_model_options *model_options(nib_quant quant) {
    nib_model_options *o = WITH_JUNK(nib_model_options);
    o->quant = quant;
    return o;
}

static void engine_describes_and_writes(void **state) {
    (void)state;
    size_t reports = 0;
    nib_write_options *o = WITH_JUNK(nib_write_options);
    o->quant = NIB_QUANT_Q8;
    o->progress = count_reports;
    o->user = &reports;
    ASSERT_OK(nib_model_write(float_folder, output_path, o, &err));
    assert_true(reports > 0);

    nib_description *planned, *written;
    ASSERT_OK(nib_model_describe(float_folder, model_options(NIB_QUANT_Q8), &planned, &err));
    ASSERT_OK(nib_model_describe(output_path, NULL, &written, &err));
    assert_int_equal(planned->quant, NIB_QUANT_Q8);
    assert_int_equal(planned->info->weight_bytes, written->info->weight_bytes);
    nib_free(planned);
    nib_free(written);
}

enum { CONTEXT_TOKENS = 64, NEW_TOKENS = 4, MESSAGES = 2 };

// Gives the prompt's tokens and then the reply's, and returns their count.
static size_t converse(const nib_model *model, const nib_tokenizer *tokenizer, const nib_message *messages,
                       const nib_context_options *options, const nib_generate_params *params, nib_token *all) {
    nib_context *context;
    nib_sequence *sequence;
    nib_token *prompt, token;
    size_t prompt_count, count;
    ASSERT_OK(nib_encode_chat(tokenizer, messages, MESSAGES, 0, &prompt, &prompt_count, &err));
    ASSERT_OK(nib_context_create(model, options, &context, &err));
    ASSERT_OK(nib_sequence_create(context, &sequence, &err));
    ASSERT_OK(nib_sequence_append(sequence, prompt, prompt_count, &err));
    ASSERT_OK(nib_sequence_generate(sequence, params, &err));
    for (nib_outcome outcome = NIB_OUTCOME_TOKEN; outcome == NIB_OUTCOME_TOKEN;)
        ASSERT_OK(nib_sequence_next(sequence, &outcome, &token, &err));
    const nib_token *held = nib_sequence_tokens(sequence, &count);
    assert_int_equal(count, prompt_count + NEW_TOKENS);
    memcpy(all, held, count * sizeof *all);
    nib_context_destroy(context);
    nib_free(prompt);
    return count;
}

static void engine_replies_as_with_zeroed_structs(void **state) {
    (void)state;
    nib_gpu *gpu;
    nib_model *model;
    nib_tokenizer *tokenizer;
    ASSERT_OK(nib_gpu_open(gpu_options(NIB_BACKEND_VULKAN), &gpu, &err));
    ASSERT_OK(nib_model_open(gpu, model_path, model_options(NIB_QUANT_AUTO), &model, &err));
    ASSERT_OK(nib_tokenizer_open(model_path, &tokenizer, &err));

    // Static, so that their padding is zero too.
    static const nib_message zeroed_messages[MESSAGES] = {{sizeof(nib_message), "system", "Be brief."},
                                                          {sizeof(nib_message), "user", "Hi"}};
    static const nib_context_options zeroed_options = {sizeof zeroed_options, .tokens = CONTEXT_TOKENS};
    static const nib_generate_params zeroed_params = {sizeof zeroed_params, .max_tokens = NEW_TOKENS};

    nib_message *messages = junk_structs(sizeof *messages, MESSAGES);
    for (size_t i = 0; i < MESSAGES; i++) {
        messages[i].role = zeroed_messages[i].role;
        messages[i].content = zeroed_messages[i].content;
    }
    nib_context_options *o = WITH_JUNK(nib_context_options);
    o->tokens = CONTEXT_TOKENS;
    o->sequences = o->batch = o->sequence_tokens = 0;
    o->profile = o->reuses_prefixes = o->is_sliced = false;
    nib_generate_params *p = WITH_JUNK(nib_generate_params);
    p->repeat_penalty = p->temperature = p->top_p = p->min_p = p->presence_penalty = p->frequency_penalty = 0;
    p->repeat_window = p->top_k = p->stop_count = p->resumed = p->alternatives = 0;
    p->seed = 0;
    p->stop_tokens = NULL;
    p->max_tokens = NEW_TOKENS;
    p->logprobs = false;

    nib_token expected[CONTEXT_TOKENS], found[CONTEXT_TOKENS];
    size_t count = converse(model, tokenizer, zeroed_messages, &zeroed_options, &zeroed_params, expected);
    assert_int_equal(converse(model, tokenizer, messages, o, p, found), count);
    assert_memory_equal(found, expected, count * sizeof *found);
    nib_tokenizer_close(tokenizer);
    nib_model_close(model);
    nib_gpu_close(gpu);
}

int main(int argc, char **argv) {
    const struct CMUnitTest kernels[] = {
        cmocka_unit_test(kernel_quantize), cmocka_unit_test(kernel_linear),    cmocka_unit_test(kernel_matvec),
        cmocka_unit_test(kernel_sort),     cmocka_unit_test(kernel_histogram), cmocka_unit_test(kernel_top_k),
    };
    const struct CMUnitTest engine[] = {
        cmocka_unit_test(engine_describes_and_writes),
        cmocka_unit_test(engine_replies_as_with_zeroed_structs),
    };
    const struct CMUnitTest webgpu[] = {cmocka_unit_test(webgpu_device)};
    if (argc == 2 && strcmp(argv[1], "kernels") == 0)
        return cmocka_run_group_tests(kernels, adopt_vulkan, close_vulkan);
    if (argc == 2 && strcmp(argv[1], "webgpu") == 0)
        return cmocka_run_group_tests(webgpu, NULL, NULL);
    if (argc != 5)
        return EXIT_FAILURE;
    model_path = argv[2];
    float_folder = argv[3];
    output_path = argv[4];
    return cmocka_run_group_tests(engine, NULL, NULL);
}
