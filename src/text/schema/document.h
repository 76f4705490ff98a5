// A schema's document: its draft, and the parts of it that $ref can name. Nothing is ever fetched.
#ifndef NIB_TEXT_SCHEMA_DOCUMENT_H
#define NIB_TEXT_SCHEMA_DOCUMENT_H

#include "base/json.h"
#include "text/grammar/compiler.h"

typedef struct nib_document {
    const char *id_keyword;
    bool ref_stands_alone; // up to draft 7, the keywords beside a $ref mean nothing
} nib_document;

const nib_document *nib_document_open(nib_compiler *c, const nib_json *root);

// What the $ref of the schema `from` names.
const nib_json *nib_document_find(nib_compiler *c, const nib_document *document, const nib_json *from,
                                  nib_chars reference);

#endif
