// What measuring a GPU may change in its class's tuning. Each knob has a few values, and all that is kept of a
// measurement is which of them won, so no stored bytes can make a tuning that the planners do not expect.
#ifndef NIB_GPU_KNOBS_H
#define NIB_GPU_KNOBS_H

#include "gpu/tuning.h"

typedef enum nib_workload {
    NIB_WORKLOAD_DECODING,
    NIB_WORKLOAD_BATCH, // several sequences decode together
    NIB_WORKLOAD_DEPTH, // one decodes after many tokens
    NIB_WORKLOAD_PROMPT,
    NIB_WORKLOAD_COUNT,
} nib_workload;

enum { NIB_KNOB_COUNT = 18, NIB_MAX_KNOB_VALUES = 4 };

typedef struct nib_knob {
    const char *name;
    uint32_t workloads; // a bit for each that it bears on
    void (*set)(nib_tuning *tuning, uint32_t value);
    uint32_t values[NIB_MAX_KNOB_VALUES]; // the rest are zero
} nib_knob;

// In the order in which they are tried and applied.
const nib_knob *nib_knob_at(size_t index);

// For each knob, 0 to leave it alone, or the number of its value from 1.
typedef struct nib_knob_settings {
    uint8_t choices[NIB_KNOB_COUNT];
} nib_knob_settings;

bool nib_are_valid_settings(const nib_knob_settings *settings);
void nib_apply_knobs(nib_tuning *tuning, const nib_knob_settings *settings);

// Changes when the knobs do, which makes stored settings stale.
uint64_t nib_knobs_hash(void);

#endif
