// sample_driver VOCABULARY DRAWS DISABLED_FEATURES TEMPERATURE TOP_K TOP_P MIN_P PENALTY RECENT_TOKENS...
// Draws from the f32 logits on stdin, with seeds 0, 1, ..., and writes the tokens to stdout as u32. A mask and biases
// may follow the logits, as in a row of restrictions.
#include <stdio.h>

#include "base/arith.h"
#include "gpu/harness.h"
#include "ops/sample/sample.h"

enum { BATCH = 8, FIRST_RECENT = 9, HISTORY = 64 };

static nib_step_memory upload(harness *h, size_t count, char **recent, uint32_t recent_count) {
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
    return memory;
}

static void upload_restrictions(harness *h, uint32_t vocabulary, nib_step_memory *memory, nib_step_output *settings) {
    size_t row_bytes = (size_t)nib_restriction_bytes(vocabulary);
    char *rows = must_alloc(2, row_bytes); // the second is used
    size_t given = fread(rows + row_bytes, 1, row_bytes, stdin);
    if (given) {
        memory->restrictions = harness_upload(h, rows, 2 * row_bytes);
        settings->restriction = 2;
        settings->biases = (uint32_t)((given - nib_mask_words(vocabulary) * sizeof(uint32_t)) / sizeof(nib_logit_bias));
    }
    free(rows);
}

// Plans it once for the sizes of its scratch, which then gets guard words like the rest.
static void record_sampler(harness *h, nib_step *step, uint32_t vocabulary) {
    nib_step measured = *step;
    measured.scratch.grows = true;
    nib_op_sample(&measured, vocabulary);
    nib_plan_clear(step->plan);
    const nib_span *sizes = measured.scratch.arenas.buffers[0];
    for (size_t i = 0; sizes[i].size; i++)
        step->scratch.arenas.buffers[0][i] = harness_upload(h, NULL, (size_t)sizes[i].size);
    nib_op_sample(step, vocabulary);
    ASSERT_OK(nib_cmd_flush_plan(h->cmd, &err));
}

int main(int argc, char **argv) {
    assert_true(argc > FIRST_RECENT && argc < FIRST_RECENT + HISTORY);
    double numbers[FIRST_RECENT];
    for (size_t i = 1; i < FIRST_RECENT; i++)
        numbers[i] = strtod(argv[i], NULL);
    uint32_t draws = (uint32_t)numbers[2], recent_count = (uint32_t)(argc - FIRST_RECENT);
    uint32_t vocabulary = (uint32_t)numbers[1];
    nib_step_output settings = {.position = recent_count - 1,
                                .repeat_window = HISTORY,
                                .temperature = (float)numbers[4],
                                .top_k = (uint32_t)numbers[5],
                                .top_p = (float)numbers[6],
                                .min_p = (float)numbers[7],
                                .repeat_penalty = (float)numbers[8]};

    harness h = {0};
    harness_open(&h, (nib_gpu_options){.disabled_features = (uint32_t)numbers[3]});
    nib_step_memory memory = upload(&h, vocabulary, argv + FIRST_RECENT, recent_count);
    nib_step step = {.plan = &h.cmd->plan, .memory = &memory, .shape = {.rows = BATCH, .outputs = BATCH}};
    upload_restrictions(&h, vocabulary, &memory, &settings);
    step.shape.has_restrictions = settings.restriction;
    step.shape.sampling = settings.temperature > 0 ? NIB_SAMPLE_RANDOM : NIB_SAMPLE_GREEDY;
    record_sampler(&h, &step, vocabulary);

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
    for (const nib_span *span = step.scratch.arenas.buffers[0]; span->size; span++)
        free(harness_download(&h, *span, (size_t)span->size));
    nib_cmd_destroy(h.cmd);
    harness_release(&h);
    nib_gpu_close(h.gpu);
    return 0;
}
