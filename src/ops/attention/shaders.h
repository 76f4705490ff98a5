// The interfaces of attention's shaders. gpu/shader.h has the rules.
#ifndef NIB_OPS_ATTENTION_SHADERS_H
#define NIB_OPS_ATTENTION_SHADERS_H

#include "kernels/product/shaders.h"

extern const nib_shader nib_shader_heads, nib_shader_attend, nib_shader_attend_heads;
extern const nib_shader nib_shader_attend_tiles, nib_shader_attend_matrix, nib_shader_attend_fragments;

// For a cache in q8.
enum {
    NIB_LONGEST_ROTATION = 128,
    NIB_LARGEST_Q8_VALUE = 60000, // so that 128 times a scale is within f16's range
};

typedef struct nib_heads_args {
    struct {
        uint32_t head_size;
        uint32_t lanes; // head_size / 4, rounded up to a power of two
        nib_flag has_window_pages, has_norms, norms_values, is_q8;
    } constants;
    struct {
        uint32_t rows;                        // the values of Q, K and V for one token
        uint32_t source_stride, gates_a_head; // the source has so many gates after each head of Q
        uint32_t y_stride;                    // the values of Q
        uint32_t kv_heads;
        uint32_t heads; // of Q, K and V for all the tokens
        float epsilon;
    } params;
    struct {
        nib_span source;
        nib_span norm_weights; // Q's, and then K's
        nib_span y;            // the queries
        nib_span step_rows, cache, rope;
    } bindings;
} nib_heads_args;

typedef enum nib_attend_mode {
    NIB_ATTEND_WHOLE, // one workgroup sees all of a row's keys
    NIB_ATTEND_PART,  // each sees one split of them, and writes a part
    NIB_ATTEND_MERGE, // the parts are merged
} nib_attend_mode;

typedef struct nib_attend_args {
    struct {
        nib_attend_mode mode;
        uint32_t head_size, all_heads, kv_heads;
        nib_flag is_q8;
        uint32_t window;                            // how many keys a row sees; 0 for all
        nib_flag is_two_way;                        // and then as many after its own, within its text
        nib_activation_format emit;                 // or NIB_ACT_NONE, for plain f32 rows
        nib_flag has_cap, grows_queries, has_sinks; // see options.glsl
        uint32_t gates_a_head;                      // 0, 1 or the head size
        // For the shaders that take one row at a time:
        uint32_t lanes;       // head_size / 8, rounded up to a power of two
        uint32_t heads;       // for each workgroup
        uint32_t most_splits; // that it merges
        nib_flag scatters;    // the emitted columns go to their `places`
        // For those that take tiles of rows:
        uint32_t slices;                                  // of a head, which are summed apart
        uint32_t buffers;                                 // of shared memory, which take turns
        uint32_t side;                                    // attend_tiles.comp
        uint32_t turn_keys, matrix_m, matrix_n, matrix_k; // attend_matrix.comp
    } constants;
    struct {
        uint32_t page_stride;
        float scale; // on the scores, which makes them powers of two
        uint32_t first_row, end_row;
        // A row's keys are dealt into `shares` runs of at least `least_share`. Only the first `splits` can have any.
        // With a least share, the rows at that position and later are left to parts, and the others to
        // NIB_ATTEND_WHOLE.
        uint32_t shares, least_share, splits;
        float cap; // in the same units
        float query_growth;
        uint32_t growth_interval;
        uint32_t first_gate, gate_row_stride, gate_head_stride;
    } params;
    struct {
        nib_span source; // the queries, or the parts to merge
        nib_span cache;
        nib_span rows; // nib_step_row
        nib_span pages;
        union {
            nib_span result; // f32 rows, or parts
            nib_span emitted;
        };
        nib_span places, gates, sinks;
    } bindings;
} nib_attend_args;

typedef nib_attend_args nib_attend_heads_args;
typedef nib_attend_args nib_attend_tiles_args;
typedef nib_attend_args nib_attend_matrix_args;
typedef nib_attend_args nib_attend_fragments_args;

#endif
