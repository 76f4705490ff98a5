// Walking a template's tree. Expressions and statements share a file because each runs the other, through macros.
#include "text/jinja/loop.h"
#include "text/jinja/members.h"
#include "text/jinja/syntax.h"

typedef enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static nib_value evaluate(nib_jinja *j, nib_scope *scope, const nib_node *node);
static flow execute(nib_jinja *j, nib_scope *scope, const nib_node *statements, nib_writer *out);
static flow execute_loop(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_value iterable, int64_t depth,
                         nib_writer *out);

// Variables.

static nib_value look_up(nib_jinja *j, const nib_scope *scope, nib_chars name) {
    for (; scope; scope = scope->outer) {
        const nib_value *value = nib_scope_find(j, scope, name);
        if (value)
            return nib_value_or(*value, nib_value_undefined(name));
    }
    const nib_builtin *function = nib_builtin_find(nib_functions, name);
    return function ? (nib_value){.kind = NIB_VALUE_FUNCTION, .builtin = function} : nib_value_undefined(name);
}

static void assign(nib_jinja *j, nib_scope *scope, const nib_node *target, nib_value value) {
    if (target->kind == NIB_NODE_NAME) {
        nib_scope_set(j, scope, target->text, value);
    } else if (target->kind == NIB_NODE_ATTRIBUTE) {
        nib_value space = evaluate(j, scope, target->a);
        if (space.kind != NIB_VALUE_NAMESPACE)
            nib_value_reject(j, space, "a namespace");
        nib_scope_set(j, space.members, target->text, value);
    } else {
        const nib_value *items = nib_value_unpack(j, value, nib_node_count(target->list));
        nib_jinja_enter(j);
        for (const nib_node *part = target->list; part; part = part->next)
            assign(j, scope, part, *items++);
        nib_jinja_exit(j);
    }
}

// `own` is the block's scope, which the caller ends.
static flow execute_block(nib_jinja *j, nib_scope *own, const nib_node *block, nib_writer *out) {
    for (const nib_node *name = block->a; name; name = name->next)
        nib_scope_set(j, own, name->text, nib_value_undefined(name->text));
    return execute(j, own, block->list, out);
}

// Calls.

static nib_value call_macro(nib_jinja *j, nib_value callee, nib_arguments arguments) {
    nib_scope own = {.outer = nib_closure_scope(j, callee.closure)};
    nib_macro_bind(j, callee.macro, arguments, &own);
    for (const nib_node *parameter = callee.macro->a; parameter; parameter = parameter->next)
        if (parameter->a && nib_scope_find(j, &own, parameter->text)->kind == NIB_VALUE_OMITTED)
            nib_scope_set(j, &own, parameter->text, evaluate(j, &own, parameter->a));
    nib_writer out = {0};
    execute_block(j, &own, callee.macro->body, &out);
    nib_scope_end(j, &own);
    return nib_value_string(nib_written(&out));
}

static nib_value call_loop(nib_jinja *j, const nib_loop *loop, nib_arguments arguments) {
    if (!loop->statement->is_recursive || arguments.positional.count != 1 || arguments.keywords.count > 0)
        nib_jinja_fail(j, "only a recursive loop can be called, and with one argument");
    nib_writer out = {0};
    execute_loop(j, nib_closure_scope(j, loop->closure), loop->statement, arguments.positional.items[0],
                 loop->depth + 1, &out);
    return nib_value_string(nib_written(&out));
}

static nib_value call_value(nib_jinja *j, nib_value callee, nib_arguments arguments) {
    if (callee.kind == NIB_VALUE_MACRO)
        return call_macro(j, callee, arguments);
    if (callee.kind == NIB_VALUE_LOOP)
        return call_loop(j, callee.loop, arguments);
    if (callee.kind != NIB_VALUE_FUNCTION)
        nib_value_reject(j, callee, "a function or a macro");
    return nib_builtin_call(j, callee.builtin, callee.receiver ? *callee.receiver : nib_value_none(), arguments);
}

// The arguments of most calls fit on the stack, so that a loop's memory does not grow with its calls.
enum { FEW_POSITIONAL = 3, FEW_KEYWORDS = 2 };

typedef struct argument_list {
    nib_arguments arguments;
    size_t positional_capacity, keyword_capacity; // in values, of which a keyword takes two
    nib_value few_positional[FEW_POSITIONAL], few_keywords[2 * FEW_KEYWORDS];
} argument_list;

