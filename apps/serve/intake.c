#include "serve/intake.h"

#include <inttypes.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "serve/body.h"

enum {
    SPARE_JSON_VALUES = 16384,   // for what a body has beside its prompt, such as tools' schemas
    MOST_KEPT_VALUES = 32768,    // in a body that is kept as JSON while it waits
    SMALL_BODY_BYTES = 64 << 10, // about 16,000 tokens of English
    LEAST_BUDGET = 64 << 20,
    BODIES_IN_BUDGET = 4, // of the largest size, if that makes it more
};

void intake_open(intake *in, uint32_t max_body) {
    uint64_t bodies = (uint64_t)BODIES_IN_BUDGET * max_body;
    *in = (intake){.budget = bodies > LEAST_BUDGET ? bodies : LEAST_BUDGET,
                   .small_turn = PTHREAD_MUTEX_INITIALIZER,
                   .large_turn = PTHREAD_MUTEX_INITIALIZER};
#ifdef __GLIBC__
    // Unless this is fixed, glibc raises it to the largest block that was freed, and then keeps up to 64 MiB of freed
    // memory for each thread.
    mallopt(M_MMAP_THRESHOLD, 2 * SMALL_BODY_BYTES);
#endif
}

// Small bodies are bounded by the number of connections, and are let in even when large ones have used up the budget.
static uint64_t charge_for(size_t length) {
    return length > SMALL_BODY_BYTES ? length : 0;
}

bool intake_append(intake *in, text_buffer *body, const char *piece, size_t size, refusal *why) {
    uint64_t more = charge_for(body->length + size) - charge_for(body->length);
    bool has_room = atomic_fetch_add(&in->held, more) + more <= in->budget || more == 0;
    if (has_room && text_append(body, piece, size))
        return true;
    atomic_fetch_sub(&in->held, more);
    if (has_room)
        return refuse_for_memory(why);
    return refuse(why, TOO_MANY_REQUESTS, NULL, "large bodies of %" PRIu64 " bytes in all are waiting to be read",
                  in->budget);
}

static bool read_body(const served_model *model, const protocol *spoken, text_buffer *body, request *r, refusal *why) {
    // Twice the context, so that a list of ids that is somewhat too long is told its length.
    size_t most_values = 2 * (size_t)model->context + SPARE_JSON_VALUES;
    json_object *parsed;
    if (!text_add(body, ""))
        return refuse_for_memory(why);
    if (!body_parse(body->bytes, body->length, most_values, &parsed, why))
        return false;
    bool is_read = spoken->read(model, parsed, r, why);
    json_object_put(parsed);
    return is_read;
}

static pthread_mutex_t *turn_for(intake *in, const text_buffer *body) {
    return body->length > SMALL_BODY_BYTES ? &in->large_turn : &in->small_turn;
}

bool intake_parse(intake *in, text_buffer *body, json_object **parsed, refusal *why) {
    if (!text_add(body, ""))
        return refuse_for_memory(why);
    pthread_mutex_lock(turn_for(in, body));
    bool is_parsed = body_parse(body->bytes, body->length, MOST_KEPT_VALUES, parsed, why);
    pthread_mutex_unlock(turn_for(in, body));
    return is_parsed;
}

bool intake_read(intake *in, const served_model *model, const protocol *spoken, text_buffer *body, request *r,
                 refusal *why) {
    pthread_mutex_t *turn = turn_for(in, body);
    pthread_mutex_lock(turn);
    bool is_read = read_body(model, spoken, body, r, why);
    pthread_mutex_unlock(turn);
    intake_release(in, body);
    return is_read;
}

void intake_release(intake *in, text_buffer *body) {
    uint64_t charge = charge_for(body->length);
    text_free(body);
    atomic_fetch_sub(&in->held, charge);
}
