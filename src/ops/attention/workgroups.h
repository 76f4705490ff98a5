// Choosing a shader for some rows of attention, and the shape of its workgroups.
#ifndef NIB_OPS_ATTENTION_WORKGROUPS_H
#define NIB_OPS_ATTENTION_WORKGROUPS_H

#include "gpu/call.h"
#include "ops/attention/shaders.h"

// The most queries, each a head of a row, that a workgroup takes.
enum { NIB_MOST_ROW_QUERIES = 8, NIB_MOST_TILE_QUERIES = 128 };

// One dispatch while it is being chosen. Each function below goes by the sizes and the rows in `args`, and sets the
// shader, its own constants, the threads, and the workgroups for one split of the keys.
typedef struct nib_attend_call {
    nib_plan *plan;
    nib_attend_args args;
    nib_call call;
} nib_attend_call;

// One row at a time, for the heads that share a KV head together. The workgroups suit so many splits, or with 0 any
// step. Their count does not depend on that.
void nib_attend_by_rows(nib_attend_call *c, uint32_t splits);

// Whether that would run on the tensor cores.
bool nib_rows_take_fragments(const nib_attend_call *c);

// One head of one row at a time, with as many of these threads as fit.
void nib_attend_by_heads(nib_attend_call *c, uint32_t threads);

// Many rows together, which pays where they share their keys.
void nib_attend_by_tiles(nib_attend_call *c);

// With fewer rows than this, tiles do not pay.
uint32_t nib_fewest_tile_rows(const nib_attend_call *c);

#endif
