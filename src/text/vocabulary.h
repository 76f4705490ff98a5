// The tokens' spellings and properties, looked up by id or by spelling.
#ifndef NIB_TEXT_VOCABULARY_H
#define NIB_TEXT_VOCABULARY_H

#include "nibble/text.h"
#include "text/chars.h"

#define NIB_NO_TOKEN UINT32_MAX

enum { NIB_MAX_TOKENS = 1 << 22, NIB_LONGEST_SPELLING = 1 << 12 };

// SentencePiece's stand-in for a space.
#define NIB_METASPACE "\xE2\x96\x81"
enum { NIB_METASPACE_POINT = 0x2581 };

typedef enum nib_token_flags {
    NIB_TOKEN_PIECE = 1,        // cutting a word may give it
    NIB_TOKEN_ADDED = 2,        // cut out of the text before any splitting
    NIB_TOKEN_CONTROL = 4,      // only trusted text gives it, and it decodes to nothing
    NIB_TOKEN_MARKER = 8,       // not declared a control token, but looks or acts like one: no message gives it
    NIB_TOKEN_NORMALIZED = 16,  // an added token that is sought in the normalized text
    NIB_TOKEN_STRIP_LEFT = 32,  // an added token that swallows the white space before it
    NIB_TOKEN_STRIP_RIGHT = 64, // or after it
    NIB_TOKEN_BYTE = 128,       // <0xHH>, which only the byte fallback gives
    NIB_TOKEN_TOOL_TAG = 256,   // encloses a call or a result: a marker in a conversation with tools
} nib_token_flags;

typedef struct nib_token_entry {
    uint32_t offset;
    uint16_t length; // 0 for an id that is not in use
    uint16_t flags;
    float score; // where merging goes by scores
} nib_token_entry;

// Starts from zeros.
typedef struct nib_vocabulary {
    nib_token_entry *entries;
    size_t count;
    nib_char_buffer spellings;
    size_t longest;  // the bytes of the longest spelling
    uint32_t *slots; // a hash table of ids plus 1
    size_t slot_count;
} nib_vocabulary;

// Makes room for the ids below `count`, once, before any is defined.
nib_status nib_vocabulary_create(nib_vocabulary *vocabulary, uint64_t count, nib_error *err);
void nib_vocabulary_free(nib_vocabulary *vocabulary);

// `id` is below the count. Defining a token again adds flags. Of two ids with one spelling, look-ups find the later.
nib_status nib_vocabulary_define(nib_vocabulary *vocabulary, nib_token id, nib_chars spelling, unsigned flags,
                                 nib_error *err);

// NIB_NO_TOKEN if there is none.
nib_token nib_vocabulary_find(const nib_vocabulary *vocabulary, nib_chars spelling);

// These take any id.
nib_chars nib_spelling_of(const nib_vocabulary *vocabulary, nib_token id);

static inline unsigned nib_flags_of(const nib_vocabulary *vocabulary, nib_token id) {
    return id < vocabulary->count ? vocabulary->entries[id].flags : 0;
}

// Starts from zeros; free `ids`.
typedef struct nib_token_list {
    nib_token *ids;
    size_t count, capacity;
    size_t limit; // on the count, unless it is 0
} nib_token_list;

// These give NIB_CONTEXT_FULL if the list would pass its limit.
nib_status nib_token_list_check_room(const nib_token_list *list, size_t more, nib_error *err);
nib_status nib_token_list_add(nib_token_list *list, nib_token id, nib_error *err);
nib_status nib_token_list_add_all(nib_token_list *list, const nib_token_list *more, nib_error *err);

// Byte-level vocabularies spell each byte as a printable character. nib_byte_of_point gives -1 for any other.
uint32_t nib_point_of_byte(uint8_t byte);
int nib_byte_of_point(uint32_t point);

#endif
