// Reading the normalizer, the splitter and the decoder of tokenizer.json.
#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "tokenizer/json_parts.h"
#include "tokenizer/named_steps.h"
#include "tokenizer/splitters.h"

// What Rust's \w takes in, which has the two joiners.
#define WORD "\\w\\x{200C}\\x{200D}"

// The place of `text` among the names, or their count.
static size_t index_of(nib_chars text, const char *const *names, size_t count) {
    size_t index = 0;
    while (index < count && !nib_chars_are(text, names[index]))
        index++;
    return index;
}

static nib_status copy_step_text(char *out, const nib_json *value, nib_error *err) {
    nib_chars text = nib_json_chars(value);
    if (nib_json_kind_of(value) != NIB_JSON_STRING || text.length >= NIB_STEP_TEXT || strlen(text.bytes) < text.length)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "a normalizer's pattern or content needs to be a string of under %d bytes", NIB_STEP_TEXT);
    memcpy(out, text.bytes, text.length + 1);
    return NIB_OK;
}

static nib_status read_replace(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    const nib_json *pattern = nib_json_get(part, "pattern");
    bool literal = nib_json_get(pattern, "String") != NULL;
    if (nib_part_text(pattern, literal ? "String" : "Regex").length == 0)
        return nib_fail(err, NIB_BAD_FILE, "the normalizer \"Replace\" has no pattern");
    nib_step step = {.kind = literal ? NIB_STEP_REPLACE : NIB_STEP_REPLACE_MATCHES};
    NIB_TRY(copy_step_text(step.to, nib_json_get(part, "content"), err));
    NIB_TRY(literal ? copy_step_text(step.from, nib_json_get(pattern, "String"), err)
                    : nib_regex_compile(nib_part_text(pattern, "Regex"), false, &step.regex, err));
    tokenizer->decoding.metaspace |= strcmp(step.to, NIB_METASPACE) == 0;
    return nib_steps_add(&tokenizer->encoder.normalizer, step, err);
}

static nib_status decode_base64(nib_chars text, nib_char_buffer *out, nib_error *err) {
    static const char digits[64 + 1] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    while (text.length > 0 && text.bytes[text.length - 1] == '=')
        text.length--;
    uint32_t bits = 0, bit_count = 0;
    for (size_t at = 0; at < text.length; at++) {
        const char *digit = memchr(digits, text.bytes[at], sizeof digits - 1);
        if (!digit)
            return nib_fail(err, NIB_BAD_FILE, "precompiled_charsmap is not base64 at byte %zu", at);
        bits = bits << 6 | (uint32_t)(digit - digits);
        bit_count += 6;
        if (bit_count < 8)
            continue;
        bit_count -= 8;
        if (!nib_append_repeated(out, (char)(bits >> bit_count), 1))
            return nib_out_of_memory(err);
    }
    return NIB_OK;
}

static nib_status read_charsmap(nib_steps *steps, const nib_json *part, nib_error *err) {
    nib_char_buffer table = {0};
    nib_status status = decode_base64(nib_part_text(part, "precompiled_charsmap"), &table, err);
    if (status == NIB_OK)
        status = nib_steps_add_charsmap(steps, nib_contents(&table), err);
    free(table.bytes);
    return status;
}

static nib_status read_bert_normalizer(nib_steps *steps, const nib_json *part, nib_error *err) {
    bool lowercases = nib_part_flag(part, "lowercase", true);
    nib_bert_normalizer bert = {.cleans = nib_part_flag(part, "clean_text", true),
                                .spaces_chinese = nib_part_flag(part, "handle_chinese_chars", true),
                                .strips_accents = nib_part_flag(part, "strip_accents", lowercases),
                                .lowercases = lowercases};
    return nib_steps_add_bert_normalizer(steps, bert, err);
}

