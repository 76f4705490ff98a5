// What the Python tests cannot reach through their driver: wrong calls, growable structs, and threads.
#include <stdio.h>
#include <unistd.h>

#include "base/system.h"
#include "nibble/text.h"
#include "unit.h"

enum { A, B, AB, END };

static const char *const files[][2] = {
    {"tokenizer.json",
     "{\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2}, \"merges\": [\"a b\"]},"
     " \"pre_tokenizer\": {\"type\": \"ByteLevel\"},"
     " \"added_tokens\": [{\"id\": 3, \"content\": \"</s>\", \"special\": true}]}"},
    {"chat_template.jinja", "{% for message in messages %}{{ message.content }}</s>{% endfor %}"},
};

static int open_tokenizer(void **state) {
    char folder[] = "text-calls-XXXXXX", paths[2][64];
    assert_non_null(mkdtemp(folder));
    for (size_t i = 0; i < 2; i++) {
        snprintf(paths[i], sizeof paths[i], "%s/%s", folder, files[i][0]);
        FILE *file = fopen(paths[i], "w");
        if (!file)
            STOP("cannot write %s", paths[i]);
        fputs(files[i][1], file);
        fclose(file);
    }
    nib_tokenizer *tokenizer;
    ASSERT_OK(nib_tokenizer_open(folder, &tokenizer, &err));
    *state = tokenizer;
    return remove(paths[0]) || remove(paths[1]) || rmdir(folder);
}

static int close_tokenizer(void **state) {
    nib_tokenizer_close(*state);
    return 0;
}

static void wrong_calls_are_refused(void **state) {
    nib_tokenizer *none;
    nib_decoder *decoder;
    nib_token *tokens;
    size_t count;
    ASSERT_FAILS(nib_tokenizer_open(NULL, &none, &err), NIB_BAD_ARGUMENT, "needs a path");
    ASSERT_FAILS(nib_decoder_create(NULL, &decoder, &err), NIB_BAD_ARGUMENT, "needs a tokenizer");
    ASSERT_FAILS(nib_encode(NULL, "a", 1, 0, &tokens, &count, &err), NIB_BAD_ARGUMENT, "tokenizer is NULL");
    ASSERT_FAILS(nib_encode(*state, NULL, 1, 0, &tokens, &count, &err), NIB_BAD_ARGUMENT, "text is NULL");
    ASSERT_FAILS(nib_encode(*state, "a", 1, 0, NULL, &count, &err), NIB_BAD_ARGUMENT, "needs a place");
    ASSERT_FAILS(nib_encode(*state, "a", SIZE_MAX, 0, &tokens, &count, &err), NIB_BAD_ARGUMENT, "the limit is");
    ASSERT_FAILS(nib_encode(*state, "a", 1, 8, &tokens, &count, &err), NIB_UNSUPPORTED, "flags 0x8");
    nib_message unsized = {0, "user", "a"}, empty = {sizeof empty, "user"};
    ASSERT_FAILS(nib_encode_chat(*state, &unsized, 1, 0, &tokens, &count, &err), NIB_BAD_ARGUMENT, "struct_size");
    ASSERT_FAILS(nib_encode_chat(*state, &empty, 1, 0, &tokens, &count, &err), NIB_BAD_ARGUMENT, "content is NULL");
    assert_int_equal(nib_encode_chat(*state, &empty, 1, 0, &tokens, &count, NULL), NIB_BAD_ARGUMENT);
    assert_true(!none && !decoder && !tokens && count == 0);
    nib_tokenizer_close(NULL);
    nib_decoder_destroy(NULL);
    ASSERT_OK(nib_encode(*state, NULL, 0, 0, &tokens, &count, &err));
    assert_int_equal(count, 0);
    nib_free(tokens);
}

