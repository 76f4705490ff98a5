#include "serve/answering.h"

#include <stdlib.h>

static bool refuse_for(const nib_error *err, refusal *why) {
    unsigned status = err->status == NIB_CONTEXT_FULL                                     ? TOO_MANY_REQUESTS
                      : err->status == NIB_BAD_ARGUMENT || err->status == NIB_UNSUPPORTED ? BAD_REQUEST
                      : err->status == NIB_BAD_FILE                                       ? SERVER_ERROR
                                                                                          : UNAVAILABLE;
    return refuse(why, status, NULL, "%s", err->message);
}

static const token_list *prompt_of(const answering *run, size_t index) {
    return &run->answer.asked->prompts[index / run->answer.asked->n];
}

// A prompt's other choices wait for its first token, and then find the prompt in the cache. A request that has been
// let in keeps one place in the queue, and takes more as far as there is room.
static bool start_choices(answering *run, refusal *why) {
    const request *r = run->answer.asked;
    for (; run->started < run->count && run->running < run->parallel; run->started++, run->running++) {
        size_t sibling = run->started % r->n;
        if (sibling && !run->choices[run->started - sibling].has_begun)
            break;
        const token_list *prompt = prompt_of(run, run->started);
        job_order order = {.prompt = prompt->ids,
                           .count = prompt->count,
                           .params = r->params,
                           .signal = &run->signal,
                           .has_place = run->started && !run->running};
        order.params.seed += r->has_seed ? sibling : run->started; // with a seed, each prompt gets what it would alone
        nib_error err;
        if (job_submit(run->worker, &order, &run->choices[run->started].job, &err))
            return (err.status == NIB_CONTEXT_FULL && run->running) || refuse_for(&err, why);
    }
    return true;
}

bool answering_start(answering *run, refusal *why) {
    answer *a = &run->answer;
    for (size_t i = 0; i < a->asked->prompt_count; i++)
        a->prompt_tokens += a->asked->prompts[i].count;
    run->has_ended = !run->spoken->write_progress;
    a->parts = json_object_new_array();
    if (!a->parts || (run->has_ended && !run->spoken->write_end(a)))
        return refuse_for_memory(why);
    if (run->has_ended)
        return true;
    nib_error err;
    if (job_signal_open(&run->signal, &err))
        return refuse_for(&err, why);
    run->choices = calloc(a->asked->prompt_count * a->asked->n, sizeof *run->choices);
    if (!run->choices)
        return refuse_for_memory(why);
    for (; run->count < a->asked->prompt_count * a->asked->n; run->count++)
        run->choices[run->count] = (choice){.index = run->count, .logprobs.is_chat = a->asked->is_chat};
    return start_choices(run, why);
}

static bool begin_choice(answering *run, choice *c, const job_event *event) {
    const request *r = run->answer.asked;
    const token_list *prompt = prompt_of(run, c->index);
    c->has_begun = true;
    run->answer.cached_tokens += c->index % r->n == 0 ? event->reused : 0;
    bool is_whole = reply_text_open(&c->text, run->answer.model->tokenizer, r);
    for (size_t i = 0; is_whole && !r->is_chat && i < prompt->count; i++) {
        if (r->echoes && event->logprob_count)
            is_whole = i ? logprobs_add(&c->logprobs, &c->text, job_prompt_logprobs(c->job, i), event->logprob_count)
                         : logprobs_add_first(&c->logprobs, &c->text, prompt->ids[0]);
        is_whole = is_whole && reply_text_push_prompt(&c->text, prompt->ids[i]);
    }
    return is_whole && reply_text_start(&c->text);
}

static bool end_choice(choice *c, bool is_cut) {
    if (!reply_text_flush(&c->text))
        return false;
    bool is_at_string = c->text.reply ? nib_reply_stopped(c->text.reply, NULL) : c->text.has_stopped;
    bool has_calls = c->text.reply && nib_reply_message(c->text.reply)->call_count;
    c->ending = is_at_string ? ENDED_AT_STRING : is_cut ? ENDED_AT_LIMIT : has_calls ? ENDED_WITH_CALLS : ENDED_ITSELF;
    return true;
}

static bool take_event(answering *run, choice *c, const job_event *event) {
    const request *r = run->answer.asked;
    bool is_stop = event->outcome == NIB_OUTCOME_STOP;
    if (r->only_echoes || (event->outcome != NIB_OUTCOME_TOKEN && !is_stop))
        return end_choice(c, event->outcome != NIB_OUTCOME_COMPLETE);
    c->tokens++;
    run->answer.tokens++;
    run->answer.drafts.accepted += event->drafts.accepted;
    run->answer.drafts.rejected += event->drafts.rejected;
    // Those who score a prompt count on one entry after it.
    if (event->logprob_count && (!is_stop || r->echoes) &&
        !logprobs_add(&c->logprobs, &c->text, event->logprobs, event->logprob_count))
        return false;
    if (!is_stop && !reply_text_push(&c->text, event->token))
        return false;
    return !(is_stop || c->text.has_stopped) || end_choice(c, false);
}

static void close_choice(answering *run, choice *c) {
    run->running -= c->job != NULL;
    job_close(c->job);
    c->job = NULL;
    reply_text_close(&c->text);
    logprobs_free(&c->logprobs);
}

static bool advance_choice(answering *run, choice *c, const job_event *event, refusal *why) {
    bool is_first = !c->has_begun;
    if ((is_first && !begin_choice(run, c, event)) || !take_event(run, c, event) ||
        !run->spoken->write_progress(&run->answer, c))
        return refuse_for_memory(why);
    c->has_written = true;
    if (c->ending)
        close_choice(run, c);
    if ((is_first || c->ending) && !start_choices(run, why))
        return false;
    run->has_ended = run->running == 0;
    return !run->has_ended || !run->spoken->write_end || run->spoken->write_end(&run->answer) || refuse_for_memory(why);
}

bool answering_advance(answering *run, bool *is_waiting, refusal *why) {
    *is_waiting = false;
    for (size_t i = 0; i < run->started; i++) {
        choice *c = &run->choices[run->turn++ % run->started];
        job_event event = {.outcome = NIB_OUTCOME_WAITING};
        nib_error err;
        if (c->job && job_take(c->job, &event, &err))
            return refuse_for(&err, why);
        if (event.outcome != NIB_OUTCOME_WAITING)
            return advance_choice(run, c, &event, why);
    }
    return *is_waiting = true;
}

void answering_stop(answering *run) {
    for (size_t i = 0; i < run->count; i++)
        close_choice(run, &run->choices[i]);
    job_signal_close(&run->signal);
    run->has_ended = true;
}

void answering_free(answering *run) {
    answering_stop(run);
    free(run->choices);
    json_object_put(run->answer.parts);
    text_free(&run->answer.block_text);
    text_free(&run->answer.out);
}
