// logprobs: the log-probabilities, by the logits alone, of each sampled or given token and of the likeliest ones.
// Layout  For each output, ENTRIES of (token, log-probability): the sampled one, and then the best first.
// Work    A workgroup takes an output. Thread i has tokens i, i + THREADS, ..., and knows its best that is not listed
//         yet. When that is listed, all threads look for its next.
// Sync    Two elections an entry.
// Bound   Latency.
#include "gpu/common.wgsl"
#let LONGEST_RUN = THREADS, ENTRIES = NIB_LOGPROB_ENTRIES
#include "gpu/reduce.wgsl"
#include "ops/sample/leader.wgsl"

#read BINDING_LOGITS logits: array<f32>
#read BINDING_OUTPUTS outputs: array<nib_step_output>
#read BINDING_RESULTS results: array<u32>
#write BINDING_ENTRIES entries: array<vec2u>

fn logit_of(which: u32, token: u32) -> f32 {
    return max(logits[which * p.vocabulary + min(token, p.vocabulary - 1)], LOWEST);
}

fn elect_among(value: f32, token: u32) {
    workgroupBarrier();
    leader = value;
    leader_token = token;
    elect_leader();
}

fn run(which: u32) {
    if outputs[which].logprobs == 0 {
        return;
    }
    for (var token = thread; token < p.vocabulary; token += THREADS) {
        consider(logit_of(which, token), token);
    }
    var own = leader;
    var own_token = leader_token;
    let best = max_over(THREADS, leader);
    var mass = 0.0;
    for (var token = thread; token < p.vocabulary; token += THREADS) {
        mass += exp(logit_of(which, token) - best);
    }
    let log_mass = log(sum_over(THREADS, mass));
    if thread == 0 {
        let chosen = select(outputs[which].given - 1, results[which], outputs[which].given == 0);
        entries[which * ENTRIES] = vec2u(chosen, bitcast<u32>(logit_of(which, chosen) - best - log_mass));
    }

    for (var entry = 1u; entry < outputs[which].logprobs; entry++) {
        elect_among(own, own_token);
        let listed = leader;
        let listed_token = leader_token;
        let owner = leader_token % THREADS;
        if thread == 0 {
            entries[which * ENTRIES + entry] = vec2u(listed_token, bitcast<u32>(listed - best - log_mass));
        }
        leader = LOWEST;
        leader_token = NIB_BROKEN_TOKEN;
        for (var token = owner + thread * THREADS; token < p.vocabulary; token += THREADS * THREADS) {
            let logit = logit_of(which, token);
            if logit < listed || (logit == listed && token > listed_token) {
                consider(logit, token);
            }
        }
        elect_among(leader, leader_token);
        if thread == owner {
            own = leader;
            own_token = leader_token;
        }
    }
}
