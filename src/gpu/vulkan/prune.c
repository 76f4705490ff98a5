// One pass in the module's order finds the constants' values and the blocks that can run. A second drops the others.
// Selections keep their headers and merge blocks, so the control flow stays structured.
#include "gpu/vulkan/prune.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

// From the SPIR-V specification.
enum { BOUND_AT = 3, HEADER_WORDS = 5, LENGTH_SHIFT = 16, DECORATION_SPEC_ID = 1 };
enum {
    OP_TYPE_VOID = 19,
    OP_TYPE_FUNCTION = 33,
    OP_CONSTANT_TRUE = 41,
    OP_CONSTANT_FALSE = 42,
    OP_CONSTANT = 43,
    OP_SPEC_CONSTANT_TRUE = 48,
    OP_SPEC_CONSTANT_FALSE = 49,
    OP_SPEC_CONSTANT_OP = 52,
    OP_FUNCTION_END = 56,
    OP_DECORATE = 71,
    OP_I_ADD = 128,
    OP_I_SUB = 130,
    OP_I_MUL = 132,
    OP_U_DIV = 134,
    OP_U_MOD = 137,
    OP_LOGICAL_OR = 166,
    OP_LOGICAL_AND = 167,
    OP_LOGICAL_NOT = 168,
    OP_SELECT = 169,
    OP_I_EQUAL = 170,
    OP_I_NOT_EQUAL = 171,
    OP_U_GREATER_THAN = 172,
    OP_U_GREATER_THAN_EQUAL = 174,
    OP_U_LESS_THAN = 176,
    OP_U_LESS_THAN_EQUAL = 178,
    OP_BITWISE_AND = 199,
    OP_PHI = 245,
    OP_LOOP_MERGE = 246,
    OP_SELECTION_MERGE = 247,
    OP_LABEL = 248,
    OP_BRANCH = 249,
    OP_BRANCH_CONDITIONAL = 250,
    OP_SWITCH = 251,
    OP_UNREACHABLE = 255,
    OP_TYPE_COOPERATIVE_MATRIX = 4456,
};

typedef struct scalar {
    bool is_known;
    uint32_t value;
} scalar;

// What is known of an id. The last five are for the label of a block.
typedef struct facts {
    scalar constant;
    bool is_type, is_dropped;
    bool is_passed, can_run, is_merge, is_continue_target;
    uint32_t only_successor; // 0 unless a constant decides its branch
} facts;

static uint32_t opcode_of(const uint32_t *instruction) {
    return (uint16_t)*instruction;
}

static uint32_t length_of(const uint32_t *instruction) {
    return *instruction >> LENGTH_SHIFT;
}

static scalar known(uint32_t value) {
    return (scalar){true, value};
}

static scalar fold_integers(uint32_t opcode, uint32_t a, uint32_t b) {
    switch (opcode) {
    case OP_I_ADD:
        return known(a + b);
    case OP_I_SUB:
        return known(a - b);
    case OP_I_MUL:
        return known(a * b);
    case OP_U_DIV:
        return b ? known(a / b) : (scalar){0};
    case OP_U_MOD:
        return b ? known(a % b) : (scalar){0};
    case OP_BITWISE_AND:
        return known(a & b);
    case OP_I_EQUAL:
        return known(a == b);
    case OP_I_NOT_EQUAL:
        return known(a != b);
    case OP_U_GREATER_THAN:
        return known(a > b);
    case OP_U_GREATER_THAN_EQUAL:
        return known(a >= b);
    case OP_U_LESS_THAN:
        return known(a < b);
    case OP_U_LESS_THAN_EQUAL:
        return known(a <= b);
    default:
        return (scalar){0};
    }
}

// One operand can decide a logical operation.
static scalar fold(const facts *ids, uint32_t opcode, const uint32_t *operands) {
    scalar a = ids[operands[0]].constant;
    if (opcode == OP_LOGICAL_NOT)
        return (scalar){a.is_known, !a.value};
    if (opcode == OP_SELECT)
        return a.is_known ? ids[operands[a.value ? 1 : 2]].constant : a;
    if (opcode == OP_LOGICAL_AND || opcode == OP_LOGICAL_OR) {
        scalar b = ids[operands[1]].constant;
        bool deciding = opcode == OP_LOGICAL_OR;
        if (a.is_known)
            return a.value == deciding ? a : b;
        return b.is_known && b.value == deciding ? b : a;
    }
    // The operations that this does not know include those with one operand, and with literals.
    if (!a.is_known || !fold_integers(opcode, 1, 1).is_known || !ids[operands[1]].constant.is_known)
        return (scalar){0};
    return fold_integers(opcode, a.value, ids[operands[1]].constant.value);
}

static bool is_taken(const facts *ids, uint32_t from, uint32_t to) {
    return ids[from].can_run && (!ids[from].only_successor || ids[from].only_successor == to);
}

// This is what `CONSTANT && variable` becomes.
static scalar fold_phi(const facts *ids, const uint32_t *phi, uint32_t block) {
    scalar result = {0};
    for (const uint32_t *pair = phi + 3; pair < phi + length_of(phi); pair += 2) {
        scalar incoming = ids[pair[0]].constant;
        if (!ids[pair[1]].is_passed || pair[1] == block)
            return (scalar){0};
        if (!is_taken(ids, pair[1], block))
            continue;
        if (!incoming.is_known || (result.is_known && result.value != incoming.value))
            return (scalar){0};
        result = incoming;
    }
    return result;
}

