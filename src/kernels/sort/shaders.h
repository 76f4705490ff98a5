// The interfaces of the shaders that sort, count and select keys. gpu/shader.h has the rules.
#ifndef NIB_KERNELS_SORT_SHADERS_H
#define NIB_KERNELS_SORT_SHADERS_H

#include "gpu/shader.h"

extern const nib_shader nib_shader_radix_clear, nib_shader_radix_histogram, nib_shader_sort_pass, nib_shader_sort_short,
    nib_shader_sort_copy, nib_shader_top_k;

enum { NIB_DIGIT_BITS = 8, NIB_DIGIT_VALUES = 1 << NIB_DIGIT_BITS };

#define NIB_NO_GPU_COUNT 0xFFFFFFFFU

// For radix.glsl, as the parameter `keys`.
typedef struct nib_key_range {
    uint32_t count;    // how far apart rows are, and the most keys that one has
    uint32_t count_at; // the word of gpu_count that says how many to use, or NIB_NO_GPU_COUNT for all
    uint32_t first_bit, bits;
} nib_key_range;

// The masks that turn keys into unsigned integers in the wanted order. Zeros change nothing.
typedef struct nib_key_order {
    uint32_t negative;  // all ones for floats: a negative one has the bits below its sign inverted
    uint32_t low, high; // these bits are then inverted in every key
    uint32_t unused;
} nib_key_order;

typedef struct nib_radix_clear_args {
    struct {
        uint32_t quads; // units of 16 bytes
    } params;
    struct {
        nib_span counters;
    } bindings;
} nib_radix_clear_args;

typedef struct nib_radix_histogram_args {
    struct {
        uint32_t key_words;
        uint32_t digits;  // a power of two, and at least as many as are wanted
        uint32_t columns; // of shared counters: a power of two, and at least `digits`
        uint32_t items;   // keys that a thread loads at once
    } constants;
    struct {
        nib_key_range keys;
        nib_key_order order;
        uint32_t first_row;
        uint32_t parts; // workgroups for each row
    } params;
    struct {
        nib_span keys, gpu_count, counts;
    } bindings;
} nib_radix_histogram_args;

typedef struct nib_sort_pass_args {
    struct {
        uint32_t key_words, value_words;
        uint32_t items;      // keys for each thread
        uint32_t look_ahead; // how many earlier tiles are asked at once
        nib_flag tickets;    // tiles are taken in the order in which workgroups really start
        nib_flag keeps_keys; // argsort's last pass stores none
        uint32_t rounds;     // keys without values may go through shared memory a part at a time
        nib_flag straddles;  // the digit has bits in both of a key's words
    } constants;
    struct {
        nib_key_range keys;    // its bits are this pass's digit
        nib_key_order order;   // is applied by the first pass,
        nib_key_order restore; // and undone by the last
        uint32_t first_row;
        uint32_t tiles; // in a row. A row of one tile uses neither the histogram nor the states
        uint32_t this_pass, passes;
        uint32_t numbers_values;        // the values are not read, but are the keys' indices
        uint32_t patience;              // see sort_look_back.glsl
        uint32_t stall_every;           // see nib_sort_job
        uint32_t low_scale, high_scale; // see digit_again
        uint32_t minus_one;             // which no compiler knows: see take_place
    } params;
    struct {
        nib_span keys, gpu_count, values, keys_out, values_out;
        nib_span histogram, tickets, states;
    } bindings;
} nib_sort_pass_args;

typedef struct nib_sort_short_args {
    struct {
        uint32_t key_words, value_words;
        nib_flag argsort;
    } constants;
    struct {
        nib_key_range keys;
        nib_key_order order;
        uint32_t rows;
    } params;
    struct {
        nib_span keys, gpu_count, values, keys_out, values_out; // it sorts in place, so each span comes twice
    } bindings;
} nib_sort_short_args;

// Its "keys" may be a sort's values.
typedef struct nib_sort_copy_args {
    struct {
        uint32_t key_words;
        uint32_t items; // for each thread
    } constants;
    struct {
        nib_key_range keys;
        nib_key_order order; // unused
        uint32_t parts;      // workgroups for each row
    } params;
    struct {
        nib_span keys, gpu_count, keys_out;
    } bindings;
} nib_sort_copy_args;

typedef struct nib_top_k_args {
    struct {
        uint32_t key_words;
        uint32_t items; // keys that a thread loads at once
    } constants;
    struct {
        nib_key_range keys;
        nib_key_order order;
        uint32_t k;
        uint32_t parts, part_size; // a row has so many workgroups, with so many keys each
        uint32_t row_tallies;      // words
        uint32_t step;             // a digit from the top; after the digits, the parts' counts; and then the gather
    } params;
    struct {
        nib_span keys, gpu_count, tallies, keys_out, indices;
    } bindings;
} nib_top_k_args;

#endif
