#include "tokenizer/named_steps.h"

#include "base/error.h"

static nib_status add_rules(nib_steps *steps, unsigned rules, nib_error *err) {
    return rules ? nib_steps_add(steps, (nib_step){.kind = NIB_STEP_CHAR_RULES, .rules = rules}, err) : NIB_OK;
}

nib_status nib_steps_add_bert_normalizer(nib_steps *steps, nib_bert_normalizer bert, nib_error *err) {
    unsigned cleaning = (bert.cleans ? NIB_CLEAN_AS_BERT : 0U) | (bert.spaces_chinese ? NIB_SPACE_AROUND_CHINESE : 0U);
    unsigned lowering = bert.lowercases ? NIB_LOWERCASE : 0U;
    if (!bert.strips_accents)
        return add_rules(steps, cleaning | lowering, err);
    NIB_TRY(add_rules(steps, cleaning, err));
    NIB_TRY(nib_steps_add(steps, (nib_step){.kind = NIB_STEP_NORMALIZE, .form = NIB_NFD}, err));
    return add_rules(steps, NIB_DROP_NONSPACING_MARKS | lowering, err);
}

nib_status nib_steps_add_charsmap(nib_steps *steps, nib_chars table, nib_error *err) {
    if (table.length == 0)
        return NIB_OK;
    nib_step step = {.kind = NIB_STEP_CHARSMAP};
    NIB_TRY(nib_charsmap_create(table, &step.charsmap, err));
    return nib_steps_add(steps, step, err);
}

nib_status nib_steps_add_space_splitter(nib_steps *steps, nib_error *err) {
    return nib_steps_add(
        steps, (nib_step){.kind = NIB_STEP_SPLIT, .is_separator = nib_is_space, .mode = NIB_SPLIT_REMOVED}, err);
}

nib_status nib_steps_add_bert_splitter(nib_steps *steps, nib_error *err) {
    NIB_TRY(nib_steps_add_space_splitter(steps, err));
    return nib_steps_add(
        steps, (nib_step){.kind = NIB_STEP_SPLIT, .is_separator = nib_is_punctuation, .mode = NIB_SPLIT_ISOLATED}, err);
}

static bool is_metaspace(uint32_t point) {
    return point == NIB_METASPACE_POINT;
}

nib_status nib_steps_add_metaspace(nib_steps *steps, nib_metaspace metaspace, nib_error *err) {
    NIB_TRY(nib_steps_add(steps, (nib_step){.kind = NIB_STEP_REPLACE, .from = " ", .to = NIB_METASPACE}, err));
    nib_step prefix = {.kind = NIB_STEP_ENSURE_PREFIX, .to = NIB_METASPACE, .only_at_start = metaspace.only_at_start};
    if (metaspace.adds_prefix)
        NIB_TRY(nib_steps_add(steps, prefix, err));
    nib_step split = {.kind = NIB_STEP_SPLIT, .is_separator = is_metaspace, .mode = NIB_SPLIT_WITH_NEXT};
    return metaspace.splits ? nib_steps_add(steps, split, err) : NIB_OK;
}
