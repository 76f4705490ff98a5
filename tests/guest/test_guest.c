// guest_models MODEL TESTS: whole models on a caller's device, from several threads, in slices, in short submissions.
#include <pthread.h>

#include "base/arith.h"
#include "engine/context.h"
#include "gpu/harness.h"
#include "guest/host.h"

static const char *model_path;

// The host's allocators and lock, which keep count.
typedef struct services {
    host host;
    VkAllocationCallbacks callbacks;
    pthread_mutex_t queue;
    atomic_int buffers, blocks, buffers_ever, blocks_ever, submits;
} services;

static VkResult create_buffer(void *user, const VkBufferCreateInfo *info, VkMemoryPropertyFlags needed,
                              VkMemoryPropertyFlags preferred, nib_vulkan_buffer *made) {
    assert_int_equal(!preferred, !(needed & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT));
    services *s = user;
    VkDevice device = s->host.device.device;
    VkMemoryRequirements needs;
    VkDeviceMemory memory;
    ASSERT_VK(vkCreateBuffer(device, info, NULL, &made->buffer));
    vkGetBufferMemoryRequirements(device, made->buffer, &needs);
    ASSERT_VK(host_allocate(&s->host, needs, needed, &memory));
    ASSERT_VK(vkBindBufferMemory(device, made->buffer, memory, 0));
    made->tag = memory;
    s->buffers++;
    s->buffers_ever++;
    return needed & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
               ? vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &made->mapped)
               : VK_SUCCESS;
}

static void destroy_buffer(void *user, const nib_vulkan_buffer *made) {
    services *s = user;
    vkDestroyBuffer(s->host.device.device, made->buffer, NULL);
    vkFreeMemory(s->host.device.device, made->tag, NULL);
    s->buffers--;
}

static void *allocate(void *user, size_t size, size_t alignment, VkSystemAllocationScope scope) {
    (void)scope;
    ((services *)user)->blocks++;
    ((services *)user)->blocks_ever++;
    return aligned_alloc(alignment, NIB_ROUND_UP(size, alignment));
}

static void *reallocate(void *user, void *block, size_t size, size_t alignment, VkSystemAllocationScope scope) {
    return block ? realloc(block, size) : allocate(user, size, alignment, scope);
}

static void release(void *user, void *block) {
    ((services *)user)->blocks -= block != NULL;
    free(block);
}

static void lock_queue(void *user) {
    pthread_mutex_lock(&((services *)user)->queue);
    ((services *)user)->submits++;
}

static void unlock_queue(void *user) {
    pthread_mutex_unlock(&((services *)user)->queue);
}

static nib_gpu *adopt(services *s) {
    *s = (services){.callbacks = {s, allocate, reallocate, release}, PTHREAD_MUTEX_INITIALIZER};
    host_open(&s->host, true);
    nib_vulkan_device device = s->host.device;
    device.host_allocator = &s->callbacks;
    device.create_buffer = create_buffer;
    device.lock_queue = lock_queue;
    device.unlock_queue = unlock_queue;
    device.user = s;
    nib_gpu *gpu;
    ASSERT_FAILS(nib_vulkan_adopt(&device, NULL, &gpu, &err), NIB_BAD_ARGUMENT, "destroy_buffer");
    device.destroy_buffer = destroy_buffer;
    ASSERT_OK(nib_vulkan_adopt(&device, NULL, &gpu, &err));
    assert_int_equal(s->submits, 0);
    return gpu;
}

static void leave(services *s, nib_gpu *gpu) {
    nib_gpu_close(gpu);
    assert_true(s->buffers_ever > 0 && s->submits > 0 && s->buffers == 0);
    host_close(&s->host);
    assert_int_equal(s->blocks, 0);
}

typedef struct worker {
    nib_gpu *gpu;
    const nib_model *model; // NULL: it opens one
    nib_token tokens[NEW_TOKENS];
    nib_error err;
} worker;

static void *work(void *argument) {
    worker *w = argument;
    nib_model *own = NULL;
    if (w->model || !nib_model_open(w->gpu, model_path, NULL, &own, &w->err))
        reply(own ? own : w->model, w->tokens, &w->err);
    nib_model_close(own);
    return NULL;
}

