// How long dispatches take on this GPU, learned from the timestamps of a context's slices.
#ifndef NIB_ENGINE_COSTS_H
#define NIB_ENGINE_COSTS_H

#include "gpu/plan.h"

// Dispatches that agree in these take about as long as each other.
typedef struct nib_cost_key {
    const struct nib_pipeline *pipeline;
    uint32_t groups;
    double work;
} nib_cost_key;

typedef struct nib_cost {
    nib_cost_key key;
    double seconds; // for all of the groups
} nib_cost;

typedef struct nib_costs {
    nib_cost known[256]; // the oldest gives way
    size_t learned;
    double best_rate; // work a second
} nib_costs;

nib_cost_key nib_cost_key_of(const nib_dispatch *dispatch);

// In seconds. It errs on the long side for what has not been seen.
double nib_costs_estimate(const nib_costs *costs, nib_cost_key key);

// `share` of such a dispatch took so long.
void nib_costs_learn(nib_costs *costs, nib_cost_key key, double share, double seconds);

#endif
