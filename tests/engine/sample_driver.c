// sample_driver VOCABULARY DRAWS DISABLED_FEATURES TEMPERATURE TOP_K TOP_P MIN_P PENALTY RECENT_TOKENS...
// Draws from the f32 logits on stdin, with seeds 0, 1, ..., and writes the tokens to stdout as u32.
#include <stdio.h>

#include "base/arith.h"
#include "gpu/harness.h"
#include "ops/ops.h"

enum { BATCH = 8, FIRST_RECENT = 9, HISTORY = 64 };

static nib_step_memory upload(harness *h, const nib_dimensions *dims, char **recent, uint32_t recent_count) {
    size_t count = dims->vocabulary;
    float *logits = must_alloc(BATCH * count, sizeof *logits);
    assert_int_equal(fread(logits, sizeof *logits, count, stdin), count);
    uint32_t history[BATCH][HISTORY] = {0};
    for (size_t row = 0; row < BATCH; row++) {
        memmove(logits + row * count, logits, count * sizeof *logits);
        for (size_t i = 0; i < recent_count; i++)
            history[row][i] = (uint32_t)strtoul(recent[i], NULL, 10);
    }
    nib_step_memory memory = {
        .outputs = harness_upload(h, NULL, BATCH * sizeof(nib_step_output)),
        .history = harness_upload(h, history, sizeof history),
        .logits = harness_upload(h, logits, BATCH * count * sizeof *logits),
        .results = harness_upload(h, NULL, BATCH * sizeof(uint32_t)),
        .history_stride = HISTORY,
    };
    free(logits);
    uint64_t sizes[NIB_SCRATCH_SPANS];
    nib_scratch_sizes(h->gpu, dims, BATCH, BATCH, sizes);
    for (size_t i = 0; i < NIB_SCRATCH_SPANS; i++)
        memory.scratch[i] = harness_upload(h, NULL, (size_t)sizes[i]);
    return memory;
}

int main(int argc, char **argv) {
    assert_true(argc > FIRST_RECENT && argc < FIRST_RECENT + HISTORY);
    double numbers[FIRST_RECENT];
    for (size_t i = 1; i < FIRST_RECENT; i++)
        numbers[i] = strtod(argv[i], NULL);
    uint32_t draws = (uint32_t)numbers[2], recent_count = (uint32_t)(argc - FIRST_RECENT);
    nib_dimensions dims = {32, 32, 1, 1, 32, (uint32_t)numbers[1]};
    nib_step_output settings = {.position = recent_count - 1,
                                .repeat_window = HISTORY,
                                .temperature = (float)numbers[4],
                                .top_k = (uint32_t)numbers[5],
                                .top_p = (float)numbers[6],
                                .min_p = (float)numbers[7],
                                .repeat_penalty = (float)numbers[8]};

    harness h = {0};
    harness_open(&h, (nib_gpu_options){.disabled_features = (uint32_t)numbers[3]});
    nib_step_memory memory = upload(&h, &dims, argv + FIRST_RECENT, recent_count);
    nib_step_shape shape = {BATCH, BATCH, .sampling = settings.temperature > 0 ? NIB_SAMPLE_RANDOM : NIB_SAMPLE_GREEDY};
    nib_op_sample(&(nib_step){&h.cmd->plan, &dims, &memory, shape});
    ASSERT_OK(nib_cmd_flush_plan(h.cmd, &err));

    for (uint32_t first = 0; first < draws; first += BATCH) {
        nib_step_output outputs[BATCH];
        for (uint32_t i = 0; i < BATCH; i++) {
            outputs[i] = settings;
            outputs[i].row = outputs[i].sequence = i;
            outputs[i].seed_low = first + i;
        }
        ASSERT_OK(nib_gpu_write(h.gpu, memory.outputs, outputs, sizeof outputs, &err));
        ASSERT_OK(nib_cmd_submit(h.cmd, &err));
        ASSERT_OK(nib_cmd_wait(h.cmd, &err));
        uint32_t *tokens = harness_download(&h, memory.results, BATCH * sizeof *tokens);
        fwrite(tokens, sizeof *tokens, NIB_MIN(BATCH, draws - first), stdout);
        free(tokens);
    }
    for (size_t i = 0; i < NIB_SCRATCH_SPANS; i++)
        free(harness_download(&h, memory.scratch[i], (size_t)memory.scratch[i].size));
    nib_cmd_destroy(h.cmd);
    harness_release(&h);
    nib_gpu_close(h.gpu);
    return 0;
}
