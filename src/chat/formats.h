// How models write calls and reasoning. One description serves to hold a reply to its format, and to parse it.
//
// The texts are markup: see nib_markup_next. Lists of them end with NULL.
#ifndef NIB_CHAT_FORMATS_H
#define NIB_CHAT_FORMATS_H

#include "text/chars.h"
#include "text/schema/notation.h"

enum { NIB_MOST_SPELLINGS = 8, NIB_CALL_ID_LENGTH = 9 };

// A reply's calls are: a trigger, `opening`, a call, any more calls with `separator` before each, and `closing`.
typedef struct nib_call_format {
    const char *sign; // in a template that has this format
    const char *triggers[NIB_MOST_SPELLINGS];
    const char *opening, *separator, *closing; // NULL is nothing; with no separator there is one call
    const char *calls[NIB_MOST_SPELLINGS];     // %n is the name, %a the arguments, and %i an id
    const nib_notation *notation;
    bool is_bare; // its trigger is ordinary JSON, and counts only at the start of the text and with a tool's name
} nib_call_format;

typedef struct nib_reasoning_format {
    const char *sign;
    const char *open, *close;
    const char *gap;                          // between `close` and an exact answer, or NULL
    const char *headings[NIB_MOST_SPELLINGS]; // that are no part of the text. The first comes before an answer
} nib_reasoning_format;

// Hermes' format, unless the template shows another.
const nib_call_format *nib_call_format_of(nib_chars template);

// NULL if the template shows none.
const nib_reasoning_format *nib_reasoning_format_of(nib_chars template);

// Whether a template uses the variable `tools`. If not, nib_tool_adapter goes before it: Jinja that writes tools, calls
// and results into the messages' texts, in Hermes' format.
bool nib_template_takes_tools(nib_chars template);
extern const char nib_tool_adapter[];

#endif
