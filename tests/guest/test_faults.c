// guest_faults MODEL: makes each allocation, compilation and submit of a whole run fail in turn. The validation layer
// and LeakSanitizer see what is left behind.
#include <stdatomic.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/system.h"
#include "gpu/shader.h"
#include "guest/host.h"

typedef enum fault { NONE, HOST_MEMORY, DRIVER_MEMORY, COMPILING, LOSS } fault;

// Vulkan's functions take no user data.
static const char *model_path;
static host the_host;
static _Atomic fault armed;
static atomic_int countdown, warnings;
static atomic_bool is_lost;

static bool strikes(fault kind) {
    return armed == kind && countdown-- == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses): the linker's names
#define WRAP(name, parameters, arguments) \
    void *__real_##name parameters; \
    void *__wrap_##name parameters; \
    void *__wrap_##name parameters { \
        return strikes(HOST_MEMORY) ? NULL : __real_##name arguments; \
    }
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *block, size_t size), (block, size))

#define CREATORS(X) \
    X(CreateBuffer, VkBufferCreateInfo, VkBuffer) \
    X(AllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory) \
    X(CreateCommandPool, VkCommandPoolCreateInfo, VkCommandPool) \
    X(CreateDescriptorPool, VkDescriptorPoolCreateInfo, VkDescriptorPool) \
    X(CreateDescriptorSetLayout, VkDescriptorSetLayoutCreateInfo, VkDescriptorSetLayout) \
    X(CreateFence, VkFenceCreateInfo, VkFence) \
    X(CreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout)
#define FAILING(name, info_type, type) \
    static VkResult name(VkDevice device, const info_type *info, const VkAllocationCallbacks *callbacks, type *made) { \
        return strikes(DRIVER_MEMORY) ? VK_ERROR_OUT_OF_DEVICE_MEMORY : vk##name(device, info, callbacks, made); \
    }
CREATORS(FAILING)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)

static VkResult AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                       VkCommandBuffer *made) {
    return strikes(DRIVER_MEMORY) ? VK_ERROR_OUT_OF_HOST_MEMORY : vkAllocateCommandBuffers(device, info, made);
}

static VkResult AllocateDescriptorSets(VkDevice device, const VkDescriptorSetAllocateInfo *info,
                                       VkDescriptorSet *made) {
    return strikes(DRIVER_MEMORY) ? VK_ERROR_OUT_OF_HOST_MEMORY : vkAllocateDescriptorSets(device, info, made);
}

static VkResult EndCommandBuffer(VkCommandBuffer commands) {
    return strikes(DRIVER_MEMORY) ? VK_ERROR_OUT_OF_DEVICE_MEMORY : vkEndCommandBuffer(commands);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence) {
    if (is_lost || strikes(LOSS)) {
        is_lost = true;
        return VK_ERROR_DEVICE_LOST;
    }
    return strikes(DRIVER_MEMORY) ? VK_ERROR_OUT_OF_HOST_MEMORY : vkQueueSubmit(queue, count, submits, fence);
}

// The real device has to finish, since what it uses is about to be destroyed.
static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all, uint64_t timeout) {
    if (!is_lost && !(timeout && strikes(LOSS)))
        return vkWaitForFences(device, count, fences, all, timeout);
    is_lost = true;
    vkDeviceWaitIdle(device);
    return VK_ERROR_DEVICE_LOST;
}

// Hundreds of runs cannot each compile, so pipelines are kept and only counted. A module is its code's address,
// and is known again by its size and its start.
static struct kept_pipeline {
    uint8_t start[256];
    size_t size;
    uint32_t constants[NIB_MAX_CONSTANTS];
    VkPipeline pipeline;
} kept[256];
static size_t kept_count;
static nib_mutex *kept_lock;
static atomic_int live_pipelines, live_modules;
static _Thread_local size_t code_size;

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *callbacks, VkShaderModule *module) {
    (void)device, (void)callbacks;
    if (strikes(DRIVER_MEMORY))
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    code_size = info->codeSize;
    *module = (VkShaderModule)info->pCode;
    live_modules++;
    return VK_SUCCESS;
}

static void DestroyShaderModule(VkDevice device, VkShaderModule module, const VkAllocationCallbacks *callbacks) {
    (void)device, (void)callbacks;
    live_modules -= module != VK_NULL_HANDLE;
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *info, const VkAllocationCallbacks *callbacks,
                                       VkPipeline *made) {
    if (strikes(COMPILING))
        return VK_ERROR_UNKNOWN;
    if (strikes(DRIVER_MEMORY))
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    const VkSpecializationInfo *constants = info->stage.pSpecializationInfo;
    const uint32_t *code = (const uint32_t *)info->stage.module;
    nib_mutex_lock(kept_lock);
    struct kept_pipeline *k = kept;
    while (k < kept + kept_count && (k->size != code_size || memcmp(k->start, code, sizeof k->start) != 0 ||
                                     memcmp(k->constants, constants->pData, constants->dataSize) != 0))
        k++;
    if (k == kept + kept_count) {
        if (++kept_count > NIB_COUNT(kept))
            abort();
        VkComputePipelineCreateInfo real = *info;
        k->size = code_size;
        memcpy(k->start, code, sizeof k->start);
        memcpy(k->constants, constants->pData, constants->dataSize);
        VkShaderModuleCreateInfo source = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code_size,
                                           .pCode = code};
        ASSERT_VK(vkCreateShaderModule(device, &source, NULL, &real.stage.module));
        ASSERT_VK(vkCreateComputePipelines(device, cache, count, &real, callbacks, &k->pipeline));
        vkDestroyShaderModule(device, real.stage.module, NULL);
    }
    nib_mutex_unlock(kept_lock);
    *made = k->pipeline;
    live_pipelines++;
    return VK_SUCCESS;
}