static void messages_of_a_later_release_are_read(void **state) {
    struct {
        nib_message known;
        const char *later;
    } messages[] = {{{sizeof messages[0], "user", "aab"}}, {{sizeof messages[0], "assistant", "b"}}};
    const nib_token expected[] = {A, AB, END, B, END};
    nib_token *tokens;
    size_t count;
    ASSERT_OK(nib_encode_chat(*state, &messages[0].known, 2, 0, &tokens, &count, &err));
    assert_int_equal(count, 5);
    assert_memory_equal(tokens, expected, sizeof expected);
    nib_free(tokens);
    messages[1].later = "set";
    ASSERT_FAILS(nib_encode_chat(*state, &messages[0].known, 2, 0, &tokens, &count, &err), NIB_UNSUPPORTED,
                 "message 1: the nib_message sets members");
}

// Decodes tokens that are written as a, b, c for "ab" and . for </s>. A bar follows what each token gives, and a !
// marks the token at which it stopped.
static void assert_cut(const nib_tokenizer *tokenizer, const char *stop, const char *tokens, const char *expected) {
    nib_decoder *decoder;
    ASSERT_OK(nib_decoder_create(tokenizer, &decoder, &err));
    ASSERT_OK(nib_decoder_add_stop(decoder, stop, strlen(stop), &err));
    for (int text = 0; text < 2; text++) {
        char got[64] = "", *end = got;
        for (const char *c = tokens; *c; c++) {
            end = stpcpy(end, nib_decoder_push(decoder, *c == '.' ? END : (nib_token)(*c - 'a'), NULL));
            end = stpcpy(end, nib_decoder_stopped(decoder) ? "!" : "|");
        }
        stpcpy(end, nib_decoder_flush(decoder, NULL));
        assert_string_equal(got, expected);
    }
    nib_decoder_destroy(decoder);
}

static void stops_match_text_and_whole_control_tokens(void **state) {
    assert_cut(*state, "ba", "ccb", "a|!!");
    assert_cut(*state, "ba", "cbc", "a|b|!");
    assert_cut(*state, "ba", "ac", "a|a|b");
    assert_cut(*state, "ab", "a.b", "||!");
    assert_cut(*state, "</s>", "a.b", "a|!!");
    assert_cut(*state, "b</s>a", "c.c", "a||!");
    assert_cut(*state, "b</s>a", "c.b", "a||b|b");
    assert_cut(*state, "</s></s>", "a.b..a", "a||b||!!");
    assert_cut(*state, "s", "a.b", "a||b|");
    assert_cut(*state, "a<", "a.b", "||ab|");
    assert_cut(*state, ">b", "a.b", "a||b|");
}

static void bad_stops_are_refused(void **state) {
    nib_decoder *decoder;
    static const char nuls[1025];
    ASSERT_OK(nib_decoder_create(*state, &decoder, &err));
    ASSERT_FAILS(nib_decoder_add_stop(decoder, "", 0, &err), NIB_BAD_ARGUMENT, "needs 1 to 1024");
    ASSERT_FAILS(nib_decoder_add_stop(decoder, nuls, sizeof nuls, &err), NIB_BAD_ARGUMENT, "needs 1 to 1024");
    ASSERT_FAILS(nib_decoder_add_stop(decoder, "\xC3", 1, &err), NIB_BAD_ARGUMENT, "UTF-8");
    for (size_t i = 0; i < 64; i++)
        ASSERT_OK(nib_decoder_add_stop(decoder, nuls, sizeof nuls - 1, &err));
    ASSERT_FAILS(nib_decoder_add_stop(decoder, "a", 1, &err), NIB_BAD_ARGUMENT, "more than 64");
    nib_decoder_destroy(decoder);
}

