// The interfaces of attention's shaders. gpu/shader.h has the rules.
#ifndef NIB_OPS_ATTENTION_SHADERS_H
#define NIB_OPS_ATTENTION_SHADERS_H

#include "kernels/product/shaders.h"

extern const nib_shader nib_shader_heads, nib_shader_attend, nib_shader_attend_fragments;

typedef struct nib_heads_args {
    struct {
        uint32_t head_size;
        uint32_t lanes; // head_size / 4, rounded up to a power of two
        nib_flag has_window_pages;
    } constants;
    struct {
        uint32_t rows;     // of the matrix: the values of Q, K and V for one token
        uint32_t y_stride; // those of Q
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
        uint32_t splits;
        uint32_t window;            // how many keys a row sees; 0 for all
        nib_activation_format emit; // or NIB_ACT_NONE, for plain f32 rows
        // Only attend.comp has these:
        uint32_t lanes;    // head_size / 8, rounded up to a power of two
        uint32_t heads;    // for each workgroup; at most 4
        nib_flag scatters; // the emitted columns go to their `places`
    } constants;
    struct {
        uint32_t page_stride;
        float scale; // on the scores, which makes them powers of two
        uint32_t row_count;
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
        nib_span places;
    } bindings;
} nib_attend_args;

typedef nib_attend_args nib_attend_fragments_args;

#endif