static void DestroyPipeline(VkDevice device, VkPipeline pipeline, const VkAllocationCallbacks *callbacks) {
    (void)device, (void)callbacks;
    live_pipelines -= pipeline != VK_NULL_HANDLE;
}

static PFN_vkVoidFunction device_function(VkDevice device, const char *name) {
#define OURS(function, ...) \
    if (strcmp(name, "vk" #function) == 0) \
        return (PFN_vkVoidFunction)(function);
    CREATORS(OURS)
    // clang-format off
    OURS(AllocateCommandBuffers,) OURS(AllocateDescriptorSets,) OURS(EndCommandBuffer,) OURS(QueueSubmit,)
    OURS(WaitForFences,) OURS(CreateShaderModule,) OURS(DestroyShaderModule,) OURS(CreateComputePipelines,)
    OURS(DestroyPipeline,)
    return vkGetDeviceProcAddr(device, name);
    // clang-format on
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *name) {
    return strcmp(name, "vkGetDeviceProcAddr") == 0 ? (PFN_vkVoidFunction)device_function
                                                    : vkGetInstanceProcAddr(instance, name);
}

static void count_warning(void *user, nib_log_level level, const char *message) {
    (void)user;
    warnings += level == NIB_LOG_WARNING && strstr(message, "going on without") && strstr(message, "could not compile");
}

static nib_status whole_run(nib_token *tokens, nib_error *err) {
    nib_vulkan_device device = the_host.device;
    device.get_instance_proc_addr = instance_function;
    nib_gpu *gpu;
    nib_model *model = NULL;
    is_lost = false;
    warnings = 0;
    nib_status status =
        nib_vulkan_adopt(&device, &(nib_gpu_options){sizeof(nib_gpu_options), .log = count_warning}, &gpu, err);
    if (!status)
        status = nib_model_open(gpu, model_path, NULL, &model, err);
    if (!status)
        status = reply(model, tokens, err);
    nib_model_close(model);
    nib_gpu_close(gpu);
    armed = NONE;
    assert_true(live_pipelines == 0 && live_modules == 0);
    return status;
}

// The last run, in which the fault comes too late, shows that the program can start again. Returns how many went on
// with a slower variant.
static int fail_each(fault kind, nib_status expected, int at_least) {
    nib_token right[NEW_TOKENS], tokens[NEW_TOKENS];
    ASSERT_OK(whole_run(right, &err));
    int turn = 0, fallbacks = 0;
    for (bool struck = true; struck; turn++) {
        nib_error err = {0};
        countdown = turn;
        armed = kind;
        nib_status status = whole_run(tokens, &err);
        struck = countdown < 0;
        if (status && (!struck || status != expected || err.status != status || !err.message[0]))
            STOP("fault %d gave status %d: %s", turn, status, err.message);
        // What nibble can do without, it may.
        if (!status && !warnings)
            assert_memory_equal(tokens, right, sizeof right);
        fallbacks += !status && warnings;
    }
    printf("%d faults\n", turn - 1);
    assert_true(turn > at_least);
    return fallbacks;
}

static void host_memory_runs_out(void **state) {
    (void)state;
    fail_each(HOST_MEMORY, NIB_NO_MEMORY, 100);
}

static void the_drivers_memory_runs_out(void **state) {
    (void)state;
    fail_each(DRIVER_MEMORY, NIB_NO_MEMORY, 100);
}

static void a_pipeline_does_not_compile(void **state) {
    (void)state;
    assert_true(fail_each(COMPILING, NIB_DRIVER_ERROR, 15) >= 10);
}

static void the_device_is_lost(void **state) {
    (void)state;
    fail_each(LOSS, NIB_DEVICE_LOST, 2 * NEW_TOKENS);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_memory_runs_out),
        cmocka_unit_test(the_drivers_memory_runs_out),
        cmocka_unit_test(a_pipeline_does_not_compile),
        cmocka_unit_test(the_device_is_lost),
    };
    assert_int_equal(argc, 2);
    model_path = argv[1];
    kept_lock = nib_mutex_create();
    host_open(&the_host, true);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    while (kept_count)
        vkDestroyPipeline(the_host.device.device, kept[--kept_count].pipeline, NULL);
    host_close(&the_host);
    nib_mutex_destroy(kept_lock);
    return failed;
}
