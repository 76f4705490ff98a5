// Reading tokenizer.json, the format of the `tokenizers` library.
#include "base/arith.h"
#include "base/error.h"
#include "tokenizer/splitters.h"

enum { DEEPEST_SEQUENCE = 4, MOST_AROUND_TEXT = 64 };

typedef nib_status read_part_fn(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err);

static nib_chars text_of(const nib_json *object, const char *key) {
    return nib_json_chars(nib_json_get(object, key));
}

static bool is_set(const nib_json *object, const char *key) {
    return nib_json_is_true(nib_json_get(object, key));
}

static bool is_set_or_absent(const nib_json *object, const char *key) {
    return is_set(object, key) || nib_json_kind_of(nib_json_get(object, key)) == NIB_JSON_NULL;
}

static bool has_type(const nib_json *part, const char *type) {
    return nib_json_equals(nib_json_get(part, "type"), type);
}

// The place of `text` among the names, or their count.
static size_t index_of(nib_chars text, const char *const *names, size_t count) {
    size_t index = 0;
    while (index < count && !nib_chars_are(text, names[index]))
        index++;
    return index;
}

static nib_status refuse(const char *what, nib_chars name, nib_error *err) {
    if (name.length == 0)
        return nib_fail(err, NIB_BAD_FILE, "the %s is not named", what);
    return nib_fail(err, NIB_UNSUPPORTED, "the %s \"%.*s\" is not supported", what, NIB_QUOTED(name));
}

// Reads a part that may be absent, or a Sequence with its members under `list_key`.
static nib_status read_parts(nib_tokenizer *tokenizer, const nib_json *part, const char *list_key, read_part_fn *read,
                             int depth, nib_error *err) {
    if (nib_json_kind_of(part) == NIB_JSON_NULL)
        return NIB_OK;
    if (!has_type(part, "Sequence"))
        return read(tokenizer, part, err);
    const nib_json *list = nib_json_get(part, list_key);
    if (nib_json_kind_of(list) != NIB_JSON_ARRAY || depth == DEEPEST_SEQUENCE)
        return nib_fail(err, NIB_BAD_FILE, "a Sequence has no list of %s, or lies too deep in others", list_key);
    for (size_t i = 0; i < nib_json_count(list); i++)
        NIB_TRY(read_parts(tokenizer, nib_json_at(list, i), list_key, read, depth + 1, err));
    return NIB_OK;
}

static nib_status copy_step_text(char *out, const nib_json *value, nib_error *err) {
    nib_chars text = nib_json_chars(value);
    if (nib_json_kind_of(value) != NIB_JSON_STRING || text.length >= NIB_STEP_TEXT || strlen(text.bytes) < text.length)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "a normalizer's pattern or content needs to be a string of under %d bytes", NIB_STEP_TEXT);
    memcpy(out, text.bytes, text.length + 1);
    return NIB_OK;
}

static nib_status read_normalizer(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    static const char *const forms[] = {[NIB_NFC] = "NFC", [NIB_NFD] = "NFD", [NIB_NFKC] = "NFKC", [NIB_NFKD] = "NFKD"};
    size_t form = index_of(text_of(part, "type"), forms, NIB_COUNT(forms));
    nib_step step = {.kind = NIB_STEP_NORMALIZE};
    if (form < NIB_COUNT(forms)) {
        step.form = (nib_normal_form)form;
    } else if (has_type(part, "Prepend")) {
        step.kind = NIB_STEP_PREPEND;
        NIB_TRY(copy_step_text(step.to, nib_json_get(part, "prepend"), err));
    } else if (has_type(part, "Replace")) {
        const nib_json *pattern = nib_json_get(nib_json_get(part, "pattern"), "String");
        if (nib_json_chars(pattern).length == 0)
            return nib_fail(err, NIB_UNSUPPORTED, "the normalizer \"Replace\" is supported only with a plain string");
        step.kind = NIB_STEP_REPLACE;
        NIB_TRY(copy_step_text(step.from, pattern, err));
        NIB_TRY(copy_step_text(step.to, nib_json_get(part, "content"), err));
        tokenizer->decoding.metaspace |= strcmp(step.to, NIB_METASPACE) == 0;
    } else {
        return refuse("normalizer", text_of(part, "type"), err);
    }
    return nib_steps_add(&tokenizer->encoder.normalizer, step, err);
}

static bool normalizer_removes_spaces(const nib_tokenizer *tokenizer) {
    const nib_steps *steps = &tokenizer->encoder.normalizer;
    const nib_step *last = steps->count ? &steps->items[steps->count - 1] : NULL;
    return last && last->kind == NIB_STEP_REPLACE && strcmp(last->from, " ") == 0 && !strchr(last->to, ' ');
}