static void add_keyword(nib_jinja *j, argument_list *list, nib_value keyword, nib_value value) {
    nib_value *keywords = &list->arguments.keywords;
    nib_chars name = nib_value_as_string(j, keyword).chars;
    if (nib_dict_find(j, *keywords, keyword))
        nib_jinja_fail(j, "a call gets the argument \"%.*s\" twice", NIB_QUOTED(name));
    nib_value flat = nib_value_over(NIB_VALUE_LIST, keywords->items, 2 * keywords->count);
    nib_list_append(j, &flat, &list->keyword_capacity, keyword);
    nib_list_append(j, &flat, &list->keyword_capacity, value);
    *keywords = nib_value_over(NIB_VALUE_DICT, flat.items, keywords->count + 1);
}

static void add_argument(nib_jinja *j, nib_scope *scope, argument_list *list, const nib_node *node) {
    if (node->kind == NIB_NODE_KEYWORD) {
        add_keyword(j, list, nib_value_trusted(node->text), evaluate(j, scope, node->a));
    } else if (node->kind == NIB_NODE_SPREAD) {
        nib_cursor cursor = nib_cursor_start(j, evaluate(j, scope, node->a));
        for (nib_value item; nib_cursor_next(j, &cursor, &item);)
            nib_list_append(j, &list->arguments.positional, &list->positional_capacity, item);
    } else if (node->kind == NIB_NODE_SPREAD_KEYWORDS) {
        nib_value dict = evaluate(j, scope, node->a);
        if (dict.kind != NIB_VALUE_DICT)
            nib_value_reject(j, dict, "a dict");
        for (size_t i = 0; i < dict.count; i++)
            add_keyword(j, list, dict.items[2 * i], dict.items[2 * i + 1]);
    } else {
        nib_list_append(j, &list->arguments.positional, &list->positional_capacity, evaluate(j, scope, node));
    }
}

// A call, a filter or a test. `caller` is the body of a call block, or NULL.
static nib_value apply(nib_jinja *j, nib_scope *scope, const nib_node *node, const nib_value *caller) {
    // A method that is called at once needs no value of its own, which would take memory.
    bool is_member = node->kind == NIB_NODE_CALL && node->a->kind == NIB_NODE_ATTRIBUTE;
    nib_value subject = evaluate(j, scope, is_member ? node->a->a : node->a);
    const nib_builtin *method = is_member ? nib_method_find(subject, node->a->text) : NULL;
    if (is_member && !method) {
        subject = nib_member(j, subject, nib_value_trusted(node->a->text), true);
        if (subject.kind == NIB_VALUE_UNDEFINED)
            nib_jinja_fail(j, "the method \"%.*s\" is not supported here", NIB_QUOTED(node->a->text));
    }
    argument_list list = {.positional_capacity = FEW_POSITIONAL, .keyword_capacity = (size_t)2 * FEW_KEYWORDS};
    list.arguments = (nib_arguments){.positional = nib_value_over(NIB_VALUE_TUPLE, list.few_positional, 0),
                                     .keywords = nib_value_over(NIB_VALUE_DICT, list.few_keywords, 0)};
    for (const nib_node *argument = node->list; argument; argument = argument->next)
        add_argument(j, scope, &list, argument);
    if (caller)
        add_keyword(j, &list, nib_value_string(nib_trusted("caller")), *caller);
    j->line = node->line;
    if (node->kind == NIB_NODE_FILTER)
        return nib_apply_filter(j, node->text, subject, list.arguments);
    if (node->kind == NIB_NODE_TEST)
        return nib_apply_test(j, node->text, subject, list.arguments);
    return method ? nib_builtin_call(j, method, subject, list.arguments) : call_value(j, subject, list.arguments);
}

// Expressions.

static nib_value evaluate_array(nib_jinja *j, nib_scope *scope, const nib_node *node) {
    nib_value_kind kind = node->kind == NIB_NODE_LIST ? NIB_VALUE_LIST : NIB_VALUE_TUPLE;
    nib_value array = nib_value_container(j, kind, nib_node_count(node->list));
    for (const nib_node *item = node->list; item; item = item->next)
        array.items[array.count++] = evaluate(j, scope, item);
    return array;
}

static nib_value evaluate_dict(nib_jinja *j, nib_scope *scope, const nib_node *node) {
    nib_value dict = nib_value_container(j, NIB_VALUE_DICT, nib_node_count(node->list) / 2);
    for (const nib_node *item = node->list; item && item->next; item = item->next->next) {
        nib_value key = evaluate(j, scope, item);
        nib_dict_set(j, &dict, key, evaluate(j, scope, item->next));
    }
    return dict;
}

static nib_value evaluate_slice(nib_jinja *j, nib_scope *scope, nib_value subject, const nib_node *bounds) {
    nib_value start = evaluate(j, scope, bounds), stop = evaluate(j, scope, bounds->next);
    return nib_value_slice(j, subject, start, stop, evaluate(j, scope, bounds->next->next));
}

