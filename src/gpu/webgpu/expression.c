#include "gpu/webgpu/expression.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

typedef struct parser {
    const nib_wgsl_scope *scope;
    const char *at;
    bool failed;
} parser;

// Longer spellings come before their prefixes.
static const struct {
    char spelling[3], code;
    int rank;
} operators[] = {{"||", 'o', 1}, {"&&", 'a', 2}, {"==", '=', 6}, {"!=", '!', 6}, {"<=", 'l', 7}, {">=", 'g', 7},
                 {"<<", 'L', 8}, {">>", 'R', 8}, {"|", '|', 3},  {"^", '^', 4},  {"&", '&', 5},  {"<", '<', 7},
                 {">", '>', 7},  {"+", '+', 9},  {"-", '-', 9},  {"*", '*', 10}, {"/", '/', 10}, {"%", '%', 10}};

size_t nib_wgsl_word_length(const char *text) {
    size_t length = 0;
    for (char c; (c = text[length]) == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');)
        length++;
    return length;
}

const nib_wgsl_constant *nib_wgsl_find(const nib_wgsl_scope *scope, const char *name, size_t length) {
    for (size_t i = scope->count; i--;)
        if (scope->constants[i].length == length && memcmp(scope->constants[i].name, name, length) == 0)
            return &scope->constants[i];
    return NULL;
}

static bool take(parser *p, const char *spelling) {
    p->at += strspn(p->at, " ");
    size_t length = strlen(spelling);
    bool found = strncmp(p->at, spelling, length) == 0;
    p->at += found ? length : 0;
    return found;
}

// Both arms of a choice are worked out, so nothing may trap.
static uint32_t apply(char code, uint32_t a, uint32_t b) {
    // clang-format off
    switch (code) {
    case 'o': return a || b;
    case 'a': return a && b;
    case '=': return a == b;
    case '!': return a != b;
    case 'l': return a <= b;
    case 'g': return a >= b;
    case '<': return a < b;
    case '>': return a > b;
    case 'L': return b < 32 ? a << b : 0;
    case 'R': return b < 32 ? a >> b : 0;
    case '|': return a | b;
    case '^': return a ^ b;
    case '&': return a & b;
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return b ? a / b : 0;
    default: return b ? a % b : 0;
    }
    // clang-format on
}

static uint32_t choice(parser *p);

static uint32_t followed_by(parser *p, const char *spelling) {
    uint32_t value = choice(p);
    p->failed |= !take(p, spelling);
    return value;
}

static uint32_t operand(parser *p) {
    if (take(p, "!"))
        return !operand(p);
    if (take(p, "("))
        return followed_by(p, ")");
    bool is_min = take(p, "min(");
    if (is_min || take(p, "max(")) {
        uint32_t a = followed_by(p, ","), b = followed_by(p, ")");
        return is_min ? NIB_MIN(a, b) : NIB_MAX(a, b);
    }
    const char *word = p->at;
    p->at += nib_wgsl_word_length(word);
    if (*word >= '0' && *word <= '9')
        return (uint32_t)strtoul(word, NULL, 0);
    const nib_wgsl_constant *constant = nib_wgsl_find(p->scope, word, (size_t)(p->at - word));
    p->failed |= !constant;
    return constant ? constant->value : 0;
}

static uint32_t binary(parser *p, int least_rank) {
    for (uint32_t value = operand(p);;) {
        const char *before = p->at;
        size_t i = 0;
        while (i < NIB_COUNT(operators) && !take(p, operators[i].spelling))
            i++;
        if (i == NIB_COUNT(operators) || operators[i].rank < least_rank) {
            p->at = before;
            return value;
        }
        value = apply(operators[i].code, value, binary(p, operators[i].rank + 1));
    }
}

static uint32_t choice(parser *p) {
    uint32_t condition = binary(p, 1);
    if (!take(p, "?"))
        return condition;
    uint32_t yes = followed_by(p, ":"), no = choice(p);
    return condition ? yes : no;
}

bool nib_wgsl_evaluate(const nib_wgsl_scope *scope, const char **text, uint32_t *value) {
    parser p = {scope, *text};
    *value = choice(&p);
    *text = p.at;
    return !p.failed;
}
