// Shows the Python tests what src/formats makes of a model.
//
//   dump_checkpoint MODEL LAYOUT OUT   prints the settings and tensors as JSON, and writes each tensor to OUT in turn:
//                                      in LAYOUT where nib_tensor_read allows that, else as stored. Grouped
//                                      ones are always decoded to F32
//   dump_checkpoint --settings MODEL   prints only the settings, and reads no tensor
//   dump_checkpoint --try MODEL...     opens and reads each, and prints a line with the status and the message
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "formats/checkpoint.h"
#include "gpu/reference_kernels.h"

// Reads in uneven pieces that start and end inside heads, each into a block of its exact size for ASan to guard.
static nib_status copy_tensor(const nib_tensor *tensor, nib_layout layout, FILE *out, nib_error *err) {
    const nib_layout_traits *traits = nib_layout_traits_of(layout);
    size_t row_size = (size_t)NIB_DIV_UP(tensor->cols, traits->block_values) * traits->block_bytes;
    for (uint32_t row = 0, count = 3; row < tensor->rows; row += count, count = count * 7 + 2) {
        count = NIB_MIN(count, tensor->rows - row);
        void *bytes = malloc(count * row_size);
        nib_status status = bytes ? nib_tensor_read(tensor, row, count, layout, bytes, err) : nib_out_of_memory(err);
        if (status == NIB_OK && out)
            fwrite(bytes, row_size, count, out);
        free(bytes);
        NIB_TRY(status);
    }
    if (nib_tensor_read(tensor, tensor->rows, 0, layout, NULL, NULL) != NIB_OK ||
        nib_tensor_read(tensor, 1, tensor->rows, layout, NULL, NULL) != NIB_BAD_ARGUMENT ||
        nib_tensor_read(tensor, UINT32_MAX, 2, layout, NULL, NULL) != NIB_BAD_ARGUMENT)
        abort();
    return NIB_OK;
}

static nib_status decode_rows(const nib_tensor *tensor, nib_rows rows, FILE *out, nib_error *err) {
    uint32_t skipped;
    nib_rows stored = nib_tensor_cover(tensor, rows, &skipped);
    nib_weight_shape shape = {0, tensor->layout, stored.count, tensor->cols, tensor->group_size, tensor->scale_type};
    nib_reference_weight weight = {&shape, .order = tensor->order};
    nib_array arrays[NIB_ARRAYS];
    nib_arrays_of(shape.layout, shape.cols, shape.group_size, shape.scale_type, arrays);
    double *values = NIB_NEW(double, shape.cols);
    bool allocated = values;
    for (size_t i = 0; i < NIB_ARRAYS; i++) {
        weight.arrays[i] = NIB_NEW(uint8_t, nib_array_bytes(&arrays[i], stored.count));
        allocated &= weight.arrays[i] != NULL;
    }
    nib_status status = allocated ? nib_tensor_read_arrays(tensor, stored, weight.arrays, err) : nib_out_of_memory(err);
    for (uint32_t row = skipped; row < skipped + rows.count && !status; row++) {
        nib_reference_decode(&weight, nib_unpaired_row(tensor->rope, row), values);
        for (uint32_t k = 0; k < shape.cols && out; k++)
            fwrite(&(float){(float)values[k] * tensor->factor}, sizeof(float), 1, out);
    }
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        free(weight.arrays[i]);
    free(values);
    return status;
}

static nib_status decode_tensor(const nib_tensor *tensor, FILE *out, nib_error *err) {
    for (uint32_t row = 0, count = 3; row < tensor->rows; row += count, count = count * 7 + 2)
        NIB_TRY(decode_rows(tensor, (nib_rows){row, NIB_MIN(count, tensor->rows - row)}, out, err));
    return NIB_OK;
}

static nib_status dump_tensor(const nib_tensor *tensor, nib_role role, uint32_t layer, const char *kind,
                              nib_layout layout, FILE *out, nib_error *err) {
    if (!tensor)
        return NIB_OK;
    bool is_grouped = nib_layout_is_grouped(tensor->layout);
    layout = is_grouped ? NIB_LAYOUT_F32 : layout;
    nib_status status = is_grouped ? decode_tensor(tensor, out, err) : copy_tensor(tensor, layout, out, err);
    if (status == NIB_BAD_ARGUMENT) {
        layout = tensor->layout;
        status = copy_tensor(tensor, layout, out, err);
    }
    if (out)
        printf("{\"role\": \"%s\", \"layer\": %d, \"kind\": \"%s\", \"rows\": %u, \"cols\": %u, \"layout\": \"%s\", "
               "\"end\": %ld}\n",
               nib_role_usual_name(role, NIB_CONTAINER_GGUF), nib_role_is_in_layer(role) ? (int)layer : -1, kind,
               tensor->rows, tensor->cols, nib_layout_traits_of(layout)->name, ftell(out));
    return status;
}