// Two threads share a model on nibble's own device; two open theirs on the host's, which meanwhile submits too.
static void two_devices_and_several_threads(void **state) {
    (void)state;
    services s;
    nib_gpu *guest = adopt(&s), *own;
    nib_model *model;
    ASSERT_OK(nib_gpu_open(NULL, &own, &err));
    ASSERT_OK(nib_model_open(own, model_path, NULL, &model, &err));
    assert_true(s.host.wishes->feature_count > 0);
    assert_int_equal(nib_gpu_get_info(guest)->features, nib_gpu_get_info(own)->features);
    worker workers[] = {{own, model}, {own, model}, {guest}, {guest}};
    pthread_t threads[NIB_COUNT(workers)];
    for (size_t i = 0; i < NIB_COUNT(workers); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (uint32_t frame = 0; frame < 200; frame++) {
        host_begin(&s.host, frame % 2);
        lock_queue(&s);
        host_submit(&s.host, frame % 2);
        unlock_queue(&s);
    }
    for (size_t i = 0; i < NIB_COUNT(workers); i++) {
        pthread_join(threads[i], NULL);
        assert_string_equal(workers[i].err.message, "");
        assert_memory_equal(workers[i].tokens, workers[0].tokens, sizeof workers[0].tokens);
    }
    nib_model_close(model);
    nib_gpu_close(own);
    leave(&s, guest);
}

static nib_model *load_in_pieces(nib_gpu *gpu) {
    nib_loading *loading;
    nib_model *model = NULL;
    float share = 0;
    ASSERT_OK(nib_loading_start(gpu, model_path, NULL, &loading, &err));
    while (!model)
        ASSERT_OK(nib_loading_poll(loading, &share, &model, &err));
    assert_true(share == 1);
    ASSERT_FAILS(nib_loading_poll(loading, NULL, &(nib_model *){0}, &err), NIB_BAD_ARGUMENT, "handed over");
    nib_loading_destroy(loading);
    return model;
}

// Returns how many slices it took.
static uint32_t reply_in_slices(services *s, const nib_model *model, double budget, nib_token *tokens) {
    nib_context *context;
    nib_sequence *sequence;
    nib_cmd *cmds[2];
    ASSERT_OK(nib_context_create(model, &(nib_context_options){sizeof(nib_context_options), 32, .is_sliced = true},
                                 &context, &err));
    ASSERT_OK(start_reply(context, &sequence, &err));
    ASSERT_FAILS(nib_context_poll(context, NULL, &err), NIB_BAD_ARGUMENT, "nib_context_record");
    for (size_t i = 0; i < 2; i++)
        ASSERT_OK(nib_cmd_create(model->gpu, &cmds[i], &err));
    uint32_t slices = 0;
    int submits = s->submits;
    for (uint32_t frame = 0, taken = 0; taken < NEW_TOKENS; frame++) {
        nib_cmd *cmd = cmds[frame % 2];
        VkCommandBuffer commands = host_begin(&s->host, frame % 2);
        double seconds;
        ASSERT_OK(nib_context_retire(context, cmd, &seconds, &err));
        slices += seconds > 0;
        ASSERT_OK(nib_cmd_reset(cmd, &err));
        ASSERT_OK(nib_vulkan_record_into(cmd, commands, &err));
        ASSERT_FAILS(nib_context_record(context, cmd, 0, NULL, &err), NIB_BAD_ARGUMENT, "budget");
        ASSERT_OK(nib_context_record(context, cmd, budget, NULL, &err));
        if (frame == 0)
            ASSERT_FAILS(nib_context_record(context, cmd, budget, NULL, &err), NIB_BAD_ARGUMENT, "not been retired");
        host_submit(&s->host, frame % 2);
        for (nib_outcome outcome = NIB_OUTCOME_TOKEN; outcome == NIB_OUTCOME_TOKEN && taken < NEW_TOKENS;
             taken += outcome == NIB_OUTCOME_TOKEN)
            ASSERT_OK(nib_sequence_take(sequence, &outcome, &tokens[taken], &err));
    }
    assert_int_equal(s->submits, submits);
    ASSERT_VK(vkDeviceWaitIdle(s->host.device.device));
    nib_context_destroy(context);
    for (size_t i = 0; i < 2; i++)
        nib_cmd_destroy(cmds[i]);
    return slices;
}

static void cutting_the_work_changes_no_token(void **state) {
    (void)state;
    services s;
    nib_gpu *gpu = adopt(&s);
    nib_model *model = load_in_pieces(gpu);
    nib_token whole[NEW_TOKENS], cut[NEW_TOKENS];
    int before = s.submits;
    ASSERT_OK(reply(model, whole, &err));
    assert_int_equal(s.submits - before, NEW_TOKENS);

    assert_int_equal(reply_in_slices(&s, model, 1000, cut), 1);
    assert_memory_equal(cut, whole, sizeof whole);
    // Each slice is a few workgroups of one dispatch.
    assert_true(reply_in_slices(&s, model, 1e-9, cut) > 10 * NEW_TOKENS);
    assert_memory_equal(cut, whole, sizeof whole);

    gpu->tuning.submission_work = 2e-4; // less than the prompt's larger dispatches
    before = s.submits;
    ASSERT_OK(reply(model, cut, &err));
    assert_memory_equal(cut, whole, sizeof whole);
    int least_work =
        2 * PROMPT_TOKENS * (int)(model->info.width * model->layers->feed_forward.settings.dense.width) * 3;
    assert_true(s.submits - before > NEW_TOKENS + least_work / 200000);
    nib_model_close(model);
    leave(&s, gpu);
}

// The caller may learn that the work has finished without asking the nib_cmd.
static void retiring_sees_to_its_own_polling(void **state) {
    (void)state;
    harness h;
    nib_model *model;
    nib_context *context;
    nib_sequence *sequence;
    nib_token whole[NEW_TOKENS], cut[NEW_TOKENS];
    harness_open(&h, (nib_gpu_options){0});
    ASSERT_OK(nib_model_open(h.gpu, model_path, NULL, &model, &err));
    ASSERT_OK(reply(model, whole, &err));
    ASSERT_OK(nib_context_create(model, &(nib_context_options){sizeof(nib_context_options), 32, .is_sliced = true},
                                 &context, &err));
    ASSERT_OK(start_reply(context, &sequence, &err));
    ASSERT_OK(nib_context_record(context, h.cmd, 1000, NULL, &err));
    ASSERT_OK(nib_cmd_submit(h.cmd, &err));
    ASSERT_OK(nib_gpu_read(h.gpu, model->output_norm, &(float){0}, sizeof(float), &err)); // waits for the queue
    ASSERT_OK(nib_context_retire(context, h.cmd, NULL, &err));
    for (size_t i = 0; i < NEW_TOKENS; i++)
        ASSERT_OK(nib_sequence_take(sequence, &(nib_outcome){0}, &cut[i], &err));
    assert_memory_equal(cut, whole, sizeof whole);
    nib_context_destroy(context);
    nib_model_close(model);
    nib_cmd_destroy(h.cmd);
    nib_gpu_close(h.gpu);
}

static void a_device_with_no_features_runs_a_model(void **state) {
    (void)state;
    host h;
    nib_gpu *gpu;
    nib_model *model;
    host_open(&h, false);
    ASSERT_OK(nib_vulkan_adopt(&h.device, NULL, &gpu, &err));
    assert_int_equal(nib_gpu_get_info(gpu)->features & ~(uint32_t)NIB_FEATURE_SUBGROUPS, 0);
    ASSERT_OK(nib_model_open(gpu, model_path, NULL, &model, &err));
    ASSERT_OK(reply(model, (nib_token[NEW_TOKENS]){0}, &err));
    nib_model_close(model);
    nib_gpu_close(gpu);
    host_close(&h);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_devices_and_several_threads),
        cmocka_unit_test(cutting_the_work_changes_no_token),
        cmocka_unit_test(retiring_sees_to_its_own_polling),
        cmocka_unit_test(a_device_with_no_features_runs_a_model),
    };
    assert_int_equal(argc, 3);
    model_path = argv[1];
    cmocka_set_test_filter(argv[2]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
