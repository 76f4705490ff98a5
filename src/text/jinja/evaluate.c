// Walking a template's tree.
#include "text/jinja/value.h"

typedef enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static nib_value evaluate(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node);
static flow execute(nib_jinja *j, nib_jinja_scope *scope, const nib_node *statements, nib_writer *out);

static nib_value look_up(nib_jinja *j, const nib_jinja_scope *scope, nib_chars name) {
    if (nib_chars_are(name, "true") || nib_chars_are(name, "True"))
        return nib_value_bool(true);
    if (nib_chars_are(name, "false") || nib_chars_are(name, "False"))
        return nib_value_bool(false);
    if (nib_chars_are(name, "none") || nib_chars_are(name, "None"))
        return (nib_value){NIB_VALUE_NONE};
    for (; scope; scope = scope->outer) {
        const nib_value *value = nib_scope_find(j, scope, name);
        if (value)
            return *value;
    }
    return nib_jinja_global(name);
}

static nib_value read_number(nib_jinja *j, nib_chars text) {
    int64_t integer;
    if (!nib_read_digits(text, &integer))
        nib_jinja_fail(j, "the number %.*s is not supported: only integers are", NIB_QUOTED(text));
    return nib_value_integer(integer);
}

static nib_value evaluate_items(nib_jinja *j, nib_jinja_scope *scope, const nib_node *items, nib_value_kind kind) {
    size_t count = 0;
    for (const nib_node *item = items; item; item = item->next)
        count++;
    nib_value array = nib_value_array(j, kind, count);
    for (const nib_node *item = items; item; item = item->next) {
        nib_value value = evaluate(j, scope, item);
        if (kind == NIB_VALUE_DICT && item->next) {
            item = item->next;
            nib_dict_set(j, &array, value, evaluate(j, scope, item));
        } else {
            array.items[array.count++] = value;
        }
    }
    return array;
}

// The output of statements that have a scope of their own, which is then cleared.
static nib_value capture(nib_jinja *j, nib_jinja_scope *own, const nib_node *statements) {
    nib_writer out = {0};
    execute(j, own, statements, &out);
    nib_scope_clear(j, own);
    return nib_written(&out);
}

static nib_value call_macro(nib_jinja *j, nib_jinja_scope *scope, const nib_node *macro, nib_arguments arguments) {
    while (scope->outer) // macros are defined in the outermost scope, and see only that
        scope = scope->outer;
    nib_jinja_scope own = {scope};
    const nib_node *parameter = macro->a;
    for (const nib_jinja_binding *argument = arguments.first; argument; argument = argument->next) {
        const nib_node *taker = argument->name.length ? macro->a : parameter;
        for (; taker && argument->name.length && !nib_chars_equal(taker->text, argument->name); taker = taker->next)
            nib_jinja_spend_bytes(j, taker->text.length);
        if (!taker)
            nib_jinja_fail(j, "the macro \"%.*s\" gets an argument that it does not take", NIB_QUOTED(macro->text));
        nib_scope_set(j, &own, taker->text, argument->value);
        parameter = taker->next;
    }
    for (parameter = macro->a; parameter; parameter = parameter->next)
        if (!nib_scope_find(j, &own, parameter->text))
            nib_scope_set(j, &own, parameter->text,
                          parameter->a ? evaluate(j, &own, parameter->a) : nib_value_undefined(parameter->text));
    return capture(j, &own, macro->list);
}

// A call, a filter or a test.
static nib_value apply(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node) {
    bool is_method = node->kind == NIB_NODE_CALL && node->a->kind == NIB_NODE_ATTRIBUTE;
    nib_value subject = evaluate(j, scope, is_method ? node->a->a : node->a), result;
    nib_jinja_scope given = {0};
    nib_jinja_binding **tail = &given.bindings;
    for (const nib_node *argument = node->list; argument; argument = argument->next, tail = &(*tail)->next) {
        bool named = argument->kind == NIB_NODE_KEYWORD;
        nib_value value = evaluate(j, scope, named ? argument->a : argument);
        *tail = nib_binding_make(j, named ? argument->text : nib_chars_of(""), value);
    }
    nib_arguments arguments = {given.bindings};
    j->line = node->line;
    if (node->kind == NIB_NODE_FILTER)
        result = nib_jinja_filter(j, node->text, subject, arguments);
    else if (node->kind == NIB_NODE_TEST)
        result = nib_value_bool(nib_jinja_test(j, node->text, subject, arguments));
    else if (is_method)
        result = nib_jinja_method(j, node->a->text, subject, arguments);
    else if (subject.kind == NIB_VALUE_FUNCTION)
        result = nib_jinja_function(j, subject.string.chars, arguments);
    else if (subject.kind == NIB_VALUE_MACRO)
        result = call_macro(j, scope, subject.macro, arguments);
    else
        nib_value_reject(j, subject, "a function or a macro");
    nib_scope_clear(j, &given);
    return result;
}

// A node that starts from the value of its member a.
static nib_value combine(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node) {
    nib_value a = evaluate(j, scope, node->a);
    switch (node->kind) {
    case NIB_NODE_ATTRIBUTE:
        return nib_value_get(j, a, nib_value_string((nib_marked_text){node->text}));
    case NIB_NODE_ITEM:
        return nib_value_get(j, a, evaluate(j, scope, node->b));
    case NIB_NODE_SLICE:
        return nib_value_slice(j, a, evaluate_items(j, scope, node->list, NIB_VALUE_TUPLE).items);
    case NIB_NODE_NOT:
        return nib_value_bool(!nib_value_truth(a));
    case NIB_NODE_AND:
    case NIB_NODE_OR:
        return nib_value_truth(a) == (node->kind == NIB_NODE_AND) ? evaluate(j, scope, node->b) : a;
    case NIB_NODE_CHOICE:
        node = nib_value_truth(a) ? node->b : node->c;
        return node ? evaluate(j, scope, node) : (nib_value){NIB_VALUE_UNDEFINED};
    default:
        return nib_value_operate(j, node->text, a, evaluate(j, scope, node->b));
    }
}

