// The table is a size in 4 bytes, a trie of that size, and the replacements, each of which ends in NUL. The trie is a
// double array in the format of darts-clone. A child's place is its parent's base XOR its byte. A key that ends at a
// node has a child for byte 0, which holds the offset of its replacement.
#include "text/charsmap.h"

#include "base/alloc.h"
#include "base/error.h"
#include "text/unicode.h"

enum { UNIT_BYTES = 4, HAS_LEAF = 1 << 8, HAS_WIDE_OFFSET = 1 << 9, OFFSET_SHIFT = 10, WIDE_OFFSET_SHIFT = 8 };
#define IS_LEAF 0x80000000U

// `tokenizers` looks up a cluster as a whole only if it is this short.
enum { LONGEST_WHOLE_CLUSTER = 5 };

struct nib_charsmap {
    nib_chars replacements;
    bool keeps[0x80]; // the ASCII characters that stay as they are
    size_t unit_count;
    uint32_t units[];
};

static uint32_t little_endian(const char *bytes) {
    const uint8_t *b = (const uint8_t *)bytes;
    return b[0] | (uint32_t)b[1] << 8 | (uint32_t)b[2] << 16 | (uint32_t)b[3] << 24;
}

static uint32_t offset_of(uint32_t unit) {
    return unit >> OFFSET_SHIFT << (unit & HAS_WIDE_OFFSET ? WIDE_OFFSET_SHIFT : 0);
}

// The replacement of the shortest key with which `text` starts, or NULL. What points outside the table is no key.
static const char *look_up(const nib_charsmap *map, nib_chars text) {
    uint32_t at = offset_of(map->units[0]);
    for (size_t i = 0; i < text.length && text.bytes[i]; i++) {
        uint8_t byte = (uint8_t)text.bytes[i];
        at ^= byte;
        if (at >= map->unit_count || (map->units[at] & (IS_LEAF | 0xFF)) != byte)
            return NULL;
        uint32_t unit = map->units[at];
        at ^= offset_of(unit);
        if (!(unit & HAS_LEAF))
            continue;
        size_t offset = at < map->unit_count ? map->units[at] & ~IS_LEAF : SIZE_MAX;
        bool is_sound = offset < map->replacements.length && ((uint8_t)map->replacements.bytes[offset] & 0xC0) != 0x80;
        return is_sound ? map->replacements.bytes + offset : NULL;
    }
    return NULL;
}

nib_status nib_charsmap_create(nib_chars table, nib_charsmap **map, nib_error *err) {
    *map = NULL;
    size_t trie_size = table.length < UNIT_BYTES ? 0 : little_endian(table.bytes);
    if (trie_size == 0 || trie_size % UNIT_BYTES != 0 || trie_size > table.length - UNIT_BYTES)
        return nib_fail(err, NIB_BAD_FILE, "precompiled_charsmap is damaged: it has %zu bytes, and a trie of %zu",
                        table.length, trie_size);
    nib_chars replacements = nib_chars_cut(table, UNIT_BYTES + trie_size, table.length);
    NIB_TRY(nib_utf8_check(replacements, NIB_BAD_FILE, "the text in precompiled_charsmap", err));
    nib_charsmap *made = nib_alloc((uint64_t)sizeof *made + trie_size + replacements.length + 1, 1);
    if (!made)
        return nib_out_of_memory(err);
    made->unit_count = trie_size / UNIT_BYTES;
    for (size_t i = 0; i < made->unit_count; i++)
        made->units[i] = little_endian(table.bytes + UNIT_BYTES * (i + 1));
    made->replacements.bytes = memcpy(made->units + made->unit_count, replacements.bytes, replacements.length);
    made->replacements.length = replacements.length;
    for (size_t byte = 0; byte < sizeof made->keeps; byte++)
        made->keeps[byte] = byte != '\r' && !look_up(made, (nib_chars){&(char){(char)byte}, 1});
    *map = made;
    return NIB_OK;
}

static bool is_ascii_or_end(nib_chars text, size_t at) {
    return at == text.length || (uint8_t)text.bytes[at] < 0x80;
}

// Two ASCII characters are never in one cluster, unless the first is a carriage return.
static bool stays(const nib_charsmap *map, nib_chars text, size_t at) {
    uint8_t byte = (uint8_t)text.bytes[at];
    return byte < 0x80 && map->keeps[byte] && is_ascii_or_end(text, at + 1);
}

// As in `tokenizers`, and not SentencePiece, a key at the start of a short cluster replaces all of the cluster.
static bool rewrite_cluster(const nib_charsmap *map, nib_chars cluster, size_t limit, nib_char_buffer *out) {
    const char *whole = cluster.length <= LONGEST_WHOLE_CLUSTER ? look_up(map, cluster) : NULL;
    if (whole)
        return nib_append(out, nib_chars_of(whole));
    for (size_t start = 0, end = 0; start < cluster.length && out->length <= limit; start = end) {
        nib_utf8_next(cluster.bytes, &end);
        nib_chars character = nib_chars_cut(cluster, start, end);
        const char *replacement = look_up(map, character);
        if (!nib_append(out, replacement ? nib_chars_of(replacement) : character))
            return false;
    }
    return true;
}

bool nib_charsmap_apply(const nib_charsmap *map, nib_chars text, size_t limit, nib_char_buffer *out) {
    for (size_t start = 0, end; start < text.length && out->length <= limit; start = end) {
        for (end = start; end < text.length && stays(map, text, end);)
            end++;
        if (end > start) {
            if (!nib_append(out, nib_chars_cut(text, start, end)))
                return false;
            continue;
        }
        end += nib_unicode_cluster(nib_chars_cut(text, start, text.length));
        if (!rewrite_cluster(map, nib_chars_cut(text, start, end), limit, out))
            return false;
    }
    return true;
}