static nib_value evaluate_comparisons(nib_jinja *j, nib_scope *scope, nib_value left, const nib_node *comparison) {
    for (; comparison; comparison = comparison->next) {
        nib_value right = evaluate(j, scope, comparison->b);
        if (!nib_value_truth(nib_operate(j, comparison->operation, left, right)))
            return nib_value_bool(false);
        left = right;
    }
    return nib_value_bool(true);
}

static nib_value evaluate_joins(nib_jinja *j, nib_scope *scope, nib_value first, const nib_node *part) {
    nib_marked_text text = nib_value_text(j, first);
    for (; part; part = part->next)
        text = nib_text_join(j, text, nib_value_text(j, evaluate(j, scope, part)));
    return nib_value_string(text);
}

// A node that starts from the value of its member a.
static nib_value combine(nib_jinja *j, nib_scope *scope, const nib_node *node) {
    nib_value a = evaluate(j, scope, node->a);
    switch (node->kind) {
    case NIB_NODE_ATTRIBUTE:
        return nib_member(j, a, nib_value_trusted(node->text), true);
    case NIB_NODE_ITEM:
        return nib_member(j, a, evaluate(j, scope, node->b), false);
    case NIB_NODE_SLICE:
        return evaluate_slice(j, scope, a, node->list);
    case NIB_NODE_NOT:
        return nib_value_bool(!nib_value_truth(a));
    case NIB_NODE_SIGN:
        return nib_apply_sign(j, a, node->operation == NIB_SUBTRACT);
    case NIB_NODE_AND:
    case NIB_NODE_OR:
        return nib_value_truth(a) == (node->kind == NIB_NODE_AND) ? evaluate(j, scope, node->b) : a;
    case NIB_NODE_COMPARISON:
        return evaluate_comparisons(j, scope, a, node->list);
    case NIB_NODE_JOIN:
        return evaluate_joins(j, scope, a, node->list);
    case NIB_NODE_CHOICE:
        node = nib_value_truth(a) ? node->b : node->otherwise;
        return node ? evaluate(j, scope, node) : nib_value_undefined(nib_chars_of(""));
    default:
        return nib_operate(j, node->operation, a, evaluate(j, scope, node->b));
    }
}

static nib_value value_of(nib_jinja *j, nib_scope *scope, const nib_node *node) {
    switch (node->kind) {
    case NIB_NODE_CONSTANT:
        return *node->value;
    case NIB_NODE_NAME:
        return look_up(j, scope, node->text);
    case NIB_NODE_LIST:
    case NIB_NODE_TUPLE:
        return evaluate_array(j, scope, node);
    case NIB_NODE_DICT:
        return evaluate_dict(j, scope, node);
    case NIB_NODE_CALL:
    case NIB_NODE_FILTER:
    case NIB_NODE_TEST:
        return apply(j, scope, node, NULL);
    default:
        return combine(j, scope, node);
    }
}

static nib_value evaluate(nib_jinja *j, nib_scope *scope, const nib_node *node) {
    j->line = node->line;
    nib_jinja_enter(j);
    nib_value value = value_of(j, scope, node);
    nib_jinja_exit(j);
    return value;
}

// Loops.

// The items of `for ... if condition`.
typedef struct passing_items {
    nib_generator generator;
    const nib_node *statement;
    nib_closure *closure;
} passing_items;

static bool next_passing(nib_jinja *j, nib_generator *self, nib_value *item) {
    const passing_items *items = (passing_items *)self;
    bool passes = false;
    while (!passes && nib_cursor_next(j, &self->from, item)) {
        nib_scope own = {.outer = nib_closure_scope(j, items->closure)};
        assign(j, &own, items->statement->a, *item);
        passes = nib_value_truth(evaluate(j, &own, items->statement->condition));
        if (passes) // Unpacking may have used the item up, so it is put together again.
            *item = evaluate(j, &own, items->statement->a);
        nib_scope_end(j, &own);
    }
    return passes;
}

static nib_cursor items_of_loop(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_value iterable) {
    nib_cursor all = nib_cursor_start(j, iterable);
    if (!node->condition)
        return all;
    passing_items *items = NIB_JINJA_NEW(j, passing_items, 1);
    *items = (passing_items){
        .generator = {.next = next_passing, .from = all}, .statement = node, .closure = nib_closure_of(j, scope)};
    return (nib_cursor){.source = {.kind = NIB_VALUE_GENERATOR, .generator = &items->generator}};
}

