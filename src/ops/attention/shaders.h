// The interfaces of attention's shaders. gpu/shader.h has the rules.
#ifndef NIB_OPS_ATTENTION_SHADERS_H
#define NIB_OPS_ATTENTION_SHADERS_H

#include "kernels/product/shaders.h"

extern const nib_shader nib_shader_heads, nib_shader_attend, nib_shader_attend_fragments;

typedef struct nib_heads_args {
    struct {
        uint32_t head_size;
        uint32_t lanes; // head_size / 4, rounded up to a power of two
        nib_flag has_window_pages, norms_values;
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

enum { NIB_SLICE_SIZE = 128 }; // the most of a head that a subgroup of attend_fragments.comp takes

typedef enum nib_attend_mode {
    NIB_ATTEND_WHOLE, // one workgroup sees all of a row's keys
    NIB_ATTEND_PART,  // each sees one split of them, and writes a part
    NIB_ATTEND_MERGE, // the parts are merged
} nib_attend_mode;

typedef struct nib_attend_args {
    struct {
        nib_attend_mode mode;
        uint32_t head_size, all_heads, kv_heads;
        uint32_t splits;
        uint32_t window;                            // how many keys a row sees; 0 for all
        nib_flag is_two_way;                        // and then as many after its own, within its text
        nib_activation_format emit;                 // or NIB_ACT_NONE, for plain f32 rows
        nib_flag has_cap, grows_queries, has_sinks; // see options.glsl
        uint32_t gates_a_head;                      // 0, 1 or the head size
        // Only attend.comp has these:
        uint32_t lanes;    // head_size / 8, rounded up to a power of two
        uint32_t heads;    // for each workgroup; at most 4
        nib_flag scatters; // the emitted columns go to their `places`
    } constants;
    struct {
        uint32_t page_stride;
        float scale; // on the scores, which makes them powers of two
        uint32_t row_count;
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

typedef nib_attend_args nib_attend_fragments_args;

#endif