static nib_status read_normalizer(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    static const struct {
        const char *type;
        nib_step step;
    } without_options[] = {
        {"NFC", {.kind = NIB_STEP_NORMALIZE, .form = NIB_NFC}},
        {"NFD", {.kind = NIB_STEP_NORMALIZE, .form = NIB_NFD}},
        {"NFKC", {.kind = NIB_STEP_NORMALIZE, .form = NIB_NFKC}},
        {"NFKD", {.kind = NIB_STEP_NORMALIZE, .form = NIB_NFKD}},
        {"Lowercase", {.kind = NIB_STEP_CHAR_RULES, .rules = NIB_LOWERCASE}},
        {"StripAccents", {.kind = NIB_STEP_CHAR_RULES, .rules = NIB_DROP_MARKS}},
        {"Nmt", {.kind = NIB_STEP_CHAR_RULES, .rules = NIB_CLEAN_AS_NMT}},
    };
    nib_steps *steps = &tokenizer->encoder.normalizer;
    for (size_t i = 0; i < NIB_COUNT(without_options); i++)
        if (nib_part_is(part, without_options[i].type))
            return nib_steps_add(steps, without_options[i].step, err);
    if (nib_part_is(part, "Replace"))
        return read_replace(tokenizer, part, err);
    if (nib_part_is(part, "Precompiled"))
        return read_charsmap(steps, part, err);
    if (nib_part_is(part, "BertNormalizer"))
        return read_bert_normalizer(steps, part, err);
    if (nib_part_is(part, "Strip")) {
        nib_step strip = {.kind = NIB_STEP_STRIP,
                          .strips_left = nib_part_sets(part, "strip_left"),
                          .strips_right = nib_part_sets(part, "strip_right")};
        return nib_steps_add(steps, strip, err);
    }
    if (!nib_part_is(part, "Prepend"))
        return nib_refuse_part("normalizer", nib_part_text(part, "type"), err);
    nib_step prepend = {.kind = NIB_STEP_PREPEND};
    NIB_TRY(copy_step_text(prepend.to, nib_json_get(part, "prepend"), err));
    return nib_steps_add(steps, prepend, err);
}

static bool normalizer_removes_spaces(const nib_tokenizer *tokenizer) {
    const nib_steps *steps = &tokenizer->encoder.normalizer;
    const nib_step *last = steps->count ? &steps->items[steps->count - 1] : NULL;
    return last && last->kind == NIB_STEP_REPLACE && strcmp(last->from, " ") == 0 && !strchr(last->to, ' ');
}

static nib_status read_mode(nib_chars behavior, nib_split_mode *mode, nib_error *err) {
    static const char *const modes[] = {[NIB_SPLIT_ISOLATED] = "Isolated",
                                        [NIB_SPLIT_REMOVED] = "Removed",
                                        [NIB_SPLIT_WITH_PREVIOUS] = "MergedWithPrevious",
                                        [NIB_SPLIT_WITH_NEXT] = "MergedWithNext",
                                        [NIB_SPLIT_CONTIGUOUS] = "Contiguous"};
    size_t index = index_of(behavior, modes, NIB_COUNT(modes));
    *mode = index < NIB_COUNT(modes) ? (nib_split_mode)index : NIB_SPLIT_ISOLATED;
    return index < NIB_COUNT(modes) ? NIB_OK : nib_refuse_part("splitter's behavior", behavior, err);
}

static nib_status read_punctuation(nib_steps *steps, const nib_json *part, nib_error *err) {
    nib_step step = {.kind = NIB_STEP_SPLIT, .is_separator = nib_is_punctuation, .mode = NIB_SPLIT_ISOLATED};
    if (nib_json_get(part, "behavior"))
        NIB_TRY(read_mode(nib_part_text(part, "behavior"), &step.mode, err));
    return nib_steps_add(steps, step, err);
}

static nib_status read_split(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    nib_split_mode mode;
    NIB_TRY(read_mode(nib_part_text(part, "behavior"), &mode, err));
    const nib_json *pattern = nib_json_get(part, "pattern");
    bool literal = nib_json_get(pattern, "String") != NULL;
    nib_chars text = nib_part_text(pattern, literal ? "String" : "Regex");
    if (text.length == 0)
        return nib_fail(err, NIB_BAD_FILE, "the splitter \"Split\" has no pattern");
    // Gemma's splits nothing. Leaving it out lets the tokenizer be written as GGUF.
    if (literal && nib_chars_are(text, " ") && !nib_part_sets(part, "invert") &&
        tokenizer->encoder.splitter.count == 0 && normalizer_removes_spaces(tokenizer))
        return NIB_OK;
    // Granite 4 and Phi-4 remove what lies between matches, where nothing does.
    bool removes_nothing = mode == NIB_SPLIT_REMOVED && nib_part_sets(part, "invert") && nib_splitter_matches_all(text);
    if (!literal && (mode == NIB_SPLIT_ISOLATED || removes_nothing)) // the first, inverted or not, gives the same words
        return nib_tokenizer_isolate(tokenizer, text, err);
    return nib_steps_add_split(&tokenizer->encoder.splitter, text, literal, mode, nib_part_sets(part, "invert"), err);
}

static nib_status read_byte_level(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    nib_steps *steps = &tokenizer->encoder.splitter;
    if (nib_part_sets(part, "add_prefix_space"))
        NIB_TRY(nib_steps_add(steps, (nib_step){.kind = NIB_STEP_ENSURE_PREFIX, .to = " "}, err));
    if (nib_part_flag(part, "use_regex", true))
        NIB_TRY(nib_tokenizer_isolate(tokenizer, nib_chars_of(NIB_GPT2_REGEX), err));
    return nib_steps_add(steps, (nib_step){.kind = NIB_STEP_SPELL_BYTES}, err);
}

