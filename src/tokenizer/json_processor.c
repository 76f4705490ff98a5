// Reading the post-processor of tokenizer.json, which puts special tokens around one text or a pair.
#include "base/error.h"
#include "tokenizer/json_parts.h"

enum { MOST_AROUND_TEXT = 64 };

// Appends the ids of a template's item {"SpecialToken": {"id": NAME}}.
static nib_status add_special_token(const nib_tokenizer *tokenizer, const nib_json *processor, const nib_json *item,
                                    nib_token_list *list, nib_error *err) {
    nib_chars name = nib_part_text(nib_json_get(item, "SpecialToken"), "id");
    const nib_json *ids = nib_json_get(nib_json_get(nib_json_get(processor, "special_tokens"), name.bytes), "ids");
    if (!ids || list->count + nib_json_count(ids) > MOST_AROUND_TEXT)
        return nib_fail(err, NIB_BAD_FILE, "the post-processor has no ids, or too many, for \"%.*s\"",
                        NIB_QUOTED(name));
    for (size_t i = 0; i < nib_json_count(ids); i++) {
        nib_token id;
        NIB_TRY(nib_read_token_id(nib_json_at(ids, i), name, tokenizer->encoder.vocabulary.count, &id, err));
        NIB_TRY(nib_token_list_add(list, id, err));
    }
    return NIB_OK;
}

static nib_status read_single_template(nib_tokenizer *tokenizer, const nib_json *processor, nib_error *err) {
    const nib_json *items = nib_json_get(processor, "single");
    size_t texts = 0;
    for (size_t i = 0; i < nib_json_count(items); i++) {
        const nib_json *item = nib_json_at(items, i);
        if (nib_json_get(item, "Sequence"))
            texts++;
        else
            NIB_TRY(
                add_special_token(tokenizer, processor, item, texts ? &tokenizer->suffix : &tokenizer->prefix, err));
    }
    return texts == 1 ? NIB_OK : nib_fail(err, NIB_BAD_FILE, "the post-processor has %zu texts, needs 1", texts);
}

// Most models never get a pair, so a template that nibble cannot follow is only left empty.
static nib_status read_pair_template(nib_tokenizer *tokenizer, const nib_json *processor, nib_error *err) {
    const nib_json *items = nib_json_get(processor, "pair");
    nib_pair_template *pair = &tokenizer->pair;
    size_t firsts = 0, seconds = 0;
    int64_t last_type = 0;
    bool is_sound = true;
    pair->items.count = pair->first_count = 0;
    for (size_t i = 0; i < nib_json_count(items) && is_sound; i++) {
        const nib_json *item = nib_json_at(items, i), *text = nib_json_get(item, "Sequence");
        int64_t type = 0;
        nib_json_integer(nib_json_get(text ? text : nib_json_get(item, "SpecialToken"), "type_id"), &type);
        bool is_second = nib_json_equals(nib_json_get(text, "id"), "B");
        firsts += text && !is_second;
        seconds += is_second;
        nib_status status = text ? nib_token_list_add(&pair->items, is_second ? NIB_SECOND_TEXT : NIB_FIRST_TEXT, NULL)
                                 : add_special_token(tokenizer, processor, item, &pair->items, NULL);
        if (status == NIB_NO_MEMORY)
            return nib_out_of_memory(err);
        is_sound = status == NIB_OK && type >= last_type && type <= 1;
        last_type = type;
        if (type == 0)
            pair->first_count = pair->items.count;
    }
    if (!is_sound || firsts != 1 || seconds != 1)
        pair->items.count = 0;
    return NIB_OK;
}

// BertProcessing and RobertaProcessing name their two tokens as [spelling, id].
static nib_status read_fixed_template(nib_tokenizer *tokenizer, const nib_json *processor, nib_error *err) {
    nib_token opening, separator;
    size_t count = tokenizer->encoder.vocabulary.count;
    NIB_TRY(
        nib_read_token_id(nib_json_at(nib_json_get(processor, "cls"), 1), nib_chars_of("cls"), count, &opening, err));
    NIB_TRY(
        nib_read_token_id(nib_json_at(nib_json_get(processor, "sep"), 1), nib_chars_of("sep"), count, &separator, err));
    NIB_TRY(nib_token_list_add(&tokenizer->prefix, opening, err));
    NIB_TRY(nib_token_list_add(&tokenizer->suffix, separator, err));
    bool is_bert = nib_part_is(processor, "BertProcessing");
    nib_pair_style style = {.separator = is_bert ? NIB_NO_TOKEN : separator, .has_types = is_bert};
    return nib_pair_template_make(&tokenizer->pair, &tokenizer->prefix, &tokenizer->suffix, style, err);
}

static nib_status read_processor(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    if (nib_part_is(part, "ByteLevel")) // it changes only offsets
        return NIB_OK;
    bool is_fixed = nib_part_is(part, "BertProcessing") || nib_part_is(part, "RobertaProcessing");
    if (!is_fixed && !nib_part_is(part, "TemplateProcessing"))
        return nib_refuse_part("post-processor", nib_part_text(part, "type"), err);
    if (tokenizer->prefix.count + tokenizer->suffix.count > 0)
        return nib_fail(err, NIB_UNSUPPORTED, "two post-processors that add tokens are not supported");
    if (is_fixed)
        return read_fixed_template(tokenizer, part, err);
    NIB_TRY(read_single_template(tokenizer, part, err));
    return read_pair_template(tokenizer, part, err);
}

nib_status nib_read_json_processor(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    nib_pair_style bare = {.separator = NIB_NO_TOKEN, .has_types = true};
    NIB_TRY(nib_pair_template_make(&tokenizer->pair, &tokenizer->prefix, &tokenizer->suffix, bare, err));
    return nib_read_parts(tokenizer, nib_json_get(root, "post_processor"), "processors", read_processor, err);
}