// What a turn sets is gone by the next.
static flow execute_loop(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_value iterable, int64_t depth,
                         nib_writer *out) {
    // A template that reads `loop` can keep it in a namespace, so that it outlives this call.
    nib_loop unseen, *loop = node->reads_loop ? NIB_JINJA_NEW(j, nib_loop, 1) : &unseen;
    *loop = (nib_loop){.items = items_of_loop(j, scope, node, iterable),
                       .depth = depth,
                       .statement = node,
                       .closure = node->is_recursive ? nib_closure_of(j, scope) : NULL};
    nib_scope own = {.outer = scope};
    bool finished_a_turn = false; // Jinja runs the else part unless a turn reached its end.
    for (flow result = FLOW_ON; result != FLOW_BREAK && nib_loop_advance(j, loop);) {
        if (node->reads_loop)
            nib_scope_set(j, &own, nib_chars_of("loop"), (nib_value){.kind = NIB_VALUE_LOOP, .loop = loop});
        assign(j, &own, node->a, loop->current);
        result = execute_block(j, &own, node->body, out);
        finished_a_turn |= result == FLOW_ON;
        nib_scope_end(j, &own);
    }
    flow result = finished_a_turn || !node->otherwise ? FLOW_ON : execute_block(j, &own, node->otherwise, out);
    nib_scope_end(j, &own);
    return result;
}

// The other statements.

static flow execute_if(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_writer *out) {
    for (const nib_node *branch = node->list; branch; branch = branch->next)
        if (!branch->a || nib_value_truth(evaluate(j, scope, branch->a)))
            return execute(j, scope, branch->list, out);
    return FLOW_ON;
}

// As in Jinja, what the body wrote is lost if it breaks out of a loop.
static flow execute_capture(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_writer *out) {
    nib_scope own = {.outer = scope};
    nib_writer captured = {0};
    flow result = execute_block(j, &own, node->body, &captured);
    if (result == FLOW_ON) {
        nib_scope_set(j, &own, nib_chars_of(NIB_CAPTURED), nib_value_string(nib_written(&captured)));
        nib_value value = evaluate(j, &own, node->b);
        if (node->a)
            assign(j, scope, node->a, value);
        else
            nib_write(j, out, nib_value_as_string(j, value));
    }
    nib_scope_end(j, &own);
    return result;
}

static flow execute_with(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_writer *out) {
    nib_scope own = {.outer = scope};
    for (const nib_node *target = node->a, *value = node->b; target; target = target->next, value = value->next)
        assign(j, &own, target, evaluate(j, scope, value));
    flow result = execute_block(j, &own, node->body, out);
    nib_scope_end(j, &own);
    return result;
}

static nib_value macro_of(nib_jinja *j, nib_scope *scope, const nib_node *node) {
    return (nib_value){.kind = NIB_VALUE_MACRO, .macro = node, .closure = nib_closure_of(j, scope)};
}

static void execute_call_block(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_writer *out) {
    nib_value caller = macro_of(j, scope, node);
    nib_jinja_enter(j);
    nib_value text = node->b ? apply(j, scope, node->b, &caller) : call_macro(j, caller, nib_arguments_over(NULL, 0));
    nib_jinja_exit(j);
    nib_write(j, out, nib_value_as_string(j, text));
}

static flow execute_one(nib_jinja *j, nib_scope *scope, const nib_node *node, nib_writer *out) {
    j->line = node->line;
    nib_jinja_spend(j, 1);
    switch (node->kind) {
    case NIB_NODE_PRINT:
        for (const nib_node *part = node->list; part; part = part->next)
            nib_write(j, out, nib_value_text(j, evaluate(j, scope, part)));
        return FLOW_ON;
    case NIB_NODE_IF:
        return execute_if(j, scope, node, out);
    case NIB_NODE_FOR:
        return execute_loop(j, scope, node, evaluate(j, scope, node->b), 0, out);
    case NIB_NODE_SET:
        assign(j, scope, node->a, evaluate(j, scope, node->b));
        return FLOW_ON;
    case NIB_NODE_CAPTURE:
        return execute_capture(j, scope, node, out);
    case NIB_NODE_WITH:
        return execute_with(j, scope, node, out);
    case NIB_NODE_MACRO:
        nib_scope_set(j, scope, node->text, macro_of(j, scope, node));
        return FLOW_ON;
    case NIB_NODE_CALL_BLOCK:
        execute_call_block(j, scope, node, out);
        return FLOW_ON;
    default:
        return node->kind == NIB_NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

static flow execute(nib_jinja *j, nib_scope *scope, const nib_node *statements, nib_writer *out) {
    flow result = FLOW_ON;
    nib_jinja_enter(j);
    for (; statements && result == FLOW_ON; statements = statements->next)
        result = execute_one(j, scope, statements, out);
    nib_jinja_exit(j);
    return result;
}

nib_marked_text nib_jinja_evaluate(nib_jinja *j, const nib_node *block, nib_scope *variables) {
    nib_scope own = {.outer = variables};
    nib_writer out = {0};
    execute_block(j, &own, block, &out);
    nib_scope_end(j, &own);
    return nib_written(&out);
}
