#include "text/prefix_tree.h"

#include <inttypes.h>

#include "base/error.h"

// A search may walk as far as the longest spelling from every byte of a text.
enum { LONGEST_SPELLING = 512, MOST_NODES = 1 << 21 };

nib_status nib_prefix_tree_insert(nib_prefix_tree *tree, nib_chars spelling, nib_token id, const char *kind,
                                  nib_error *err) {
    if (spelling.length > LONGEST_SPELLING)
        return nib_fail(err, NIB_UNSUPPORTED, "%s %" PRIu32 " has %zu bytes, and the limit is %d", kind, id,
                        spelling.length, LONGEST_SPELLING);
    if (tree->edges.count > MOST_NODES)
        return nib_fail(err, NIB_UNSUPPORTED, "the %ss have more than %d bytes in all", kind, MOST_NODES);
    uint32_t node = 0;
    for (size_t i = 0; i < spelling.length; i++) {
        nib_pair key = {node, (uint8_t)spelling.bytes[i]};
        const nib_pair *known = nib_pair_map_get(&tree->edges, key);
        nib_pair edge = known ? *known : (nib_pair){(uint32_t)tree->edges.count + 1, NIB_NO_TOKEN};
        bool is_last = i + 1 == spelling.length;
        if (is_last)
            edge.second = id;
        if ((is_last || !known) && !nib_pair_map_put(&tree->edges, key, edge))
            return nib_out_of_memory(err);
        node = edge.first;
    }
    return NIB_OK;
}
