// The checks on a model's settings and types that hold for every container.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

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

nib_status nib_take_layout(const char *type, const char *tensor, const char *path, nib_layout *layout, nib_error *err) {
    const nib_layout_traits *traits;
    for (*layout = NIB_LAYOUT_F32; (traits = nib_layout_traits_of(*layout)); ++*layout)
        if (traits->block_bytes != 0 && strcmp(traits->name, type) == 0)
            return NIB_OK;
    return nib_fail(err, NIB_UNSUPPORTED, "%s: tensor %s is %.64s, a type that nibble does not run", path, tensor,
                    type);
}

nib_status nib_settings_complete(nib_settings *settings, double rope_base, const char *path, nib_error *err) {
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
    for (uint32_t pair = 0; pair < settings->head_size / 2; pair++)
        settings->rope[pair] = pow(rope_base, -2.0 * pair / settings->head_size);
    return NIB_OK;
}
