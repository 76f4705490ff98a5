// The normalizers and splitters that both tokenizer.json and GGUF can ask for, as lists of steps.
#ifndef NIB_TOKENIZER_NAMED_STEPS_H
#define NIB_TOKENIZER_NAMED_STEPS_H

#include "text/steps.h"

typedef struct nib_bert_normalizer {
    bool cleans, spaces_chinese, strips_accents, lowercases;
} nib_bert_normalizer;

nib_status nib_steps_add_bert_normalizer(nib_steps *steps, nib_bert_normalizer bert, nib_error *err);
nib_status nib_steps_add_charsmap(nib_steps *steps, nib_chars table, nib_error *err); // an empty one changes nothing

// Words lie between white space. To BERT, each punctuation mark is a word too.
nib_status nib_steps_add_space_splitter(nib_steps *steps, nib_error *err);
nib_status nib_steps_add_bert_splitter(nib_steps *steps, nib_error *err);

typedef struct nib_metaspace {
    bool adds_prefix, only_at_start, splits;
} nib_metaspace;

nib_status nib_steps_add_metaspace(nib_steps *steps, nib_metaspace metaspace, nib_error *err);

#endif