static void dump_rope(const char *name, const nib_rope_table *table) {
    printf("\"%s\": [", name);
    for (uint32_t pair = 0; pair < table->pairs; pair++)
        printf("%s%.17g", pair ? ", " : "", table->frequencies[pair]);
    printf("], ");
}

static void dump_layer(const nib_settings *s, const nib_layer_settings *layer) {
    const nib_attention_settings *a = &layer->mixer.attention;
    const nib_dense_settings *dense = &layer->feed_forward.dense;
    printf("{\"heads\": %u, \"kv_heads\": %u, \"head_size\": %u, \"window\": %u, \"score_gain\": %.17g, ", a->heads,
           a->kv_heads, a->head_size, a->window, a->score_gain);
    dump_rope("rope", &s->rope[a->rope]);
    dump_rope("long_rope", &s->rope[s->short_context ? a->long_rope : a->rope]);
    printf("\"head_norms\": %d, \"qkv_biases\": %d, \"output_bias\": %d, \"post_norms\": [%d, %d], ", a->has_head_norms,
           a->has_qkv_biases, a->has_output_bias, layer->mixer.has_post_norm, layer->feed_forward.has_post_norm);
    printf("\"ffn\": %u, \"gelu\": %d, \"ffn_biases\": %d}", dense->width,
           layer->feed_forward.activation == NIB_ACTIVATION_GELU_TANH, dense->has_biases);
}

static void dump_settings(const nib_settings *s) {
    printf("{\"family\": \"%s\", \"vocabulary\": %u, \"width\": %u, \"context\": %u, \"short_context\": %u, "
           "\"epsilon\": %.9g, \"layers\": [",
           s->family, s->vocabulary, s->width, s->trained_context, s->short_context, s->norm_epsilon);
    for (uint32_t i = 0; i < s->layers; i++) {
        printf("%s", i ? ", " : "");
        dump_layer(s, &s->layer[i]);
    }
    puts("]}");
}

static nib_status dump_tensors(const nib_checkpoint *model, nib_layout layout, FILE *out, nib_error *err) {
    for (uint32_t layer = 0; layer < nib_checkpoint_settings(model)->layers; layer++) {
        for (nib_role role = 0; role < NIB_ROLE_COUNT; role++) {
            NIB_TRY(dump_tensor(nib_checkpoint_weight(model, role, layer), role, layer, "weight", layout, out, err));
            NIB_TRY(dump_tensor(nib_checkpoint_bias(model, role, layer), role, layer, "bias", layout, out, err));
        }
    }
    return NIB_OK;
}

static nib_status dump(const char *path, nib_layout layout, FILE *out, nib_error *err) {
    nib_checkpoint *model;
    NIB_TRY(nib_checkpoint_open(NULL, path, &model, err));
    if (out)
        dump_settings(nib_checkpoint_settings(model));
    nib_status status = dump_tensors(model, layout, out, err);
    nib_checkpoint_close(model);
    return status;
}

static int print_settings(const char *path) {
    nib_checkpoint *model;
    nib_error err;
    if (nib_checkpoint_open(NULL, path, &model, &err) != NIB_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    dump_settings(nib_checkpoint_settings(model));
    nib_checkpoint_close(model);
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "--settings") == 0)
        return print_settings(argv[2]);
    if (argc >= 2 && strcmp(argv[1], "--try") == 0) {
        for (int i = 2; i < argc; i++) {
            nib_error err = {0};
            nib_status status = dump(argv[i], NIB_LAYOUT_Q4_0, NULL, &err);
            printf("%d %s\n", status, status == NIB_OK ? "" : err.message);
        }
        return 0;
    }
    if (argc != 4)
        return 2;
    nib_layout layout = NIB_LAYOUT_F32;
    while (layout < NIB_LAYOUT_IQ4_XS && strcmp(nib_layout_traits_of(layout)->name, argv[2]) != 0)
        layout++;
    FILE *out = fopen(argv[3], "wb");
    if (!out)
        return 2;
    nib_error err = {0};
    nib_status status = dump(argv[1], layout, out, &err);
    if (status != NIB_OK)
        fprintf(stderr, "%s\n", err.message);
    return fclose(out) != 0 || status != NIB_OK;
}
