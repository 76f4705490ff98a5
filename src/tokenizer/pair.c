#include "tokenizer/pair.h"

#include "base/error.h"

nib_status nib_pair_template_make(nib_pair_template *pair, const nib_token_list *prefix, const nib_token_list *suffix,
                                  nib_pair_style style, nib_error *err) {
    nib_token_list *items = &pair->items;
    items->count = 0;
    NIB_TRY(nib_token_list_add_all(items, prefix, err));
    NIB_TRY(nib_token_list_add(items, NIB_FIRST_TEXT, err));
    NIB_TRY(nib_token_list_add_all(items, suffix, err));
    size_t first_count = items->count;
    if (style.separator != NIB_NO_TOKEN)
        NIB_TRY(nib_token_list_add(items, style.separator, err));
    else if (style.repeats_prefix)
        NIB_TRY(nib_token_list_add_all(items, prefix, err));
    NIB_TRY(nib_token_list_add(items, NIB_SECOND_TEXT, err));
    NIB_TRY(nib_token_list_add_all(items, suffix, err));
    pair->first_count = style.has_types ? first_count : items->count;
    return NIB_OK;
}
