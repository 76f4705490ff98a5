// Each regex is spelled as in its model's tokenizer.json, so that nib_splitter_of knows a folder's tokenizer by it.
#include "tokenizer/splitters.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define PLAIN_WORDS(digits) CONTRACTION "|" LEAD "\\p{L}+|" digits "|" SYMBOLS "[\\r\\n]*|" SPACES
#define MARKED_WORDS CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES
#define CASED_WORDS(ending, digits) \
    LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending "|" digits "|" SYMBOLS "[\\r\\n/]*|" SPACES

#define LINE_BREAK "[\r\n]"
#define FINAL_SPACES "\\s+$"
#define DEEPSEEK_ASIAN_RUN "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+"
#define DEEPSEEK_PUNCTUATION "!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002"
// Most letters that have a case. No Unicode property is exactly this set.
#define DEEPSEEK_LETTERS \
    "A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373\u0376" \
    "\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F" \
    "\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77" \
    "\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D" \
    "\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4" \
    "\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139" \
    "\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D" \
    "\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A" \
    "\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2" \
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943"

// Where two names have the same rules, nibble writes the first.
static const nib_named_splitter splitters[] = {
    {.name = "gpt-2", .regexes = {NIB_GPT2_REGEX}},
    {.name = "smollm", .regexes = {"\\p{N}", NIB_GPT2_REGEX}},
    {.name = "starcoder", .regexes = {"\\p{N}", NIB_GPT2_REGEX}},
    {.name = "refact", .regexes = {"\\p{N}", NIB_GPT2_REGEX}},
    {.name = "llama-bpe", .regexes = {PLAIN_WORDS("\\p{N}{1,3}")}, .whole_words = true, .adds_bos = true},
    {.name = "llama3", .regexes = {PLAIN_WORDS("\\p{N}{1,3}")}, .whole_words = true, .adds_bos = true},
    {.name = "llama-v3", .regexes = {PLAIN_WORDS("\\p{N}{1,3}")}, .whole_words = true, .adds_bos = true},
    {.name = "lfm2", .regexes = {PLAIN_WORDS("\\p{N}{1,3}")}, .whole_words = true, .adds_bos = true},
    {.name = "smaug-bpe", .regexes = {PLAIN_WORDS("\\p{N}{1,3}")}},
    {.name = "dbrx", .regexes = {PLAIN_WORDS("\\p{N}{1,3}")}},
    {.name = "qwen2", .regexes = {PLAIN_WORDS("\\p{N}")}, .nfc = true},
    {.name = "deepseek-r1-qwen", .regexes = {PLAIN_WORDS("\\p{N}")}, .nfc = true},
    {.name = "qwen35", .regexes = {MARKED_WORDS}, .nfc = true},
    {.name = "tekken", .regexes = {CASED_WORDS("", "\\p{N}")}, .whole_words = true, .adds_bos = true},
    {.name = "gpt-4o", .regexes = {CASED_WORDS(CONTRACTION "?", "\\p{N}{1,3}")}},
    {.name = "deepseek-coder", .regexes = {LINE_BREAK, "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_ASIAN_RUN, "\\p{N}"}},
    {.name = "deepseek-llm",
     .regexes = {LINE_BREAK, "\\s?[" DEEPSEEK_LETTERS "]+", "\\s?[" DEEPSEEK_PUNCTUATION "]+", FINAL_SPACES,
                 DEEPSEEK_ASIAN_RUN, "\\p{N}+"}},
};

const nib_named_splitter *nib_splitter_named(nib_chars name) {
    for (size_t i = 0; i < NIB_COUNT(splitters); i++)
        if (nib_chars_are(name, splitters[i].name))
            return &splitters[i];
    return NULL;
}

bool nib_splitter_matches_all(nib_chars regex) {
    for (size_t i = 0; i < NIB_COUNT(splitters); i++)
        if (!splitters[i].regexes[1] && nib_chars_are(regex, splitters[i].regexes[0]))
            return true;
    return false;
}

static bool splits_as(const nib_tokenizer *tokenizer, const nib_named_splitter *named) {
    const nib_steps *normalizer = &tokenizer->encoder.normalizer, *splitter = &tokenizer->encoder.splitter;
    if (normalizer->count != named->nfc || tokenizer->encoder.bpe.whole_words != named->whole_words)
        return false;
    if (named->nfc && (normalizer->items[0].kind != NIB_STEP_NORMALIZE || normalizer->items[0].form != NIB_NFC))
        return false;
    size_t count = 0;
    for (; count < NIB_COUNT(named->regexes) && named->regexes[count]; count++)
        if (!tokenizer->isolated[count] || strcmp(tokenizer->isolated[count], named->regexes[count]) != 0)
            return false;
    return splitter->count == count + 1 && splitter->items[count].kind == NIB_STEP_SPELL_BYTES;
}

const nib_named_splitter *nib_splitter_of(const nib_tokenizer *tokenizer) {
    for (size_t i = 0; i < NIB_COUNT(splitters); i++)
        if (splits_as(tokenizer, &splitters[i]))
            return &splitters[i];
    return NULL;
}

nib_status nib_tokenizer_use_splitter(nib_tokenizer *tokenizer, const nib_named_splitter *splitter, nib_error *err) {
    nib_encoder *encoder = &tokenizer->encoder;
    encoder->bpe.whole_words = splitter->whole_words;
    if (splitter->nfc)
        NIB_TRY(nib_steps_add(&encoder->normalizer, (nib_step){.kind = NIB_STEP_NORMALIZE, .form = NIB_NFC}, err));
    for (size_t i = 0; i < NIB_COUNT(splitter->regexes) && splitter->regexes[i]; i++)
        NIB_TRY(nib_tokenizer_isolate(tokenizer, nib_chars_of(splitter->regexes[i]), err));
    return nib_steps_add(&encoder->splitter, (nib_step){.kind = NIB_STEP_SPELL_BYTES}, err);
}

nib_status nib_tokenizer_isolate(nib_tokenizer *tokenizer, nib_chars regex, nib_error *err) {
    nib_steps *steps = &tokenizer->encoder.splitter;
    // As DeepSeek spells it, this one scans a run of spaces anew from each of them, which takes quadratic time. A match
    // can only start where the run does, so saying that changes no word.
    nib_chars compiled = nib_chars_are(regex, FINAL_SPACES) ? nib_chars_of("(?<!\\s)" FINAL_SPACES) : regex;
    NIB_TRY(nib_steps_add_split(steps, compiled, false, NIB_SPLIT_ISOLATED, false, err));
    tokenizer->isolated[steps->count - 1] = nib_copy_text(regex.bytes, regex.length);
    return tokenizer->isolated[steps->count - 1] ? NIB_OK : nib_out_of_memory(err);
}
