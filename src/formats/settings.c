// The checks on a model's settings and types that hold for every container.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"
#include "formats/reader.h"

nib_status nib_take_count(double value, uint32_t limit, const char *name, const char *path, uint32_t *count,
                          nib_error *err) {
    if (isnan(value))
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is missing or not a number", path, name);
    if (value < 1 || value > limit || value != floor(value))
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is %.15g, needs a whole number from 1 to %" PRIu32, path, name,
                        value, limit);
    *count = (uint32_t)value;
    return NIB_OK;
}

nib_status nib_take_positive(double value, const char *name, const char *path, double *number, nib_error *err) {
    if (isnan(value))
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is missing or not a number", path, name);
    if (value < FLT_MIN || value > FLT_MAX)
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is %g, needs a positive 32-bit float", path, name, value);
    *number = value;
    return NIB_OK;
}

nib_status nib_take_layout(const char *type, const char *path, nib_stored *stored, nib_error *err) {
    const nib_layout_traits *traits;
    for (nib_layout layout = NIB_LAYOUT_F32; (traits = nib_layout_traits_of(layout)); layout++) {
        if (traits->block_bytes != 0 && strcmp(traits->name, type) == 0) {
            stored->layout = layout;
            stored->type = traits->name;
            return NIB_OK;
        }
    }
    return nib_fail(err, NIB_UNSUPPORTED, "%s: tensor %s is %.64s, a type that nibble does not run", path, stored->name,
                    type);
}

nib_status nib_settings_complete(nib_settings *settings, const nib_family *family, const char *path, nib_error *err) {
    if (settings->head_size == 0)
        settings->head_size = settings->width / settings->heads;
    if (settings->heads % settings->kv_heads != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu32 " heads, which cannot share %" PRIu32 " KV heads evenly",
                        path, settings->heads, settings->kv_heads);
    if (settings->head_size == 0 || settings->head_size % 8 != 0 || settings->head_size > NIB_MAX_HEAD_SIZE)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has heads of size %" PRIu32 "; nibble needs a multiple of 8 up to %d",
                        path, settings->head_size, NIB_MAX_HEAD_SIZE);
    if (settings->width % 4 != 0 || settings->ffn_width % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s has width %" PRIu32 " and feed-forward width %" PRIu32 "; nibble needs multiples of 4",
                        path, settings->width, settings->ffn_width);
    nib_rope_source *source = &settings->rope_source;
    for (uint32_t pair = 0; pair < settings->head_size / 2; pair++) {
        double exponent = -2.0 * pair / settings->head_size;
        settings->ropes[NIB_ROPE_MAIN][pair] = settings->ropes[NIB_ROPE_LONG][pair] = pow(source->base, exponent);
        settings->ropes[NIB_ROPE_WINDOWED][pair] =
            source->windowed_base != 0 ? pow(source->windowed_base, exponent) : 0;
    }
    source->factor = source->gain = settings->attention_gain = 1;
    settings->family = family->name;
    settings->is_gelu = family->is_gelu;
    settings->embedding_gain = family->scales_embedding ? sqrtf((float)settings->width) : 1;
    return NIB_OK;
}

nib_status nib_take_window(nib_settings *settings, double tokens, uint32_t full_every, const char *path,
                           nib_error *err) {
    if (tokens == 0)
        return NIB_OK;
    for (uint32_t layer = 0; layer < settings->layers; layer++)
        settings->windowed[layer] = !full_every || (layer + 1) % full_every != 0;
    return nib_take_count(tokens, NIB_MAX_CONTEXT, "sliding_window", path, &settings->window, err);
}

void nib_scale_linear(nib_settings *settings, double factor) {
    settings->rope_source.factor = factor;
    for (uint32_t pair = 0; pair < settings->head_size / 2; pair++)
        settings->ropes[NIB_ROPE_MAIN][pair] /= factor;
}

// The pair that turns so many times in the original context.
static double pair_that_turns(const nib_settings *settings, nib_yarn yarn, double turns) {
    return settings->head_size * log(yarn.original_context / (2 * NIB_PI * turns)) /
           (2 * log(settings->rope_source.base));
}

double nib_scale_yarn(nib_settings *settings, nib_yarn yarn) {
    double first = pair_that_turns(settings, yarn, yarn.fast_turns),
           last = pair_that_turns(settings, yarn, yarn.slow_turns);
    first = fmax(yarn.whole_pairs ? floor(first) : first, 0);
    last = fmin(yarn.whole_pairs ? ceil(last) : last, settings->head_size - 1);
    for (uint32_t pair = 0; pair < settings->head_size / 2; pair++) {
        double slowed = fmin(fmax((pair - first) / (last == first ? 0.001 : last - first), 0), 1);
        settings->ropes[NIB_ROPE_MAIN][pair] *= 1 - slowed + slowed / yarn.factor;
    }
    settings->rope_source.factor = yarn.factor;
    settings->rope_source.yarn_context = yarn.original_context;
    settings->rope_source.has_odd_yarn = yarn.fast_turns != 32 || yarn.slow_turns != 1 || !yarn.whole_pairs;
    return 1 + 0.1 * log(fmax(yarn.factor, 1));
}

void nib_unrope_every(nib_settings *settings, uint32_t interval) {
    for (uint32_t layer = 0; interval && layer < settings->layers; layer++)
        settings->unroped[layer] = (layer + 1) % interval == 0;
}