static nib_status read_split(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    static const char *const modes[] = {[NIB_SPLIT_ISOLATED] = "Isolated",
                                        [NIB_SPLIT_REMOVED] = "Removed",
                                        [NIB_SPLIT_WITH_PREVIOUS] = "MergedWithPrevious",
                                        [NIB_SPLIT_WITH_NEXT] = "MergedWithNext",
                                        [NIB_SPLIT_CONTIGUOUS] = "Contiguous"};
    size_t mode = index_of(text_of(part, "behavior"), modes, NIB_COUNT(modes));
    if (mode == NIB_COUNT(modes))
        return refuse("splitter's behavior", text_of(part, "behavior"), err);
    const nib_json *pattern = nib_json_get(part, "pattern");
    bool literal = nib_json_get(pattern, "String") != NULL;
    nib_chars text = text_of(pattern, literal ? "String" : "Regex");
    if (text.length == 0)
        return nib_fail(err, NIB_BAD_FILE, "the splitter \"Split\" has no pattern");
    // Gemma's splits nothing. Leaving it out lets the tokenizer be written as GGUF.
    if (literal && nib_chars_are(text, " ") && !is_set(part, "invert") && tokenizer->encoder.splitter.count == 0 &&
        normalizer_removes_spaces(tokenizer))
        return NIB_OK;
    // Granite 4 and Phi-4 remove what lies between matches, where nothing does.
    bool removes_nothing = mode == NIB_SPLIT_REMOVED && is_set(part, "invert") && nib_splitter_matches_all(text);
    if (!literal && (mode == NIB_SPLIT_ISOLATED || removes_nothing)) // the first, inverted or not, gives the same words
        return nib_tokenizer_isolate(tokenizer, text, err);
    return nib_steps_add_split(&tokenizer->encoder.splitter, text, literal, (nib_split_mode)mode,
                               is_set(part, "invert"), err);
}

static nib_status read_byte_level(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    nib_steps *steps = &tokenizer->encoder.splitter;
    if (is_set(part, "add_prefix_space"))
        NIB_TRY(nib_steps_add(steps, (nib_step){.kind = NIB_STEP_ENSURE_PREFIX, .to = " "}, err));
    if (is_set_or_absent(part, "use_regex"))
        NIB_TRY(nib_tokenizer_isolate(tokenizer, nib_chars_of(NIB_GPT2_REGEX), err));
    return nib_steps_add(steps, (nib_step){.kind = NIB_STEP_SPELL_BYTES}, err);
}

// Older files have add_prefix_space in place of the scheme.
static nib_chars prepend_scheme(const nib_json *metaspace) {
    nib_chars scheme = text_of(metaspace, "prepend_scheme");
    if (!is_set_or_absent(metaspace, "add_prefix_space"))
        return nib_chars_of("never");
    return scheme.length ? scheme : nib_chars_of("always");
}

static nib_status read_metaspace(nib_steps *steps, const nib_json *part, nib_error *err) {
    nib_chars scheme = prepend_scheme(part), replacement = text_of(part, "replacement");
    if (!nib_chars_are(replacement, NIB_METASPACE))
        return refuse("Metaspace replacement", replacement, err);
    NIB_TRY(nib_steps_add(steps, (nib_step){.kind = NIB_STEP_REPLACE, .from = " ", .to = NIB_METASPACE}, err));
    nib_step prefix = {
        .kind = NIB_STEP_ENSURE_PREFIX, .to = NIB_METASPACE, .only_at_start = nib_chars_are(scheme, "first")};
    if (prefix.only_at_start || nib_chars_are(scheme, "always"))
        NIB_TRY(nib_steps_add(steps, prefix, err));
    else if (!nib_chars_are(scheme, "never"))
        return refuse("Metaspace scheme", scheme, err);
    if (!is_set_or_absent(part, "split"))
        return NIB_OK;
    return nib_steps_add_split(steps, replacement, true, NIB_SPLIT_WITH_NEXT, false, err);
}

static nib_status read_splitter(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    if (has_type(part, "Split"))
        return read_split(tokenizer, part, err);
    if (has_type(part, "Digits"))
        return nib_tokenizer_isolate(tokenizer, nib_chars_of(is_set(part, "individual_digits") ? "\\p{N}" : "\\p{N}+"),
                                     err);
    if (has_type(part, "ByteLevel")) {
        tokenizer->decoding.byte_level = true;
        return read_byte_level(tokenizer, part, err);
    }
    if (has_type(part, "Metaspace")) {
        tokenizer->decoding.metaspace = true;
        return read_metaspace(&tokenizer->encoder.splitter, part, err);
    }
    return refuse("splitter", text_of(part, "type"), err);
}