static nib_value value_of(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node) {
    switch (node->kind) {
    case NIB_NODE_STRING:
        return nib_value_string((nib_marked_text){node->text});
    case NIB_NODE_NUMBER:
        return read_number(j, node->text);
    case NIB_NODE_NAME:
        return look_up(j, scope, node->text);
    case NIB_NODE_LIST:
        return evaluate_items(j, scope, node->list, NIB_VALUE_LIST);
    case NIB_NODE_TUPLE:
        return evaluate_items(j, scope, node->list, NIB_VALUE_TUPLE);
    case NIB_NODE_DICT:
        return evaluate_items(j, scope, node->list, NIB_VALUE_DICT);
    case NIB_NODE_CAPTURE:
        return capture(j, &(nib_jinja_scope){scope}, node->list);
    case NIB_NODE_CALL:
    case NIB_NODE_FILTER:
    case NIB_NODE_TEST:
        return apply(j, scope, node);
    default:
        return combine(j, scope, node);
    }
}

static nib_value evaluate(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node) {
    j->line = node->line;
    nib_jinja_enter(j);
    nib_value value = value_of(j, scope, node);
    nib_jinja_exit(j);
    return value;
}

static void assign(nib_jinja *j, nib_jinja_scope *scope, const nib_node *target, nib_value value) {
    if (target->kind == NIB_NODE_NAME) {
        nib_scope_set(j, scope, target->text, value);
    } else if (target->kind == NIB_NODE_ATTRIBUTE) {
        nib_value space = evaluate(j, scope, target->a);
        if (space.kind != NIB_VALUE_NAMESPACE)
            nib_value_reject(j, space, "a namespace");
        nib_scope_set(j, space.members, target->text, value);
    } else {
        nib_value list = nib_value_items(j, value);
        const nib_node *name = target->list;
        size_t count = 0;
        for (; name && count < list.count; name = name->next)
            nib_scope_set(j, scope, name->text, list.items[count++]);
        if (name || count < list.count)
            nib_jinja_fail(j, "%zu values are unpacked into another number of names", list.count);
    }
}

static nib_value items_of_loop(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node) {
    nib_value all = nib_value_items(j, evaluate(j, scope, node->b));
    if (!node->condition)
        return all;
    nib_value kept = nib_value_array(j, NIB_VALUE_LIST, all.count);
    nib_jinja_scope own = {scope};
    for (size_t i = 0; i < all.count; i++) {
        assign(j, &own, node->a, all.items[i]);
        if (nib_value_truth(evaluate(j, &own, node->condition)))
            kept.items[kept.count++] = all.items[i];
    }
    nib_scope_clear(j, &own);
    return kept;
}

// What a turn sets is gone by the next.
static flow execute_loop(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node, nib_writer *out) {
    nib_value loop = items_of_loop(j, scope, node);
    loop.kind = NIB_VALUE_LOOP;
    nib_jinja_scope own = {scope};
    bool finished_a_turn = false; // Jinja runs the else part unless a turn reached its end
    for (flow result = FLOW_ON; result != FLOW_BREAK && loop.index < loop.count; loop.index++) {
        nib_scope_set(j, &own, nib_chars_of("loop"), loop);
        assign(j, &own, node->a, loop.items[loop.index]);
        result = execute(j, &own, node->list, out);
        finished_a_turn |= result == FLOW_ON;
        nib_scope_clear(j, &own);
    }
    flow result = finished_a_turn ? FLOW_ON : execute(j, &own, node->c, out);
    nib_scope_clear(j, &own);
    return result;
}

static flow execute_one(nib_jinja *j, nib_jinja_scope *scope, const nib_node *node, nib_writer *out) {
    j->line = node->line;
    switch (node->kind) {
    case NIB_NODE_PRINT:
        nib_write(j, out, nib_value_text(j, evaluate(j, scope, node->a)));
        return FLOW_ON;
    case NIB_NODE_IF:
        return execute(j, scope, nib_value_truth(evaluate(j, scope, node->a)) ? node->list : node->c, out);
    case NIB_NODE_FOR:
        return execute_loop(j, scope, node, out);
    case NIB_NODE_SET:
        assign(j, scope, node->a, evaluate(j, scope, node->b));
        return FLOW_ON;
    case NIB_NODE_MACRO:
        if (scope->outer)
            nib_jinja_fail(j, "a macro inside a loop or another macro is not supported");
        nib_scope_set(j, scope, node->text, (nib_value){NIB_VALUE_MACRO, .macro = node});
        return FLOW_ON;
    default:
        return node->kind == NIB_NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

static flow execute(nib_jinja *j, nib_jinja_scope *scope, const nib_node *statements, nib_writer *out) {
    flow result = FLOW_ON;
    nib_jinja_enter(j);
    for (; statements && result == FLOW_ON; statements = statements->next)
        result = execute_one(j, scope, statements, out);
    nib_jinja_exit(j);
    return result;
}

nib_marked_text nib_jinja_evaluate(nib_jinja *j, const nib_node *statements, nib_jinja_scope *globals) {
    return capture(j, globals, statements).string;
}
