#include "model/offload.h"

#include <stdio.h>

#include "base/arith.h"
#include "gpu/backend.h"

enum { USUAL_SPARE_DIVISOR = 16 }; // of the device's memory

// About what 16 lanes of PCIe 4 carry.
static const double BUS_BYTES_A_SECOND = 25e9;

nib_offload nib_choose_offload(const nib_gpu *gpu, uint64_t weight_bytes, nib_offload movable, uint64_t used,
                               uint64_t spare) {
    uint64_t capacity = nib_gpu_capacity(gpu), room = capacity - NIB_MIN(used, capacity);
    uint64_t most = NIB_MIN(movable.tables + movable.experts, gpu->host_bytes);
    if (nib_sat_add(weight_bytes, spare) <= room || weight_bytes - most > capacity)
        return (nib_offload){0};
    uint64_t excess = NIB_MIN(nib_sat_add(weight_bytes, spare ? spare : capacity / USUAL_SPARE_DIVISOR) - room, most);
    uint64_t tables = NIB_MIN(excess, movable.tables);
    return (nib_offload){.tables = tables, .experts = excess - tables};
}

static double share_of_experts_used(const nib_model *model) {
    for (uint32_t i = 0; i < model->info.layers; i++) {
        const nib_experts_settings *experts = &model->layers[i].feed_forward.settings.experts;
        if (experts->count)
            return (double)experts->used / experts->count;
    }
    return 0;
}

void nib_warn_of_offload(const nib_model *model, nib_offload moved) {
    if (!moved.tables && !moved.experts)
        return;
    char message[sizeof(nib_error)];
    double read = (double)moved.experts * share_of_experts_used(model);
    if (moved.experts)
        snprintf(
            message, sizeof message,
            "the model does not fit the GPU, so %.1f MB of embeddings and %.1f MB of experts are in host memory. Each "
            "token reads %.1f MB of those across the bus, which takes %.1f ms at %.0f GB/s",
            (double)moved.tables / 1e6, (double)moved.experts / 1e6, read / 1e6, 1e3 * read / BUS_BYTES_A_SECOND,
            BUS_BYTES_A_SECOND / 1e9);
    else
        snprintf(
            message, sizeof message,
            "the model does not fit the GPU, so %.1f MB of embeddings are in host memory. Each token reads only its "
            "own row of those, which costs next to nothing",
            (double)moved.tables / 1e6);
    nib_gpu_warn(model->gpu, message);
}