// Older files have add_prefix_space in place of the scheme.
static nib_chars prepend_scheme(const nib_json *metaspace) {
    nib_chars scheme = nib_part_text(metaspace, "prepend_scheme");
    if (!nib_part_flag(metaspace, "add_prefix_space", true))
        return nib_chars_of("never");
    return scheme.length ? scheme : nib_chars_of("always");
}

static nib_status read_metaspace(nib_steps *steps, const nib_json *part, nib_error *err) {
    nib_chars scheme = prepend_scheme(part), replacement = nib_part_text(part, "replacement");
    if (!nib_chars_are(replacement, NIB_METASPACE))
        return nib_refuse_part("Metaspace replacement", replacement, err);
    nib_metaspace metaspace = {.adds_prefix = !nib_chars_are(scheme, "never"),
                               .only_at_start = nib_chars_are(scheme, "first"),
                               .splits = nib_part_flag(part, "split", true)};
    if (metaspace.adds_prefix && !metaspace.only_at_start && !nib_chars_are(scheme, "always"))
        return nib_refuse_part("Metaspace scheme", scheme, err);
    return nib_steps_add_metaspace(steps, metaspace, err);
}

static nib_status read_splitter(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    nib_steps *steps = &tokenizer->encoder.splitter;
    if (nib_part_is(part, "BertPreTokenizer"))
        return nib_steps_add_bert_splitter(steps, err);
    if (nib_part_is(part, "WhitespaceSplit"))
        return nib_steps_add_space_splitter(steps, err);
    if (nib_part_is(part, "Whitespace"))
        return nib_steps_add_split(steps, nib_chars_of("[" WORD "]+|[^" WORD "\\s]+"), false, NIB_SPLIT_REMOVED, true,
                                   err);
    if (nib_part_is(part, "Punctuation"))
        return read_punctuation(steps, part, err);
    if (nib_part_is(part, "Split"))
        return read_split(tokenizer, part, err);
    if (nib_part_is(part, "Digits"))
        return nib_tokenizer_isolate(
            tokenizer, nib_chars_of(nib_part_sets(part, "individual_digits") ? "\\p{N}" : "\\p{N}+"), err);
    if (nib_part_is(part, "ByteLevel")) {
        tokenizer->decoding.byte_level = true;
        return read_byte_level(tokenizer, part, err);
    }
    if (nib_part_is(part, "Metaspace")) {
        tokenizer->decoding.metaspace = true;
        return read_metaspace(steps, part, err);
    }
    return nib_refuse_part("splitter", nib_part_text(part, "type"), err);
}

// Decoding undoes what encoding did to the bytes. The file adds only where spaces go.
static nib_status read_decoder(nib_tokenizer *tokenizer, const nib_json *part, nib_error *err) {
    if (nib_part_is(part, "WordPiece")) {
        if (nib_json_get(part, "prefix") && !nib_chars_are(nib_part_text(part, "prefix"), NIB_CONTINUATION))
            return nib_fail(err, NIB_UNSUPPORTED, "the decoder \"WordPiece\" needs the prefix " NIB_CONTINUATION);
        tokenizer->decoding.word_pieces = tokenizer->decoding.strip_space = true;
        tokenizer->decoding.tidies = nib_part_flag(part, "cleanup", true);
        return NIB_OK;
    }
    int64_t start = 0, stop = 0;
    nib_json_integer(nib_json_get(part, "start"), &start);
    nib_json_integer(nib_json_get(part, "stop"), &stop);
    bool restores_spaces = nib_part_is(part, "Replace") && nib_chars_are(nib_part_text(part, "content"), " ") &&
                           nib_chars_are(nib_part_text(nib_json_get(part, "pattern"), "String"), NIB_METASPACE);
    if (nib_part_is(part, "Strip") && nib_chars_are(nib_part_text(part, "content"), " ") && start == 1 && stop == 0)
        tokenizer->decoding.strip_space = true;
    else if (nib_part_is(part, "Metaspace"))
        tokenizer->decoding.strip_space = !nib_chars_are(prepend_scheme(part), "never");
    else if (!restores_spaces && !nib_part_is(part, "ByteLevel") && !nib_part_is(part, "ByteFallback") &&
             !nib_part_is(part, "Fuse"))
        return nib_refuse_part("decoder", nib_part_text(part, "type"), err);
    return NIB_OK;
}

nib_status nib_read_json_steps(nib_tokenizer *tokenizer, const nib_json *root, nib_error *err) {
    NIB_TRY(nib_read_parts(tokenizer, nib_json_get(root, "normalizer"), "normalizers", read_normalizer, err));
    NIB_TRY(nib_read_parts(tokenizer, nib_json_get(root, "pre_tokenizer"), "pretokenizers", read_splitter, err));
    return nib_read_parts(tokenizer, nib_json_get(root, "decoder"), "decoders", read_decoder, err);
}
