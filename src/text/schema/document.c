#include "text/schema/document.h"

#include "base/arith.h"
#include "text/grammar/scanner.h"

static size_t index_of(nib_chars text, size_t from, const char *bytes) {
    while (from < text.length && (!text.bytes[from] || !strchr(bytes, text.bytes[from])))
        from++;
    return from;
}

static nib_interned *join(nib_compiler *c, nib_chars a, nib_chars b) {
    char *bytes = NIB_MAKE(c, char, a.length + b.length);
    memcpy(bytes, a.bytes, a.length);
    memcpy(bytes + a.length, b.bytes, b.length);
    return nib_intern_text(c, (nib_chars){bytes, a.length + b.length});
}

// RFC 3986's merge, without "..". Neither has a fragment.
static nib_interned *resolve(nib_compiler *c, nib_chars base, nib_chars path) {
    size_t kept = base.length, first_mark = index_of(path, 0, ":/");
    if (first_mark < path.length && path.bytes[first_mark] == ':')
        kept = 0;
    else if (path.length && first_mark == 0)
        kept = index_of(base, NIB_MIN(index_of(base, 0, "/") + 2, base.length), "/");
    else
        while (path.length && kept && base.bytes[kept - 1] != '/')
            kept--;
    size_t start = nib_chars_at(path, 0, nib_chars_of("./")) ? 2 : 0;
    return join(c, nib_chars_cut(base, 0, kept), nib_chars_cut(path, start, path.length));
}

static nib_interned *named(nib_compiler *c, const nib_document *document, nib_interned *address, nib_chars anchor) {
    return NIB_INTERN(c, NIB_TAG_REFERENCE, nib_word_of(document), nib_word_of(address),
                      nib_word_of(nib_intern_text(c, anchor)));
}

static void give_name(nib_interned *name, const nib_json *schema) {
    if (!name->note)
        name->note = (void *)schema;
}

static bool is_among(const char *key, const char *const *keys) {
    while (*keys && strcmp(key, *keys) != 0)
        keys++;
    return *keys != NULL;
}

static void index_schema(nib_compiler *c, const nib_document *document, const nib_json *schema, nib_interned *base) {
    static const char *const maps[] = {"properties",   "patternProperties", "$defs", "definitions",
                                       "dependencies", "dependentSchemas",  NULL};
    static const char *const values[] = {"const", "enum", "default", "examples", NULL};
    for (size_t i = 0; nib_json_kind_of(schema) == NIB_JSON_ARRAY && i < nib_json_count(schema); i++)
        index_schema(c, document, nib_json_at(schema, i), base);
    bool refers = nib_json_get(schema, "$ref") != NULL;
    nib_chars id =
        nib_json_chars(refers && document->ref_stands_alone ? NULL : nib_json_get(schema, document->id_keyword));
    if (id.length) {
        size_t hash = index_of(id, 0, "#");
        base = resolve(c, nib_interned_text(base), nib_chars_cut(id, 0, hash));
        give_name(named(c, document, base, nib_chars_cut(id, NIB_MIN(hash + 1, id.length), id.length)), schema);
    }
    if (refers)
        NIB_INTERN(c, NIB_TAG_REFERENCE, nib_word_of(schema))->note = base;
    for (nib_json_member m = {0}; nib_json_next(schema, &m);) {
        if (strcmp(m.key, "$anchor") == 0 || strcmp(m.key, "$dynamicAnchor") == 0)
            give_name(named(c, document, base, nib_json_chars(m.value)), schema);
        else if (is_among(m.key, maps))
            for (nib_json_member inner = {0}; nib_json_next(m.value, &inner);)
                index_schema(c, document, inner.value, base);
        else if (!is_among(m.key, values))
            index_schema(c, document, m.value, base);
    }
}

const nib_document *nib_document_open(nib_compiler *c, const nib_json *root) {
    const char *dialect = nib_json_chars(nib_json_get(root, "$schema")).bytes;
    nib_document *document = NIB_MAKE(c, nib_document, 1);
    document->id_keyword = strstr(dialect, "draft-04") || strstr(dialect, "draft-03") ? "id" : "$id";
    document->ref_stands_alone = strstr(dialect, "draft-0") != NULL;
    nib_interned *nowhere = nib_intern_text(c, nib_chars_of(""));
    give_name(named(c, document, nowhere, nib_chars_of("")), root);
    index_schema(c, document, root, nowhere);
    return document;
}

static nib_chars without_percents(nib_compiler *c, nib_chars fragment) {
    char *bytes = NIB_MAKE(c, char, fragment.length);
    size_t length = 0;
    for (nib_scanner s = {.text = fragment}; s.at < fragment.length;) {
        uint32_t byte = (uint8_t)fragment.bytes[s.at++];
        if (byte == '%')
            nib_scan_hex(&s, 2, &byte);
        bytes[length++] = (char)byte;
    }
    return (nib_chars){bytes, length};
}

// RFC 6901.
static const nib_json *follow_pointer(nib_compiler *c, const nib_json *value, nib_chars pointer) {
    char *key = NIB_MAKE(c, char, pointer.length + 1);
    for (nib_scanner s = {.text = pointer}; value && nib_scan_word(&s, "/");) {
        size_t length = 0;
        while (s.at < pointer.length && pointer.bytes[s.at] != '/')
            key[length++] = (char)(nib_scan_word(&s, "~0")   ? '~'
                                   : nib_scan_word(&s, "~1") ? '/'
                                                             : pointer.bytes[s.at++]);
        key[length] = '\0';
        nib_scanner digits = {.text = {key, length}};
        uint32_t index;
        bool is_index = nib_json_kind_of(value) == NIB_JSON_ARRAY && nib_scan_decimal(&digits, &index);
        value = is_index && digits.at == length ? nib_json_at(value, index) : nib_json_get(value, key);
    }
    return value;
}

const nib_json *nib_document_find(nib_compiler *c, const nib_document *document, const nib_json *from,
                                  nib_chars reference) {
    const nib_interned *base = NIB_INTERN(c, NIB_TAG_REFERENCE, nib_word_of(from))->note;
    size_t hash = index_of(reference, 0, "#");
    nib_interned *address =
        resolve(c, base ? nib_interned_text(base) : nib_chars_of(""), nib_chars_cut(reference, 0, hash));
    nib_chars fragment =
        without_percents(c, nib_chars_cut(reference, NIB_MIN(hash + 1, reference.length), reference.length));
    const nib_json *resource = named(c, document, address, nib_chars_of(""))->note;
    if (!resource)
        nib_compiler_fail(c, NIB_UNSUPPORTED, "has a $ref to another document, %.*s", NIB_QUOTED(reference));
    const nib_json *found = nib_chars_at(fragment, 0, nib_chars_of("/")) ? follow_pointer(c, resource, fragment)
                                                                         : named(c, document, address, fragment)->note;
    if (!found)
        nib_compiler_fail(c, NIB_BAD_ARGUMENT, "has a $ref to nothing, %.*s", NIB_QUOTED(reference));
    return found;
}