// Decoding undoes what encoding did to the bytes. The file adds only whether a first space is dropped.
static nib_status read_decoder(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    int64_t start = 0, stop = 0;
    nib_json_integer(nib_json_get(part, "start"), &start);
    nib_json_integer(nib_json_get(part, "stop"), &stop);
    bool restores_spaces = has_type(part, "Replace") && nib_chars_are(text_of(part, "content"), " ") &&
                           nib_chars_are(text_of(nib_json_get(part, "pattern"), "String"), NIB_METASPACE);
    if (has_type(part, "Strip") && nib_chars_are(text_of(part, "content"), " ") && start == 1 && stop == 0)
        tokenizer->decoding.strip_space = true;
    else if (has_type(part, "Metaspace"))
        tokenizer->decoding.strip_space = !nib_chars_are(prepend_scheme(part), "never");
    else if (!restores_spaces && !has_type(part, "ByteLevel") && !has_type(part, "ByteFallback") &&
             !has_type(part, "Fuse"))
        return refuse("decoder", text_of(part, "type"), err);
    return NIB_OK;
}

static nib_status read_id(const nib_json *value, nib_chars spelling, size_t limit, nib_token *id, nib_error *err) {
    int64_t integer;
    if (!nib_json_integer(value, &integer) || integer < 0 || (uint64_t)integer >= limit)
        return nib_fail(err, NIB_BAD_FILE, "the id of token \"%.*s\" needs to be a whole number below %zu",
                        NIB_QUOTED(spelling), limit);
    *id = (nib_token)integer;
    return NIB_OK;
}

static nib_status read_post_processor(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    if (has_type(part, "ByteLevel")) // it changes only offsets
        return NIB_OK;
    if (!has_type(part, "TemplateProcessing"))
        return refuse("post-processor", text_of(part, "type"), err);
    if (tokenizer->prefix.count + tokenizer->suffix.count > 0)
        return nib_fail(err, NIB_UNSUPPORTED, "two post-processors that add tokens are not supported");
    const nib_json *items = nib_json_get(part, "single");
    size_t texts = 0;
    for (size_t i = 0; i < nib_json_count(items); i++) {
        const nib_json *item = nib_json_at(items, i);
        if (nib_json_get(item, "Sequence")) {
            texts++;
            continue;
        }
        nib_chars name = text_of(nib_json_get(item, "SpecialToken"), "id");
        const nib_json *ids = nib_json_get(nib_json_get(nib_json_get(part, "special_tokens"), name.bytes), "ids");
        nib_token_list *list = texts ? &tokenizer->suffix : &tokenizer->prefix;
        if (!ids || list->count + nib_json_count(ids) > MOST_AROUND_TEXT)
            return nib_fail(err, NIB_BAD_FILE, "the post-processor has no ids, or too many, for \"%.*s\"",
                            NIB_QUOTED(name));
        for (size_t j = 0; j < nib_json_count(ids); j++) {
            nib_token id;
            NIB_TRY(read_id(nib_json_at(ids, j), name, tokenizer->encoder.vocabulary.count, &id, err));
            NIB_TRY(nib_token_list_add(list, id, err));
        }
    }
    return texts == 1 ? NIB_OK : nib_fail(err, NIB_BAD_FILE, "the post-processor has %zu texts, needs 1", texts);
}

static nib_status read_added_token(nib_vocabulary *vocabulary, const nib_json *token, nib_error *err) {
    nib_chars spelling = text_of(token, "content");
    if (is_set(token, "single_word"))
        return nib_fail(err, NIB_UNSUPPORTED, "the added token \"%.*s\" sets single_word, which is not supported",
                        NIB_QUOTED(spelling));
    nib_token id = nib_vocabulary_find(vocabulary, spelling);
    if (id == NIB_NO_TOKEN)
        NIB_TRY(read_id(nib_json_get(token, "id"), spelling, vocabulary->count, &id, err));
    unsigned flags = NIB_TOKEN_ADDED;
    flags |= is_set(token, "special") ? NIB_TOKEN_CONTROL : 0;
    flags |= is_set(token, "normalized") ? NIB_TOKEN_NORMALIZED : 0;
    flags |= is_set(token, "lstrip") ? NIB_TOKEN_STRIP_LEFT : 0;
    flags |= is_set(token, "rstrip") ? NIB_TOKEN_STRIP_RIGHT : 0;
    return nib_vocabulary_define(vocabulary, id, spelling, flags, err);
}

