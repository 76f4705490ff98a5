// Grammars in llama.cpp's notation, GBNF.
#ifndef NIB_TEXT_GRAMMAR_GBNF_H
#define NIB_TEXT_GRAMMAR_GBNF_H

#include "text/grammar/grammar.h"

// Gives the rule named root. `source` is valid UTF-8.
nib_place nib_gbnf_rule(nib_compiler *c, nib_chars source);

#endif
