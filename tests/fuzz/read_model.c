// Reading a checkpoint into blocks of exactly the promised sizes, for ASan to guard.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/source.h"
#include "formats/adapter.h"
#include "fuzz.h"

static void read_rows(const nib_tensor *tensor, nib_rows rows, nib_layout layout) {
    const nib_layout_traits *traits = nib_layout_traits_of(layout);
    void *bytes = nib_alloc((uint64_t)rows.count * (tensor->cols / traits->block_values), traits->block_bytes);
    REQUIRE(bytes && nib_tensor_read(tensor, rows.first, rows.count, layout, bytes, NULL) == NIB_OK);
    free(bytes);
}

static void read_grouped(const nib_tensor *tensor, nib_rows rows) {
    uint32_t skipped;
    nib_rows stored = nib_tensor_cover(tensor, rows, &skipped);
    REQUIRE(skipped + rows.count <= stored.count);
    nib_array shapes[NIB_ARRAYS];
    uint8_t *arrays[NIB_ARRAYS];
    nib_arrays_of(tensor->layout, tensor->cols, tensor->group_size, tensor->scale_type, shapes);
    for (size_t i = 0; i < NIB_ARRAYS; i++) {
        arrays[i] = NIB_NEW(uint8_t, nib_array_bytes(&shapes[i], stored.count));
        REQUIRE(arrays[i]);
    }
    REQUIRE(nib_tensor_read_arrays(tensor, stored, arrays, NULL) == NIB_OK);
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        free(arrays[i]);
    for (uint32_t k = 0; tensor->order && k < tensor->cols; k++)
        REQUIRE(tensor->order[k] < tensor->cols);
}

// Opening has checked everything, so no read may fail.
static void read_tensor(const nib_tensor *tensor) {
    if (!tensor)
        return;
    uint32_t count = NIB_MIN(tensor->rows, 3);
    nib_rows rows = {tensor->rows - count, count};
    if (nib_layout_is_grouped(tensor->layout)) {
        read_grouped(tensor, rows);
        return;
    }
    read_rows(tensor, rows, NIB_LAYOUT_F32);
    if (tensor->change == NIB_AS_STORED)
        read_rows(tensor, rows, tensor->layout);
    if (nib_layout_is_float(tensor->layout) && tensor->cols % 32 == 0) {
        read_rows(tensor, rows, NIB_LAYOUT_Q4_0);
        read_rows(tensor, rows, NIB_LAYOUT_Q8_0);
    }
}

static void read_pair(const nib_lora_pair *pair) {
    if (!pair)
        return;
    float *a = NIB_NEW(float, (uint64_t)pair->a.rows * pair->a.cols);
    float *b = NIB_NEW(float, (uint64_t)pair->b.rows * pair->b.cols);
    nib_error err = {0};
    REQUIRE(a && b);
    fuzz_succeeded(nib_lora_read(pair, a, b, &err), &err);
    free(a);
    free(b);
}

static void read_adapter(const char *path, const nib_checkpoint *model) {
    const nib_settings *settings = nib_checkpoint_settings(model);
    nib_adapter_file *file = NULL;
    nib_error err = {0};
    bool is_there = false;
    nib_source_has(NULL, FUZZ_FOLDER, "adapter_config.json", &is_there, NULL);
    if (is_there &&
        fuzz_succeeded(nib_adapter_file_open(NULL, path, nib_checkpoint_family(model), settings, &file, &err), &err))
        for (uint32_t layer = 0; layer < settings->layers; layer++)
            for (nib_role role = 0; role < NIB_ROLE_COUNT; role++)
                read_pair(nib_adapter_file_pair(file, role, layer));
    nib_adapter_file_close(file);
}

void fuzz_read_model(const char *path) {
    nib_checkpoint *model;
    nib_error err = {0};
    if (!fuzz_succeeded(nib_checkpoint_open(NULL, path, &model, &err), &err))
        return;
    for (uint32_t layer = 0; layer < nib_checkpoint_settings(model)->layers; layer++) {
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++) {
            read_tensor(nib_checkpoint_weight(model, role, layer));
            read_tensor(nib_checkpoint_bias(model, role, layer));
        }
    }
    uint64_t identity;
    REQUIRE(nib_checkpoint_identity(model, &identity, NULL) == NIB_OK);
    read_adapter(path, model);
    nib_checkpoint_close(model);
}
