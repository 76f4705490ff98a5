// Planning the public kernels. Arguments have been checked, and defaults filled in.
#ifndef NIB_KERNELS_PLANS_H
#define NIB_KERNELS_PLANS_H

#include "gpu/backend.h"
#include "kernels/product/weight.h"
#include "nibble/kernels.h"

enum { NIB_Q8_1_BLOCK_BYTES = 36 }; // an f16 scale, an f16 sum and 32 int8

static inline bool nib_is_q8_1(nib_type type) {
    return type == NIB_TYPE_Q8_1 || type == NIB_TYPE_Q8_1_X4;
}

// The bytes that `count` values take.
uint64_t nib_array_size(nib_type type, uint64_t count);

// Some of a weight's rows, to be prepared.
typedef struct nib_prepare_job {
    nib_weight_format format;
    uint32_t rows;
    nib_span prepared;
    // For gate and up, whose rows alternate in runs of 4: 1 takes the first runs, and 2 the second.
    uint32_t interleave;
    nib_span arrays[NIB_ARRAYS], order;
    uint32_t source_rows, skipped_rows; // that the arrays hold; of those, the ones before the first to be prepared
    uint32_t rope_head,
        rope_size; // if not 0, the first rope_size of each so many rows are two halves, to be interleaved
    float factor;  // NVFP4's scale for the whole matrix
    // If not empty, u32: where in `prepared` each of the matrix's rows goes. Of those, `first_row` come before these.
    nib_span row_places;
    uint32_t first_row;
} nib_prepare_job;

// The spans start on multiples of 16 bytes.
void nib_plan_stream(nib_plan *plan, nib_span from, nib_span to);

// The two spans in a dispatch that nib_plan_stream made. Others of the same sizes may take their place.
nib_span *nib_stream_source(nib_dispatch *stream);
nib_span *nib_stream_destination(nib_dispatch *stream);

void nib_plan_quantize(nib_plan *plan, const nib_quantize_params *params);
void nib_plan_prepare(nib_plan *plan, const nib_prepare_job *job);
void nib_plan_linear(nib_plan *plan, const nib_weight_format *format, const nib_linear_params *params); // batch is 1
void nib_plan_strided_matvec(nib_plan *plan, const nib_matvec_params *params);

#endif
