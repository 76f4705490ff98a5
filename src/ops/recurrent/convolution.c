#include "ops/recurrent/convolution.h"

#include "base/arith.h"
#include "kernels/product/product.h"

enum { THREADS = 128 };

static uint32_t count_channels(const nib_mixer_settings *settings, uint32_t width) {
    return settings->kind == NIB_MIXER_DELTA ? nib_delta_channels(&settings->delta) : width;
}

uint64_t nib_recurrent_state_bytes(const nib_mixer_settings *settings, uint32_t width) {
    const nib_delta_settings *delta = &settings->delta;
    uint64_t matrices =
        settings->kind == NIB_MIXER_DELTA ? (uint64_t)delta->value_heads * delta->key_size * delta->value_size : 0;
    return ((settings->taps - 1) * (uint64_t)count_channels(settings, width) + matrices) * sizeof(float);
}

nib_convolve_args nib_convolution_args(const nib_step *step, const nib_mixer_settings *settings,
                                       const nib_recurrent_weights *weights, const nib_layer_cache *cache,
                                       nib_span projected) {
    uint32_t width = weights->input.cols;
    return (nib_convolve_args){
        .constants = {.convolution = {.taps = settings->taps,
                                      .channels = count_channels(settings, width),
                                      .source_stride = nib_result_stride(&weights->input),
                                      .state_stride =
                                          (uint32_t)(nib_recurrent_state_bytes(settings, width) / sizeof(float)),
                                      .is_gated = settings->kind == NIB_MIXER_CONVOLUTION},
                      .key_size = settings->delta.key_size,
                      .key_heads = settings->delta.key_heads},
        .params.row_count = step->shape.rows,
        .bindings = {.source = projected,
                     .weights = weights->vectors,
                     .rows = step->rows.table,
                     .states = cache->states},
    };
}

void nib_plan_convolution(nib_step *step, const nib_convolve_args *args) {
    const nib_convolution_constants *convolution = &args->constants.convolution;
    uint32_t together = convolution->is_gated ? NIB_BLOCK_VALUES : args->constants.key_size;
    uint64_t values = (uint64_t)step->shape.rows * NIB_ROUND_UP(convolution->channels, together);
    uint32_t threads = nib_plan_threads(step->plan, THREADS);
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(convolve, args), .threads = threads, .groups = NIB_DIV_UP(values / 4, threads),
                              .bytes = (convolution->is_gated ? 4.0 : 2.0) * sizeof(float) * (double)values});
}

nib_activations nib_op_convolve(nib_step *step, const nib_mixer_settings *settings,
                                const nib_recurrent_weights *weights, const nib_layer_cache *cache, nib_span projected,
                                nib_reader next) {
    nib_convolve_args args = nib_convolution_args(step, settings, weights, cache, projected);
    nib_emission emission = nib_begin_emission(step, next);
    args.constants.emit = emission.format;
    args.constants.scatters = emission.places.size != 0;
    args.bindings.result = emission.span;
    args.bindings.places = emission.places;
    nib_plan_convolution(step, &args);
    return nib_end_emission(step, emission, next);
}
