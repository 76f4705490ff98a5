#include "serve/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const double delay_bounds[DELAY_BUCKETS - 1] = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60};

void metrics_note_first_token(metrics *m, double seconds) {
    size_t bucket = 0;
    while (bucket < COUNT(delay_bounds) && seconds > delay_bounds[bucket])
        bucket++;
    m->delays[bucket]++;
    m->delay_microseconds += (uint64_t)(seconds * 1e6);
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP nibble_%s %s\n# TYPE nibble_%s %s\n", name, help, name, type);
}

static void print_delays(FILE *out, const metrics *m) {
    const char *name = "first_token_seconds";
    uint64_t count = 0;
    print_heading(out, name, "histogram", "From a request to its first token.");
    for (size_t i = 0; i < DELAY_BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (i < COUNT(delay_bounds))
            snprintf(bound, sizeof bound, "%g", delay_bounds[i]);
        count += m->delays[i];
        fprintf(out, "nibble_%s_bucket{le=\"%s\"} %" PRIu64 "\n", name, bound, count);
    }
    fprintf(out, "nibble_%s_sum %.6f\nnibble_%s_count %" PRIu64 "\n", name, (double)m->delay_microseconds / 1e6, name,
            count);
}

char *metrics_print(const metrics *m, const worker_state *state) {
    const struct {
        const char *name, *type, *help;
        uint64_t value;
    } plain[] = {
        {"up", "gauge", "Whether the engine works.", !state->failure.status},
        {"requests_running", "gauge", "Requests in the engine.", state->running},
        {"requests_waiting", "gauge", "Requests in the queue.", state->waiting},
        {"prompt_tokens_total", "counter", "Tokens of prompts.", state->prompt_tokens},
        {"cached_tokens_total", "counter", "Those of them that were found in the cache.", state->reused_tokens},
        {"generated_tokens_total", "counter", "Tokens generated.", state->generated_tokens},
        {"accepted_drafts_total", "counter", "Those of them that were drafts.", state->drafts.accepted},
        {"rejected_drafts_total", "counter", "Drafts that were run in vain.", state->drafts.rejected},
        {"preemptions_total", "counter", "Times that a request gave way in a full cache.", state->preemptions},
        {"hang_ups_total", "counter", "Requests whose client left before the end.", m->hang_ups},
    };
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    for (size_t i = 0; i < COUNT(plain); i++) {
        print_heading(out, plain[i].name, plain[i].type, plain[i].help);
        fprintf(out, "nibble_%s %" PRIu64 "\n", plain[i].name, plain[i].value);
    }
    print_heading(out, "responses_total", "counter", "Responses, by HTTP status.");
    for (size_t status = 0; status < HTTP_STATUSES; status++)
        if (m->responses[status])
            fprintf(out, "nibble_responses_total{code=\"%zu\"} %" PRIu64 "\n", status, (uint64_t)m->responses[status]);
    print_delays(out, m);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}