// However the text falls into tokens, it ends where a search of the whole text says.
static void random_stops_cut_as_a_search_does(void **state) {
    static const char *const texts[] = {[A] = "a", [B] = "b", [AB] = "ab", [END] = ""};
    uint64_t random = 1;
    for (int round = 0; round < 2000; round++) {
        char stop[8] = "", whole[64] = "", got[64] = "", *whole_end = whole, *got_end = got;
        for (uint32_t i = 0, length = 1 + random_below(&random, 7); i < length; i++)
            stop[i] = "ab"[random_below(&random, 2)];
        nib_decoder *decoder;
        ASSERT_OK(nib_decoder_create(*state, &decoder, &err));
        ASSERT_OK(nib_decoder_add_stop(decoder, stop, strlen(stop), &err));
        for (int i = 0; i < 30; i++) {
            nib_token token = random_below(&random, END + 1);
            whole_end = stpcpy(whole_end, texts[token]);
            got_end = stpcpy(got_end, nib_decoder_push(decoder, token, NULL));
            assert_int_equal(nib_decoder_stopped(decoder), strstr(whole, stop) != NULL);
        }
        stpcpy(got_end, nib_decoder_flush(decoder, NULL));
        char *found = strstr(whole, stop);
        *(found ? found : whole_end) = '\0';
        assert_string_equal(got, whole);
        nib_decoder_destroy(decoder);
    }
}

static void a_limit_on_tokens_is_exact(void **state) {
    nib_token *tokens;
    size_t count;
    const char *text = "abababa";
    nib_message message = {sizeof message, .role = "user", .content = text};
    ASSERT_FAILS(nib_encode_at_most(*state, text, 7, 0, 3, &tokens, &count, &err), NIB_CONTEXT_FULL, "more than 3");
    ASSERT_FAILS(nib_encode_chat_at_most(*state, &message, 1, 0, 4, &tokens, &count, &err), NIB_CONTEXT_FULL, "than 4");
    assert_null(tokens);
    ASSERT_OK(nib_encode_at_most(*state, text, 7, 0, 4, &tokens, &count, &err));
    assert_int_equal(count, 4);
    nib_free(tokens);
    ASSERT_OK(nib_encode_chat_at_most(*state, &message, 1, 0, 5, &tokens, &count, &err));
    assert_int_equal(count, 5);
    nib_free(tokens);
}

static void a_content_with_a_length_goes_on_past_nul(void **state) {
    nib_message message = {sizeof message, .role = "user", .content = "a\0baa", .content_length = 3};
    const nib_token expected[] = {A, B, END}; // this vocabulary has no token for the NUL itself
    nib_token *tokens;
    size_t count;
    ASSERT_OK(nib_encode_chat(*state, &message, 1, 0, &tokens, &count, &err));
    assert_int_equal(count, 3);
    assert_memory_equal(tokens, expected, sizeof expected);
    nib_free(tokens);
}

enum { TASKS = 400 };

typedef struct shared {
    const nib_tokenizer *tokenizer;
    size_t counts[TASKS];
} shared;

static void encode_repeats(void *user, size_t index) {
    shared *s = user;
    char content[2 * TASKS + 1] = "";
    for (size_t i = 0; i < 2 * index; i++)
        content[i] = "ab"[i % 2];
    nib_token *tokens;
    nib_encode_chat(s->tokenizer, &(nib_message){sizeof(nib_message), "user", content}, 1, 0, &tokens,
                    &s->counts[index], NULL);
    nib_free(tokens);
}

static void threads_share_a_tokenizer(void **state) {
    shared s = {*state};
    nib_parallel_for(TASKS, 4, encode_repeats, &s);
    for (size_t i = 0; i < TASKS; i++)
        assert_int_equal(s.counts[i], i + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_calls_are_refused),
        cmocka_unit_test(messages_of_a_later_release_are_read),
        cmocka_unit_test(stops_match_text_and_whole_control_tokens),
        cmocka_unit_test(bad_stops_are_refused),
        cmocka_unit_test(random_stops_cut_as_a_search_does),
        cmocka_unit_test(a_limit_on_tokens_is_exact),
        cmocka_unit_test(a_content_with_a_length_goes_on_past_nul),
        cmocka_unit_test(threads_share_a_tokenizer),
    };
    return cmocka_run_group_tests(tests, open_tokenizer, close_tokenizer);
}
