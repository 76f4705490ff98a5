#include "gpu/knobs.h"

#include <string.h>

#include "base/checksum.h"

// Numbers that were measured together may lose one at a time, so a whole class's are tried first.
static void take_shapes_of(nib_tuning *t, const char *name) {
    nib_tuning from = nib_tuning_named(name, t->cores);
    t->busy_threads = from.busy_threads;
    t->max_threads = from.max_threads;
    t->bytes = from.bytes;
    t->split = from.split;
    t->floats = from.floats;
    t->several = from.several;
    t->matvec_tokens = from.matvec_tokens;
    t->attention_threads = from.attention_threads;
    t->head_threads = from.head_threads;
    t->unsplit_keys = from.unsplit_keys;
    t->split_groups = from.split_groups;
}

static void take_large_shapes(nib_tuning *t, uint32_t on) {
    (void)on;
    take_shapes_of(t, "nvidia");
}

static void take_small_shapes(nib_tuning *t, uint32_t on) {
    (void)on;
    take_shapes_of(t, "other");
}

static void drop_matrices(nib_tuning *t, uint32_t on) {
    t->slow_features |= on ? NIB_FEATURE_MATRIX : 0;
}

static void drop_integer_dot(nib_tuning *t, uint32_t on) {
    t->slow_features |= on ? NIB_FEATURE_INTEGER_DOT : 0;
}

static void set_lanes(nib_tuning *t, uint32_t value) {
    t->bytes.lanes = t->floats.lanes = value;
}

static void set_rows(nib_tuning *t, uint32_t value) {
    t->bytes.rows = t->floats.rows = value;
}

static void set_tile(nib_tuning *t, uint32_t value) {
    t->bytes.tile = t->floats.tile = value;
}

static void set_resident(nib_tuning *t, uint32_t value) {
    t->bytes.resident = t->floats.resident = t->split.resident = value;
}

static void set_head_threads(nib_tuning *t, uint32_t value) {
    t->head_threads = value;
}

static void set_batch_lanes(nib_tuning *t, uint32_t value) {
    t->several.lanes = value;
}

static void set_batch_rows(nib_tuning *t, uint32_t value) {
    t->several.rows = value;
}

static void set_batch_tokens(nib_tuning *t, uint32_t value) {
    t->registers.float_tokens = value;
    t->registers.integer_tokens = 2 * value;
}

static void set_split_groups(nib_tuning *t, uint32_t value) {
    t->split_groups = value;
}

static void set_attention_threads(nib_tuning *t, uint32_t value) {
    t->attention_threads = value;
}

static void set_heads(nib_tuning *t, uint32_t value) {
    t->registers.heads = value;
}

// The next two keep the size of a tile, and share it among fewer threads or more.
static void set_subgroup_matrices(nib_tuning *t, uint32_t value) {
    nib_tile_tuning *s = &t->tiles[NIB_TILE_MATRICES];
    s->row_parts = s->row_parts * s->row_units / value;
    s->busy_threads = s->busy_threads * s->row_units / value;
    s->row_units = value;
}

static void set_thread_tokens(nib_tuning *t, uint32_t value) {
    for (nib_tile_tuning *s = t->tiles; s < t->tiles + NIB_TILE_MATRICES; s++) {
        s->token_parts = s->token_parts * s->token_units / value;
        s->busy_threads = s->busy_threads * s->token_units / value;
        s->token_units = value;
    }
}

static void set_step_blocks(nib_tuning *t, uint32_t value) {
    t->tiles[NIB_TILE_BYTES].step_blocks = t->tiles[NIB_TILE_FLOATS].step_blocks = value;
}

enum {
    DECODING = 1 << NIB_WORKLOAD_DECODING,
    BATCH = 1 << NIB_WORKLOAD_BATCH,
    DEPTH = 1 << NIB_WORKLOAD_DEPTH,
    PROMPT = 1 << NIB_WORKLOAD_PROMPT,
};

// Each value costs a GPU about a second of compiling.
static const nib_knob knobs[NIB_KNOB_COUNT] = {
    {"no cooperative matrices", PROMPT, drop_matrices, {1}},
    {"no integer dot products", DECODING | PROMPT, drop_integer_dot, {1}},
    {"a small GPU's workgroups", DECODING | BATCH | DEPTH, take_small_shapes, {1}},
    {"a large GPU's workgroups", DECODING | BATCH | DEPTH, take_large_shapes, {1}},
    {"lanes for a row", DECODING, set_lanes, {32, 128, 512}},
    {"rows for a thread", DECODING, set_rows, {1, 2, 4}},
    {"rows for a workgroup", DECODING, set_tile, {8, 16, 32}},
    {"resident threads", DECODING, set_resident, {16 << 10, 32 << 10, 64 << 10, 128 << 10}},
    {"threads for a head", DECODING, set_head_threads, {128, 256, 512}},
    {"lanes for a row of a batch", BATCH, set_batch_lanes, {32, 128}},
    {"rows for a thread of a batch", BATCH, set_batch_rows, {2, 4}},
    {"float tokens for a thread", BATCH, set_batch_tokens, {2, 4}},
    {"workgroups that share keys", DEPTH, set_split_groups, {64, 128, 256}},
    {"threads for heads that share keys", DEPTH, set_attention_threads, {128, 256}},
    {"heads for a workgroup", DEPTH, set_heads, {1, 2, 4}},
    {"matrices along a subgroup's rows", PROMPT, set_subgroup_matrices, {2, 4}},
    {"tokens for a thread of a prompt", PROMPT, set_thread_tokens, {2, 4, 8}},
    {"blocks in a step of a prompt", PROMPT, set_step_blocks, {1, 2, 4}},
};

const nib_knob *nib_knob_at(size_t index) {
    return &knobs[index];
}

bool nib_are_valid_settings(const nib_knob_settings *settings) {
    for (size_t i = 0; i < NIB_KNOB_COUNT; i++) {
        uint8_t choice = settings->choices[i];
        if (choice > NIB_MAX_KNOB_VALUES || (choice && !knobs[i].values[choice - 1]))
            return false;
    }
    return true;
}

void nib_apply_knobs(nib_tuning *tuning, const nib_knob_settings *settings) {
    for (size_t i = 0; i < NIB_KNOB_COUNT; i++)
        if (settings->choices[i])
            knobs[i].set(tuning, knobs[i].values[settings->choices[i] - 1]);
}

uint64_t nib_knobs_hash(void) {
    uint64_t hash = 0;
    for (const nib_knob *knob = knobs; knob < knobs + NIB_KNOB_COUNT; knob++)
        hash = nib_xxh64(knob->values, sizeof knob->values, nib_xxh64(knob->name, strlen(knob->name), hash));
    return hash;
}
