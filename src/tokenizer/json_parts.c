#include "tokenizer/json_parts.h"

#include "base/error.h"

enum { DEEPEST_SEQUENCE = 4 };

nib_status nib_refuse_part(const char *what, nib_chars name, nib_error *err) {
    if (name.length == 0)
        return nib_fail(err, NIB_BAD_FILE, "the %s is not named", what);
    return nib_fail(err, NIB_UNSUPPORTED, "the %s \"%.*s\" is not supported", what, NIB_QUOTED(name));
}

static nib_status read_parts(nib_tokenizer *tokenizer, const nib_json *part, const char *list_key,
                             nib_read_part_fn *read, int depth, nib_error *err) {
    if (nib_json_kind_of(part) == NIB_JSON_NULL)
        return NIB_OK;
    if (!nib_part_is(part, "Sequence"))
        return read(tokenizer, part, err);
    const nib_json *list = nib_json_get(part, list_key);
    if (nib_json_kind_of(list) != NIB_JSON_ARRAY || depth == DEEPEST_SEQUENCE)
        return nib_fail(err, NIB_BAD_FILE, "a Sequence has no list of %s, or lies too deep in others", list_key);
    for (size_t i = 0; i < nib_json_count(list); i++)
        NIB_TRY(read_parts(tokenizer, nib_json_at(list, i), list_key, read, depth + 1, err));
    return NIB_OK;
}

nib_status nib_read_parts(nib_tokenizer *tokenizer, const nib_json *part, const char *list_key, nib_read_part_fn *read,
                          nib_error *err) {
    return read_parts(tokenizer, part, list_key, read, 0, err);
}

nib_status nib_read_token_id(const nib_json *value, nib_chars spelling, size_t limit, nib_token *id, nib_error *err) {
    int64_t integer;
    if (!nib_json_integer(value, &integer) || integer < 0 || (uint64_t)integer >= limit)
        return nib_fail(err, NIB_BAD_FILE, "the id of token \"%.*s\" needs to be a whole number below %zu",
                        NIB_QUOTED(spelling), limit);
    *id = (nib_token)integer;
    return NIB_OK;
}