static void read_declaration(facts *ids, const uint32_t *at, const uint32_t *constants) {
    uint32_t opcode = opcode_of(at);
    if ((opcode >= OP_TYPE_VOID && opcode <= OP_TYPE_FUNCTION) || opcode == OP_TYPE_COOPERATIVE_MATRIX)
        ids[at[1]].is_type = true;
    else if (opcode == OP_DECORATE && at[2] == DECORATION_SPEC_ID)
        ids[at[1]].constant = known(constants[at[3]]);
    else if (opcode == OP_SPEC_CONSTANT_TRUE || opcode == OP_SPEC_CONSTANT_FALSE)
        ids[at[2]].constant.value = ids[at[2]].constant.value != 0;
    else if (opcode == OP_CONSTANT_TRUE || opcode == OP_CONSTANT_FALSE)
        ids[at[2]].constant = known(opcode == OP_CONSTANT_TRUE);
    else if (opcode == OP_CONSTANT && length_of(at) == 4)
        ids[at[2]].constant = known(at[3]);
    else if (opcode == OP_SPEC_CONSTANT_OP)
        ids[at[2]].constant = fold(ids, at[3], at + 4);
}

// Fails for a block that has already been taken for dead.
static bool reach(facts *ids, uint32_t label) {
    bool is_too_late = ids[label].is_passed && !ids[label].can_run;
    ids[label].can_run = true;
    return !is_too_late;
}

static bool follow(facts *ids, const uint32_t *at, uint32_t block, bool is_selection) {
    switch (opcode_of(at)) {
    case OP_PHI:
        ids[at[2]].constant = fold_phi(ids, at, block);
        return true;
    case OP_LOGICAL_OR:
    case OP_LOGICAL_AND:
    case OP_LOGICAL_NOT:
        ids[at[2]].constant = fold(ids, opcode_of(at), at + 3);
        return true;
    case OP_LOOP_MERGE:
        ids[at[1]].is_merge = ids[at[2]].is_continue_target = true;
        return true;
    case OP_SELECTION_MERGE:
        ids[at[1]].is_merge = true;
        return true;
    case OP_BRANCH:
        return reach(ids, at[1]);
    case OP_BRANCH_CONDITIONAL:
        if (!is_selection || !ids[at[1]].constant.is_known)
            return reach(ids, at[2]) && reach(ids, at[3]);
        ids[block].only_successor = at[ids[at[1]].constant.value ? 2 : 3];
        return reach(ids, ids[block].only_successor);
    case OP_SWITCH:
        for (uint32_t i = 2; i < length_of(at); i += 2)
            if (!reach(ids, at[i]))
                return false;
        return true;
    default:
        return true;
    }
}

// The module has one function, since the build inlines all others.
static bool find_facts(facts *ids, const uint32_t *at, const uint32_t *end, const uint32_t *constants) {
    uint32_t block = 0;
    for (uint32_t previous = 0; at < end && opcode_of(at) != OP_FUNCTION_END; at += length_of(at)) {
        if (opcode_of(at) == OP_LABEL) {
            ids[at[1]].can_run |= block == 0;
            block = at[1];
            ids[block].is_passed = true;
            if (ids[block].is_continue_target && !ids[block].can_run)
                return false;
        } else if (!block) {
            read_declaration(ids, at, constants);
        } else if (ids[block].can_run) {
            if (!follow(ids, at, block, previous == OP_SELECTION_MERGE))
                return false;
        } else if (length_of(at) > 2 && ids[at[1]].is_type) {
            ids[at[2]].is_dropped = true;
        }
        previous = opcode_of(at);
    }
    return at + 1 == end;
}

// Leaves out the edges that are never taken.
static uint32_t *write_phi(const facts *ids, uint32_t *out, uint32_t block) {
    uint32_t length = 3;
    for (uint32_t i = length; i < length_of(out); i += 2) {
        if (is_taken(ids, out[i + 1], block)) {
            out[length++] = out[i];
            out[length++] = out[i + 1];
        }
    }
    *out = length << LENGTH_SHIFT | OP_PHI;
    return out + length;
}

static uint32_t *write_live_code(const facts *ids, uint32_t *out, const uint32_t *end) {
    uint32_t block = 0, length;
    for (const uint32_t *at = out; at < end; at += length) {
        uint32_t opcode = opcode_of(at);
        length = length_of(at);
        block = opcode == OP_LABEL ? at[1] : opcode == OP_FUNCTION_END ? 0 : block;
        if (block && !ids[block].can_run) {
            // It takes the place of the block's last instruction, which by then has been read.
            bool is_last = opcode_of(at + length) == OP_LABEL || opcode_of(at + length) == OP_FUNCTION_END;
            if (is_last && ids[block].is_merge) {
                *out++ = 2 << LENGTH_SHIFT | OP_LABEL;
                *out++ = block;
                *out++ = 1 << LENGTH_SHIFT | OP_UNREACHABLE;
            }
        } else if (opcode != OP_DECORATE || !ids[at[1]].is_dropped) {
            memmove(out, at, length * sizeof *at);
            if (opcode == OP_BRANCH_CONDITIONAL && ids[block].only_successor)
                out[2] = out[3] = ids[block].only_successor;
            out = opcode == OP_PHI ? write_phi(ids, out, block) : out + length;
        }
    }
    return out;
}

size_t nib_prune_spirv(uint32_t *words, size_t count, const uint32_t *constants) {
    facts *ids = NIB_NEW(facts, words[BOUND_AT]);
    if (ids && find_facts(ids, words + HEADER_WORDS, words + count, constants))
        count = (size_t)(write_live_code(ids, words + HEADER_WORDS, words + count) - words);
    free(ids);
    return count;
}
