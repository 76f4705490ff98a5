// The numbers that suit a class of device. Any values give right results.
#ifndef NIB_GPU_TUNING_H
#define NIB_GPU_TUNING_H

#include "nibble/gpu.h"

enum { NIB_VENDOR_NVIDIA = 0x10DE, NIB_VENDOR_INTEL = 0x8086, NIB_VENDOR_AMD = 0x1002, NIB_VENDOR_APPLE = 0x106B };

// See matvec.comp.
typedef struct nib_matvec_tuning {
    uint32_t lanes, rows; // the most; powers of two
    uint32_t tile;        // rows for a workgroup of a large matrix; a power of two
    uint32_t resident;    // threads that the device runs at once, given their registers
    uint32_t threads;     // in a workgroup, at least
} nib_matvec_tuning;

// See matmul_fragments.comp. Of these, the one whose busiest core would end first is used.
typedef struct nib_fragment_tuning {
    uint32_t token_tiles, row_teams, column_teams;
    uint32_t alone, shared; // a workgroup's time with a core to itself, and its share of one that is busy
} nib_fragment_tuning;

typedef struct nib_tuning {
    uint32_t cores;
    uint32_t busy_threads; // about how many keep the whole device busy
    uint32_t max_threads;  // in a workgroup
    // One token: of integers; of floats that are split into them; of other floats.
    nib_matvec_tuning bytes, split, floats;
    nib_matvec_tuning several;
    uint32_t matvec_tokens;                   // more than this go to a tiled product
    uint32_t attention_threads, head_threads; // for heads that share keys; for one head with few
    uint32_t unsplit_keys;                    // attention over more keys than this is split among workgroups
    uint32_t split_groups;                    // ... up to this many
    double submission_work; // the most in one, in 10^9 of nib_dispatch_work: well under a second's worth
    nib_fragment_tuning fragments[7];
} nib_tuning;

// `cores` is 0 where the driver does not say.
nib_tuning nib_tuning_for(uint32_t vendor, uint32_t cores, const nib_gpu_info *info);

#endif
