#include "engine/costs.h"

#include "base/arith.h"

// What is assumed of a new kind of dispatch: that it takes a while to start, and reaches a part of the best rate yet.
static const double LAUNCH_SECONDS = 20e-6, FIRST_RATE = 5e10, SHARE_OF_BEST_RATE = 1.0 / 8;
// How far an estimate moves towards a measurement. One that was held up by other work counts as only so many times
// longer.
static const double RISE = 0.5, FALL = 0.2, MOST_GROWTH = 4;

nib_cost_key nib_cost_key_of(const nib_dispatch *dispatch) {
    return (nib_cost_key){dispatch->pipeline, nib_dispatch_groups(dispatch), nib_dispatch_work(dispatch)};
}

static bool same(nib_cost_key a, nib_cost_key b) {
    return a.pipeline == b.pipeline && a.groups == b.groups && a.work == b.work;
}

double nib_costs_estimate(const nib_costs *costs, nib_cost_key key) {
    double scaled = 0;
    for (size_t i = 0; i < NIB_MIN(costs->learned, NIB_COUNT(costs->known)); i++) {
        const nib_cost *c = &costs->known[i];
        if (same(c->key, key))
            return c->seconds;
        if (c->key.pipeline != key.pipeline)
            continue;
        // More of the same takes no more than its share longer, and less takes no longer.
        double growth = NIB_MAX((double)key.groups / c->key.groups, c->key.work > 0 ? key.work / c->key.work : 1);
        double seconds = c->seconds * NIB_MAX(growth, 1);
        scaled = scaled > 0 ? NIB_MIN(scaled, seconds) : seconds;
    }
    return scaled > 0
               ? scaled
               : LAUNCH_SECONDS + key.work / (costs->learned ? costs->best_rate * SHARE_OF_BEST_RATE : FIRST_RATE);
}

void nib_costs_learn(nib_costs *costs, nib_cost_key key, double share, double seconds) {
    if (!(seconds > 0))
        return;
    seconds /= share;
    costs->best_rate = NIB_MAX(costs->best_rate, NIB_MAX(key.work, 1) / seconds);
    for (size_t i = 0; i < NIB_MIN(costs->learned, NIB_COUNT(costs->known)); i++) {
        double *known = &costs->known[i].seconds;
        if (!same(costs->known[i].key, key))
            continue;
        // A small part runs at a poor rate, so it says little of how slow the whole is.
        *known += seconds > *known ? RISE * share * (NIB_MIN(seconds, MOST_GROWTH * *known) - *known)
                                   : (seconds < *known / 2 ? RISE : FALL) * (seconds - *known);
        return;
    }
    costs->known[costs->learned++ % NIB_COUNT(costs->known)] = (nib_cost){key, seconds};
}
