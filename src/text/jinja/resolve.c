// What Jinja decides about variables before it runs a template.
//
// A loop has the variable `loop`, and a macro takes `caller`, `varargs` or `kwargs`, only if its body reads that name.
//
// And if a block's first mention of a name is to set it, outside any `if`, and no block around it mentions the name,
// then the name is undefined from the block's start. So a loop that comes before `set tools = []` does not see the
// `tools` that the template was given. Only the names that a template is given need following, since any other is
// undefined anyway.
#include "base/arith.h"
#include "text/jinja/builtin.h"
#include "text/jinja/syntax.h"

// The first node with this name in a list or below it, or NULL.
static const nib_node *first_mention(nib_jinja *j, const nib_node *list, const char *name) {
    const nib_node *found = NULL;
    nib_jinja_enter(j);
    for (const nib_node *node = list; node && !found; node = node->next) {
        const nib_node *parts[] = {node->a, node->b, node->list, node->body, node->otherwise, node->condition};
        if (node->kind == NIB_NODE_NAME && nib_chars_are(node->text, name))
            found = node;
        nib_jinja_spend(j, 1);
        for (size_t i = 0; i < NIB_COUNT(parts) && !found; i++)
            found = parts[i] ? first_mention(j, parts[i], name) : NULL;
    }
    nib_jinja_exit(j);
    return found;
}

static bool body_reads(nib_jinja *j, const nib_node *statement, const char *name) {
    for (const nib_node *parameter = statement->a; parameter; parameter = parameter->next)
        if (parameter->kind == NIB_NODE_NAME && nib_chars_are(parameter->text, name))
            return false;
    const nib_node *mention = first_mention(j, statement->body, name);
    return mention && !mention->is_target;
}

// A block that is being gone through.
typedef struct survey {
    nib_jinja *j;
    const nib_scope *given;
    nib_node *block;
    nib_scope mentioned;
} survey;

static void note_name(survey *s, nib_chars name, bool always_sets) {
    if (!nib_scope_find(s->j, s->given, name) && !nib_builtin_find(nib_functions, name))
        return;
    for (const nib_scope *scope = &s->mentioned; scope; scope = scope->outer)
        if (nib_scope_find(s->j, scope, name))
            return;
    nib_scope_set(s->j, &s->mentioned, name, nib_value_none());
    if (always_sets) {
        nib_node *hidden = NIB_JINJA_NEW(s->j, nib_node, 1);
        *hidden = (nib_node){.kind = NIB_NODE_NAME, .text = name, .next = s->block->a};
        s->block->a = hidden;
    }
}

// Notes the names that the block itself mentions, in the order of evaluation, and leaves out the blocks inside it.
static void note_names(survey *s, const nib_node *list, bool always_runs) {
    if (!list)
        return;
    nib_jinja_enter(s->j);
    for (const nib_node *node = list; node; node = node->next) {
        s->j->line = node->line;
        if (node->kind == NIB_NODE_NAME || node->kind == NIB_NODE_MACRO)
            note_name(s, node->text, always_runs && (node->is_target || node->kind == NIB_NODE_MACRO));
        note_names(s, node->b, always_runs);
        if (!node->body || node->kind == NIB_NODE_CAPTURE) // In other statements with a body, `a` belongs to the body.
            note_names(s, node->a, always_runs);
        note_names(s, node->list, always_runs && node->kind != NIB_NODE_IF);
        if (node->kind == NIB_NODE_CHOICE)
            note_names(s, node->otherwise, always_runs);
    }
    nib_jinja_exit(s->j);
}

static void resolve_statements(survey *s, nib_node *statements);

static void resolve_block(survey *outer, nib_node *block, const nib_node *parameters) {
    survey s = {.j = outer->j, .given = outer->given, .block = block, .mentioned = {.outer = &outer->mentioned}};
    note_names(&s, parameters, false);
    note_names(&s, block->list, true);
    resolve_statements(&s, block->list);
    nib_scope_end(s.j, &s.mentioned);
}

static void resolve_statements(survey *s, nib_node *statements) {
    nib_jinja *j = s->j;
    nib_jinja_enter(j);
    for (nib_node *node = statements; node; node = node->next) {
        if (node->kind == NIB_NODE_FOR) {
            node->reads_loop = first_mention(j, node->body, "loop") != NULL;
        } else if (node->kind == NIB_NODE_MACRO || node->kind == NIB_NODE_CALL_BLOCK) {
            node->reads_caller = body_reads(j, node, "caller");
            node->reads_varargs = body_reads(j, node, "varargs");
            node->reads_kwargs = body_reads(j, node, "kwargs");
        }
        for (nib_node *branch = node->kind == NIB_NODE_IF ? node->list : NULL; branch; branch = branch->next)
            resolve_statements(s, branch->list);
        if (node->body)
            resolve_block(s, node->body, node->kind == NIB_NODE_CAPTURE ? NULL : node->a);
        if (node->otherwise)
            resolve_block(s, node->otherwise, NULL);
    }
    nib_jinja_exit(j);
}

void nib_jinja_resolve(nib_jinja *j, nib_node *block, const nib_scope *variables) {
    resolve_block(&(survey){.j = j, .given = variables}, block, NULL);
}
