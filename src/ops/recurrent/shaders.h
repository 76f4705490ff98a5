// The interfaces of the recurrent mixers' shaders. gpu/shader.h has the rules.
//
// A layer's state is f32. It starts with the convolution's last inputs, [taps - 1][channels], the newest first. Gated
// DeltaNet's goes on with its matrices, [value head][key_size][value_size].
#ifndef NIB_OPS_RECURRENT_SHADERS_H
#define NIB_OPS_RECURRENT_SHADERS_H

#include "kernels/product/shaders.h"

extern const nib_shader nib_shader_convolve, nib_shader_delta_step, nib_shader_delta_chunks, nib_shader_delta_finish;

// For taps.glsl.
typedef struct nib_convolution_constants {
    uint32_t taps, channels;
    uint32_t source_stride, state_stride; // in floats
    nib_flag is_gated;                    // the source is B, C and u, and the input is B * u
} nib_convolution_constants;

typedef struct nib_convolve_args {
    struct {
        nib_convolution_constants convolution;
        // Unless it is gated: SiLU follows, and the first heads, of queries and then of keys, get a length of 1.
        uint32_t key_size, key_heads;
        nib_activation_format emit; // or NIB_ACT_NONE, for plain f32 rows
        nib_flag scatters;
    } constants;
    struct {
        uint32_t row_count;
    } params;
    struct {
        nib_span source;
        nib_span weights; // f32 [taps][channels]
        nib_span rows;    // nib_step_row
        nib_span states;
        union {
            nib_span result;
            nib_span emitted;
        };
        nib_span places;
    } bindings;
} nib_convolve_args;

// delta_chunks.comp's workgroup takes this many columns of a head's matrix, with this many threads for each.
enum { NIB_DELTA_COLUMNS = 32, NIB_DELTA_PARTS = 4 };

typedef struct nib_delta_step_args {
    struct {
        nib_convolution_constants convolution;
        uint32_t key_heads, value_heads, key_size, value_size;
        nib_flag are_heads_tiled;
        uint32_t chunk;             // for delta_chunks.comp: the tokens that it takes together
        nib_flag rows_are_runs;     // this and the next three are for delta_step.comp
        uint32_t together;          // tokens that it convolves at once; the WGSL takes one
        nib_activation_format emit; // or NIB_ACT_NONE, for plain f32 rows
        nib_flag scatters;
    } constants;
    struct {
        uint32_t row_count;
        float epsilon;
    } params;
    struct {
        nib_span source;  // f32 [row][the channels, the gates, each head's beta, each head's alpha]
        nib_span weights; // f32: [taps][channels], the norm's, each head's rate, each head's bias
        nib_span rows;    // nib_step_row
        nib_span states;
        union {
            nib_span result;
            nib_span emitted;
        };
        nib_span places;
        nib_span convolved; // for delta_chunks.comp: f32 [row][channels]
    } bindings;
} nib_delta_step_args;

typedef nib_delta_step_args nib_delta_chunks_args;
typedef nib_delta_step_args nib_delta_finish_args;

#endif
