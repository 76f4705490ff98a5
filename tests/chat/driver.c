// Lets the Python tests use constraints, prompts and replies: a JSON request on each line of stdin, and a JSON answer
// on each of stdout. A failure is {"status", "message"}. What was made last is kept for the requests that follow.
#include <json-c/json.h>
#include <stdio.h>

#include "chat/constraint.h"
#include "nibble/chat.h"
#include "unit.h"

static nib_tokenizer *tokenizer;
static nib_constraint *constraint;
static nib_prompt *prompt;

static json_object *get(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static const char *text_of(json_object *object, const char *key) {
    return json_object_get_string(get(object, key));
}

static uint32_t number_of(json_object *object, const char *key) {
    return (uint32_t)json_object_get_int64(get(object, key));
}

static size_t count_of(json_object *array) {
    return array ? json_object_array_length(array) : 0;
}

static nib_token token_at(json_object *array, size_t index) {
    return (nib_token)json_object_get_int64(json_object_array_get_idx(array, index));
}

static json_object *outcome_of(nib_status status, const nib_error *err) {
    json_object *answer = status ? json_object_new_object() : json_object_new_array();
    if (status) {
        json_object_object_add(answer, "status", json_object_new_int((int)status));
        json_object_object_add(answer, "message", json_object_new_string(err->message));
    }
    return answer;
}

static void forget(void) {
    nib_constraint_destroy(constraint);
    nib_prompt_destroy(prompt);
    constraint = NULL;
    prompt = NULL;
}

static nib_token_matcher *start_matcher(void) {
    const nib_constraint *c = prompt ? nib_prompt_constraint(prompt) : constraint;
    nib_token_matcher *matcher;
    ASSERT_OK(nib_token_matcher_create(&c->grammar, c->index, &matcher, &err));
    return matcher;
}

static bool is_allowed(const uint32_t *mask, nib_token token) {
    return mask[token / NIB_MASK_BITS] >> token % NIB_MASK_BITS & 1;
}

// Whether the tokens are a whole reply. Taking a token has to succeed just where the mask has it.
static json_object *accepts(json_object *ids) {
    nib_token_matcher *matcher = start_matcher();
    nib_error err;
    nib_status status = NIB_OK;
    for (size_t i = 0; i < count_of(ids) && !status; i++) {
        const uint32_t *mask;
        status = nib_token_matcher_mask(matcher, &mask, &err);
        if (status)
            break;
        bool is_in_mask = is_allowed(mask, token_at(ids, i));
        status = nib_token_matcher_take(matcher, token_at(ids, i), &err);
        assert_true(is_in_mask == (status != NIB_BAD_ARGUMENT));
    }
    json_object *answer = status && status != NIB_BAD_ARGUMENT
                              ? outcome_of(status, &err)
                              : json_object_new_boolean(!status && nib_token_matcher_accepts(matcher));
    nib_token_matcher_destroy(matcher);
    return answer;
}

// One that is allowed, of `among` or of the whole vocabulary, or NIB_NO_TOKEN.
static nib_token draw(const uint32_t *mask, json_object *among, uint32_t vocabulary, uint64_t *seed) {
    nib_token drawn = NIB_NO_TOKEN;
    for (uint32_t i = 0, seen = 0; i < (among ? count_of(among) : vocabulary); i++) {
        nib_token token = among ? token_at(among, i) : i;
        if (is_allowed(mask, token) && random_below(seed, ++seen) == 0)
            drawn = token;
    }
    return drawn;
}

// A random reply, or null if it has not ended after `most` tokens. It leans to the `favoured`, which close things.
static json_object *walk(json_object *request, uint64_t *seed) {
    nib_token_matcher *matcher = start_matcher();
    json_object *ids = json_object_new_array();
    while (!nib_token_matcher_accepts(matcher) || (nib_token_matcher_goes_on(matcher) && random_below(seed, 4))) {
        if (count_of(ids) == number_of(request, "most")) {
            json_object_put(ids);
            ids = NULL;
            break;
        }
        const uint32_t *mask;
        ASSERT_OK(nib_token_matcher_mask(matcher, &mask, &err));
        nib_token token = random_below(seed, 3) ? NIB_NO_TOKEN : draw(mask, get(request, "favoured"), 0, seed);
        token = token == NIB_NO_TOKEN ? draw(mask, NULL, number_of(request, "vocabulary"), seed) : token;
        assert_true(token != NIB_NO_TOKEN); // a dead end
        ASSERT_OK(nib_token_matcher_take(matcher, token, &err));
        json_object_array_add(ids, json_object_new_int64(token));
    }
    nib_token_matcher_destroy(matcher);
    return ids;
}

static nib_message read_message(json_object *given) {
    size_t count = count_of(get(given, "tool_calls"));
    nib_tool_call *calls = must_alloc(count, sizeof *calls);
    for (size_t i = 0; i < count; i++) {
        json_object *call = json_object_array_get_idx(get(given, "tool_calls"), i), *function = get(call, "function");
        calls[i] = (nib_tool_call){sizeof *calls, .id = text_of(call, "id"), .name = text_of(function, "name"),
                                   .arguments = text_of(function, "arguments")};
    }
    return (nib_message){.struct_size = sizeof(nib_message),
                         .role = text_of(given, "role"),
                         .content = text_of(given, "content"),
                         .reasoning = text_of(given, "reasoning_content"),
                         .calls = calls,
                         .call_count = count,
                         .call_id = text_of(given, "tool_call_id"),
                         .name = text_of(given, "name")};
}

static json_object *make_prompt(json_object *request) {
    size_t count = count_of(get(request, "messages")), token_count = 0;
    nib_message *messages = must_alloc(count, sizeof *messages);
    for (size_t i = 0; i < count; i++)
        messages[i] = read_message(json_object_array_get_idx(get(request, "messages"), i));
    const char *stop = text_of(request, "stop");
    nib_chat_options options = {.struct_size = sizeof options,
                                .tools = text_of(request, "tools"),
                                .tool_name = text_of(request, "tool_name"),
                                .variables = text_of(request, "variables"),
                                .tool_choice = number_of(request, "tool_choice"),
                                .thinking = number_of(request, "thinking"),
                                .constraint = number_of(request, "kind"),
                                .constraint_source = text_of(request, "source"),
                                .stops = &stop,
                                .stop_count = stop != NULL,
                                .one_call = number_of(request, "one_call"),
                                .continues = number_of(request, "continues"),
                                .no_reply = number_of(request, "no_reply"),
                                .inline_reasoning = number_of(request, "inline_reasoning")};
    nib_error err;
    json_object *answer = outcome_of(nib_prompt_create(tokenizer, messages, count, &options, &prompt, &err), &err);
    const nib_token *tokens = prompt ? nib_prompt_tokens(prompt, &token_count) : NULL;
    for (size_t i = 0; i < token_count; i++)
        json_object_array_add(answer, json_object_new_int64(tokens[i]));
    for (size_t i = 0; i < count; i++)
        free((void *)messages[i].calls);
    free(messages);
    return answer;
}

// Each piece is [the tokens so far, its kind, its text], and for a call its id, its name and its arguments.
static json_object *parse_reply(json_object *ids) {
    nib_reply *reply;
    ASSERT_OK(nib_reply_create(prompt, &reply, &err));
    json_object *pieces = json_object_new_array();
    for (size_t i = 0; i <= count_of(ids); i++) {
        ASSERT_OK(i < count_of(ids) ? nib_reply_push(reply, token_at(ids, i), &err) : nib_reply_finish(reply, &err));
        for (const nib_piece *piece; (piece = nib_reply_take(reply));) {
            json_object *told = json_object_new_array();
            assert_int_equal(piece->text[piece->length], 0);
            json_object_array_add(told, json_object_new_uint64(i + 1));
            json_object_array_add(told, json_object_new_int((int)piece->kind));
            json_object_array_add(told, json_object_new_string_len(piece->text, (int)piece->length));
            for (size_t k = 0; piece->call && k < 3; k++)
                json_object_array_add(told, json_object_new_string((const char *[]){piece->call->id, piece->call->name,
                                                                                    piece->call->arguments}[k]));
            json_object_array_add(pieces, told);
        }
    }
    nib_reply_destroy(reply);
    return pieces;
}

static json_object *serve(json_object *request) {
    nib_error err;
    if (get(request, "accepts"))
        return accepts(get(request, "accepts"));
    if (get(request, "reply"))
        return parse_reply(get(request, "reply"));
    if (get(request, "walks")) {
        json_object *walks = json_object_new_array();
        for (uint64_t seed = number_of(request, "seed"); count_of(walks) < number_of(request, "walks");)
            json_object_array_add(walks, walk(request, &seed));
        return walks;
    }
    forget();
    if (get(request, "messages"))
        return make_prompt(request);
    if (get(request, "kind"))
        return outcome_of(
            nib_constraint_create(tokenizer, number_of(request, "kind"), text_of(request, "source"), &constraint, &err),
            &err);
    nib_tokenizer_close(tokenizer);
    return outcome_of(nib_tokenizer_open(text_of(request, "open"), &tokenizer, &err), &err);
}

int main(void) {
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_object *request = json_tokener_parse(line), *answer = serve(request);
        puts(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_PLAIN));
        fflush(stdout);
        json_object_put(request);
        json_object_put(answer);
    }
    free(line);
    forget();
    nib_tokenizer_close(tokenizer);
    return 0;
}
