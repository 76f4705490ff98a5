// logprobs: the log-probabilities, by the logits alone, of each sampled or given token and of the likeliest ones.
// Layout  For each output, ENTRIES of (token, log-probability): the sampled one, and then the best first.
// Work    A workgroup takes an output. Thread i has tokens i, i + THREADS, ..., and knows its best that is not listed
//         yet. When that is listed, all threads look for its next.
// Sync    Two elections an entry.
// Bound   Latency.
#version 460
#include "gpu/common.glsl"

const uint LONGEST_RUN = THREADS, ENTRIES = NIB_LOGPROB_ENTRIES;
#include "gpu/reduce.glsl"
#include "ops/sample/leader.glsl"

BUFFER(BINDING_LOGITS, readonly, float, logits);
BUFFER(BINDING_OUTPUTS, readonly, nib_step_output, outputs);
BUFFER(BINDING_RESULTS, readonly, uint, results);
BUFFER(BINDING_ENTRIES, writeonly, uvec2, entries);

float logit_of(uint token) {
    return max(logits.v[GROUP * p.vocabulary + min(token, p.vocabulary - 1)], LOWEST);
}

void elect_among(float value, uint token) {
    barrier();
    leader = value;
    leader_token = token;
    elect_leader();
}

void main() {
    if (GROUP >= p.groups || outputs.v[GROUP].logprobs == 0)
        return;
    for (uint token = THREAD; token < p.vocabulary; token += THREADS)
        consider(logit_of(token), token);
    float own = leader, best = reduce_over(THREADS, vec4(leader), true).x, mass = 0;
    uint own_token = leader_token;
    for (uint token = THREAD; token < p.vocabulary; token += THREADS)
        mass += exp(logit_of(token) - best);
    float log_mass = log(reduce_over(THREADS, vec4(mass), false).x);
    uint chosen = outputs.v[GROUP].given != 0 ? outputs.v[GROUP].given - 1 : results.v[GROUP];
    if (THREAD == 0)
        entries.v[GROUP * ENTRIES] = uvec2(chosen, floatBitsToUint(logit_of(chosen) - best - log_mass));

    for (uint entry = 1; entry < outputs.v[GROUP].logprobs; entry++) {
        elect_among(own, own_token);
        float listed = leader;
        uint listed_token = leader_token, owner = leader_token % THREADS;
        if (THREAD == 0)
            entries.v[GROUP * ENTRIES + entry] = uvec2(listed_token, floatBitsToUint(listed - best - log_mass));
        leader = LOWEST;
        leader_token = NIB_BROKEN_TOKEN;
        for (uint token = owner + THREAD * THREADS; token < p.vocabulary; token += THREADS * THREADS)
            if (logit_of(token) < listed || (logit_of(token) == listed && token > listed_token))
                consider(logit_of(token), token);
        elect_among(leader, leader_token);
        if (THREAD == owner) {
            own = leader;
            own_token = leader_token;
        }
    }
}