static nib_status read_vocabulary(nib_vocabulary *vocabulary, const nib_json *pieces, const nib_json *added,
                                  nib_error *err) {
    if (nib_json_kind_of(pieces) != NIB_JSON_OBJECT || nib_json_count(pieces) == 0)
        return nib_fail(err, NIB_BAD_FILE, "the model has no vocabulary");
    if (nib_json_kind_of(added) != NIB_JSON_ARRAY && nib_json_kind_of(added) != NIB_JSON_NULL)
        return nib_fail(err, NIB_BAD_FILE, "added_tokens is not a list");
    nib_token id, highest = 0;
    for (nib_json_member m = {0}; nib_json_next(pieces, &m);) {
        NIB_TRY(read_id(m.value, (nib_chars){m.key, m.key_length}, NIB_MAX_TOKENS, &id, err));
        highest = NIB_MAX(highest, id);
    }
    for (size_t i = 0; i < nib_json_count(added); i++) {
        const nib_json *token = nib_json_at(added, i);
        NIB_TRY(read_id(nib_json_get(token, "id"), text_of(token, "content"), NIB_MAX_TOKENS, &id, err));
        highest = NIB_MAX(highest, id);
    }
    NIB_TRY(nib_vocabulary_create(vocabulary, (uint64_t)highest + 1, err));
    for (nib_json_member m = {0}; nib_json_next(pieces, &m);) {
        nib_chars spelling = {m.key, m.key_length};
        NIB_TRY(read_id(m.value, spelling, vocabulary->count, &id, err));
        NIB_TRY(nib_vocabulary_define(vocabulary, id, spelling, NIB_TOKEN_PIECE, err));
    }
    for (size_t i = 0; i < nib_json_count(added); i++)
        NIB_TRY(read_added_token(vocabulary, nib_json_at(added, i), err));
    return NIB_OK;
}

static nib_status read_merges(nib_encoder *encoder, const nib_json *merges, nib_error *err) {
    if (nib_json_kind_of(merges) != NIB_JSON_ARRAY)
        return nib_fail(err, NIB_BAD_FILE, "the model has no list of merges");
    if (!nib_pair_map_reserve(&encoder->bpe.merges, nib_json_count(merges)))
        return nib_out_of_memory(err);
    for (uint32_t rank = 0; rank < nib_json_count(merges); rank++) {
        const nib_json *merge = nib_json_at(merges, rank);
        if (nib_json_count(merge) == 2)
            NIB_TRY(nib_bpe_add_merge(&encoder->bpe, &encoder->vocabulary, nib_json_chars(nib_json_at(merge, 0)),
                                      nib_json_chars(nib_json_at(merge, 1)), rank, err));
        else
            NIB_TRY(nib_bpe_add_merge_line(&encoder->bpe, &encoder->vocabulary, nib_json_chars(merge), rank, err));
    }
    return NIB_OK;
}

static nib_status check_model(const nib_json *model, nib_error *err) {
    bool early_bpe = !nib_json_get(model, "type") && nib_json_get(model, "merges"); // such files name no type
    if (!has_type(model, "BPE") && !early_bpe)
        return refuse("tokenizer model", text_of(model, "type"), err);
    double dropout = 0;
    nib_json_number(nib_json_get(model, "dropout"), &dropout);
    if (dropout != 0)
        return refuse("BPE option", nib_chars_of("dropout"), err);
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < NIB_COUNT(affixes); i++)
        if (text_of(model, affixes[i]).length)
            return refuse("BPE option", nib_chars_of(affixes[i]), err);
    return NIB_OK;
}

nib_status nib_tokenizer_read_json(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    const nib_json *model = nib_json_get(root, "model");
    NIB_TRY(check_model(model, err));
    NIB_TRY(read_parts(tokenizer, nib_json_get(root, "normalizer"), "normalizers", read_normalizer, 0, err));
    NIB_TRY(read_parts(tokenizer, nib_json_get(root, "pre_tokenizer"), "pretokenizers", read_splitter, 0, err));
    NIB_TRY(read_parts(tokenizer, nib_json_get(root, "decoder"), "decoders", read_decoder, 0, err));
    NIB_TRY(
        read_vocabulary(&encoder->vocabulary, nib_json_get(model, "vocab"), nib_json_get(root, "added_tokens"), err));
    NIB_TRY(read_merges(encoder, nib_json_get(model, "merges"), err));
    encoder->bpe.whole_words = is_set(model, "ignore_merges");
    encoder->bpe.fuse_unknown = is_set(model, "fuse_unk");
    encoder->bpe.byte_fallback = tokenizer->decoding.byte_tokens = is_set(model, "byte_fallback");
    encoder->bpe.unknown = nib_vocabulary_find(&encoder->vocabulary, text_of(model, "unk_token"));
    return read_parts(tokenizer, nib_json_get(root, "post_processor"), "processors", read_post_processor, 0, err);
}
