#include "formats/schemes/checks.h"

#include <math.h>

#include "base/arith.h"

nib_status nib_need_four_bits(const nib_keys *settings, const char *key, nib_error *err) {
    double bits = nib_number_or(settings, key, 4);
    if (bits != 4)
        return nib_fail(err, NIB_UNSUPPORTED, "%s describes weights of %g bits; nibble runs this scheme with 4",
                        settings->path, bits);
    return NIB_OK;
}

nib_status nib_need_four_or_eight_bits(const nib_keys *settings, const char *key, nib_error *err) {
    double bits = nib_number_or(settings, key, 4);
    if (bits != 4 && bits != 8)
        return nib_fail(err, NIB_UNSUPPORTED, "%s describes weights of %g bits; nibble runs this scheme with 4 or 8",
                        settings->path, bits);
    return NIB_OK;
}

bool nib_spells(const char *given, const char *text) {
    for (; *given && nib_ascii_lower(*given) == nib_ascii_lower(*text); given++)
        text++;
    return !*given && !*text;
}

nib_status nib_need_text(const nib_keys *settings, const char *key, const char *text, nib_error *err) {
    const nib_json *value = nib_key(settings, key);
    if (value && !nib_spells(nib_spelling(value), text))
        return nib_fail(err, NIB_UNSUPPORTED, "%s has the quantization %s \"%.64s\"; nibble runs \"%s\"",
                        settings->path, key, nib_spelling(value), text);
    return NIB_OK;
}

nib_status nib_take_group_size(nib_checkpoint *checkpoint, const nib_keys *settings, const char *key, nib_error *err) {
    if (nib_number_or(settings, key, -1) == -1)
        return NIB_OK;
    return nib_key_count(settings, key, NAN, NIB_MAX_WIDTH, &checkpoint->usual_group_size, err);
}

nib_status nib_take_block_size(nib_checkpoint *checkpoint, const nib_keys *settings, const char *key, nib_error *err) {
    double rows = NAN, cols = NAN;
    if (!nib_key(settings, key))
        return NIB_OK;
    nib_json_number(nib_json_at(nib_key(settings, key), 0), &rows);
    nib_json_number(nib_json_at(nib_key(settings, key), 1), &cols);
    NIB_TRY(nib_take_count(rows, NIB_MAX_WIDTH, key, settings->path, &checkpoint->block_rows, err));
    return nib_take_count(cols, NIB_MAX_WIDTH, key, settings->path, &checkpoint->usual_group_size, err);
}
