#include "chat/calls.h"

#include "base/arith.h"

static bool take_id(nib_transcript_reader *r, nib_chars *id) {
    size_t start = r->at;
    for (int next;
         ((next = nib_ascii_lower((char)nib_peek_byte(r))) >= 'a' && next <= 'z') || (next >= '0' && next <= '9');)
        r->at++;
    *id = nib_chars_cut(r->text, start, r->at);
    return id->length == NIB_CALL_ID_LENGTH;
}

static bool take_field(nib_transcript_reader *r, char field, const nib_notation *notation, nib_parsed_call *call) {
    nib_skip_space(r);
    if (field == 'n')
        return nib_take_markup(r, call->tool->name);
    return field == 'i' ? take_id(r, &call->id) : nib_take_arguments(r, notation, call->tool, &call->arguments);
}

static bool take_spelling(nib_transcript_reader *r, const char *spelling, const nib_notation *notation,
                          nib_parsed_call *call) {
    call->id.length = call->arguments.text.length = 0;
    for (const char *field; (field = strchr(spelling, '%')); spelling = field + 2)
        if (!nib_take_loosely(r, (nib_chars){spelling, (size_t)(field - spelling)}) ||
            !take_field(r, field[1], notation, call))
            return false;
    return nib_take_loosely(r, nib_chars_of(spelling));
}

bool nib_take_call(nib_transcript_reader *r, const nib_prompt *prompt, nib_parsed_call *call) {
    size_t start = r->at;
    for (call->tool = prompt->tools; call->tool < prompt->tools + prompt->tool_count; call->tool++)
        for (const char *const *spelling = prompt->calls->calls; *spelling; spelling++, r->at = start)
            if (take_spelling(r, *spelling, prompt->calls->notation, call))
                return true;
    return false;
}
