// sample: logits to a token, with no sort. Four dispatches; greedy decoding needs only the first and the last.
// Layout  For each output: scores f32 [vocabulary], a list of (score, token), and a state laid out below.
// Work    In the first three a workgroup takes a slice of the vocabulary.
//         SCORE  applies the penalties and the restrictions, and finds each slice's best and worst score.
//         COUNT  bins the scores by distance from the best, counting tokens and adding up their probabilities.
//         SPLIT  finds the bins in which top-k and top-p cut. Tokens ahead of them are sure to be kept and join the draw
//                at once; tokens in them go to the list.
//         PICK   one workgroup finds the exact cuts in the list by radix selection, and finishes the draw.
//         The draw takes the largest score plus Gumbel noise, which needs no order among the tokens and no running sum.
// Sync    Integer atomics alone, so the same logits and seed always give the same token.
// Bound   Latency.
#include "gpu/common.wgsl"
#let LONGEST_RUN = THREADS
#include "gpu/reduce.wgsl"
#include "ops/sample/leader.wgsl"
#include "kernels/sort/select.wgsl"

#read BINDING_LOGITS logits: array<f32>
#read BINDING_OUTPUTS outputs: array<nib_step_output>
#write BINDING_HISTORY history: array<u32>
#write BINDING_SCORES scores: array<f32>
#write BINDING_LIST list: array<vec2u>
#write BINDING_STATE state: array<atomic<u32>>
#write BINDING_RESULTS results: array<u32>
#read BINDING_RESTRICTIONS restrictions: array<u32>

// The state, in words: three histograms; the list's length; what SPLIT found; then a record for each slice.
#let COUNTS = 0, MASS_LOW = BINS, MASS_HIGH = 2 * BINS, LISTED = 3 * BINS, CUTS_K = LISTED + 1
#let BEFORE = LISTED + 2, GOAL = LISTED + 4, RECORDS = NIB_SAMPLER_HEADER_WORDS
#let BEST = 0, WORST = 2, DRAWN = 3, RECORD_WORDS = NIB_SAMPLER_RECORD_WORDS

const REACH = 22.0; // a token this far below the best, in nats, has less than a unit of mass: 2^-32

var<private> slice: u32;
var<private> state_at: u32;
var<private> scores_at: u32;
var<private> settings: nib_step_output;
var<private> best: f32;
var<private> bins_a_nat: f32;

fn state_word(at: u32) -> u32 {
    return atomicLoad(&state[state_at + at]);
}

fn set_state(at: u32, value: u32) {
    atomicStore(&state[state_at + at], value);
}

fn recorded(index: u32, field: u32) -> u32 {
    return state_word(RECORDS + index * RECORD_WORDS + field);
}

fn record_leader(field: u32) {
    elect_leader();
    if thread == 0 {
        set_state(RECORDS + slice * RECORD_WORDS + field, bitcast<u32>(leader));
        set_state(RECORDS + slice * RECORD_WORDS + field + 1, leader_token);
    }
}

fn find_range() {
    var ends = vec2f(LOWEST);
    for (var i = thread; i < p.slices; i += THREADS) {
        ends = max(ends, bitcast<vec2f>(vec2u(recorded(i, BEST), recorded(i, WORST))) * vec2f(1, -1));
    }
    ends = reduce_over(THREADS, ends.xyxy, true).xy;
    best = ends.x;
    bins_a_nat = opaque(f32(BINS) / clamp((ends.x + ends.y) / settings.temperature, 1e-20, REACH));
}

// Every pass has to round these steps alike.
fn opaque(value: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) ^ p.zero);
}

fn distance_of(score: f32) -> f32 {
    return opaque(opaque(best - score) / settings.temperature);
}

fn bin_of(score: f32) -> u32 {
    return select(BINS, min(u32(distance_of(score) * bins_a_nat), BINS - 1), distance_of(score) < REACH);
}

fn mass_of(score: f32) -> u32 {
    return u32(min(exp(-distance_of(score)) * 4294967296.0 + 0.5, 4294967040.0));
}

// top_p of a total mass: at least 1, and at most the total.
fn share_of(total: vec2u) -> vec2u {
    let mass = (f32(total.y) + f32(total.x) / 4294967296.0) * settings.top_p;
    let share = vec2u(max(u32(fract(mass) * 4294967296.0), 1u), u32(mass));
    return select(total, share, wide_less(share, total));
}

fn scramble(word: u32) -> u32 {
    var x = (word ^ (word >> 16)) * 0x85EBCA6B;
    x = (x ^ (x >> 13)) * 0xC2B2AE35;
    return x ^ (x >> 16);
}

fn join_draw(score: f32, token: u32) {
    if exp(-distance_of(score)) < settings.min_p && score < best {
        return;
    }
    let first = scramble(scramble(settings.seed_low + 0x9E3779B9) + settings.position);
    let second = scramble(scramble(settings.seed_high + 0x7F4A7C15) ^ scramble(settings.seed_low) ^ first);
    let u = min((f32(scramble(scramble(token ^ first) + second)) + 0.5) / 4294967296.0, 0.99999994);
    // Rare tokens win only with a tiny u, where a GPU's log(1 - u) is far too coarse.
    let wait = select(-log(1 - u), u * (1 + u * (0.5 + u * (1.0 / 3 + u * 0.25))), u < 0.03);
    consider(-distance_of(score) - log(wait), token);
}

#if PASS == NIB_PASS_SCORE
// For each token of the slice: how often it was generated, and RECENT.
#let RECENT = 1 << 31
var<workgroup> times_seen: array<atomic<u32>, SLICE>;
var<workgroup> biases: array<f32, SLICE>;

fn run_pass(which: u32) {
    let first = slice * SLICE;
    let count = min(SLICE, p.vocabulary - first);
    for (var i = thread; i < count; i += THREADS) {
        atomicStore(&times_seen[i], 0u);
        biases[i] = 0;
    }
    workgroupBarrier();
    let row = (settings.restriction - 1) * p.restriction_words;
    for (var i = thread; i < settings.biases; i += THREADS) {
        let at = restrictions[row + p.mask_words + 2 * i] - first;
        if at < count {
            biases[at] = bitcast<f32>(restrictions[row + p.mask_words + 2 * i + 1]);
        }
    }
    let window = select(min(settings.repeat_window, settings.position + 1), 0, settings.repeat_penalty == 1);
    for (var back = thread; back < max(window, settings.counted); back += THREADS) {
        let at = history[settings.sequence * p.history_stride + settings.position - back] - first;
        if at < count {
            atomicOr(&times_seen[at], select(0, RECENT, back < window));
            atomicAdd(&times_seen[at], u32(back < settings.counted));
        }
    }
    workgroupBarrier();
    var worst = HIGHEST;
    for (var i = thread; i < count; i += THREADS) {
        let seen = atomicLoad(&times_seen[i]);
        let logit = logits[scores_at + first + i];
        var score = logit;
        if seen >= RECENT {
            score = select(logit * settings.repeat_penalty, logit / settings.repeat_penalty, logit > 0);
        }
        score += biases[i];
        if seen % RECENT != 0 {
            score -= settings.presence_penalty + settings.frequency_penalty * f32(seen % RECENT);
        }
        if settings.restriction != 0 && ((restrictions[row + (first + i) / 32] >> (i % 32)) & 1) == 0 {
            score = LOWEST;
        }
        // A NaN becomes the best score, where PICK will see it.
        score = select(clamp(score, LOWEST, HIGHEST), HIGHEST, (bitcast<u32>(logit) & 0x7FFFFFFF) > 0x7F800000);
        scores[scores_at + first + i] = score;
        consider(score, first + i);
        worst = min(worst, score);
    }
    worst = -max_over(THREADS, -worst);
    record_leader(BEST);
    if thread == 0 {
        set_state(RECORDS + slice * RECORD_WORDS + WORST, bitcast<u32>(worst));
    }
    for (var i = thread; i < RECORDS && slice == 0; i += THREADS) {
        set_state(i, 0);
    }
}
#elif PASS == NIB_PASS_COUNT
var<workgroup> bin_counts: array<atomic<u32>, BINS>;

fn run_pass(which: u32) {
    if outputs[which].temperature == 0 {
        return;
    }
    find_range();
    for (var bin = thread; bin < BINS; bin += THREADS) {
        atomicStore(&bin_counts[bin], 0u);
    }
    clear_bins();
    for (var token = slice * SLICE + thread; token < min((slice + 1) * SLICE, p.vocabulary); token += THREADS) {
        let score = scores[scores_at + token];
        if bin_of(score) < BINS {
            atomicAdd(&bin_counts[bin_of(score)], 1u);
            add_to_bin(bin_of(score), mass_of(score));
        }
    }
    workgroupBarrier();
    for (var bin = thread; bin < BINS; bin += THREADS) {
        let count = atomicLoad(&bin_counts[bin]);
        let mass = bin_total(bin);
        if count != 0 {
            atomicAdd(&state[state_at + COUNTS + bin], count);
            let carry = u32(atomicAdd(&state[state_at + MASS_LOW + bin], mass.x) + mass.x < mass.x);
            atomicAdd(&state[state_at + MASS_HIGH + bin], mass.y + carry);
        }
    }
}
#elif PASS == NIB_PASS_SPLIT
fn load_bins(mass: bool) -> vec2u {
    workgroupBarrier();
    for (var bin = thread; bin < BINS; bin += THREADS) {
        set_bin(bin, vec2u(state_word(select(COUNTS, MASS_LOW, mass) + bin), select(0, state_word(MASS_HIGH + bin), mass)));
    }
    return sum_bins();
}

fn run_pass(which: u32) {
    let asked = outputs[which];
    if asked.temperature == 0 {
        return;
    }
    find_range();
    var first_listed = BINS;
    var last_listed = BINS - 1;
    var before = vec2u();
    var goal = vec2u(asked.top_k, 0);
    let cuts_k = asked.top_k != 0 && agree(load_bins(false).x) > asked.top_k;
    if !cuts_k && asked.top_p < 1 {
        goal = share_of(load_bins(true));
    }
    if cuts_k || asked.top_p < 1 {
        last_listed = find_cut(goal, &before);
        first_listed = last_listed;
    }
    // Top-p is a share of what top-k keeps, which only PICK will know: it gets all of that.
    if cuts_k && asked.top_p < 1 {
        first_listed = 0;
        before = vec2u();
    }
    if slice == 0 && thread == 0 {
        set_state(CUTS_K, u32(cuts_k));
        #for i 2
            set_state(BEFORE + i, before[i]);
            set_state(GOAL + i, goal[i]);
        #end
    }
    for (var token = slice * SLICE + thread; token < min((slice + 1) * SLICE, p.vocabulary); token += THREADS) {
        let score = scores[scores_at + token];
        if bin_of(score) < first_listed {
            join_draw(score, token);
        } else if bin_of(score) <= last_listed {
            list[scores_at + atomicAdd(&state[state_at + LISTED], 1u)] = vec2u(bitcast<u32>(score), token);
        }
    }
    record_leader(DRAWN);
}
#else
// Best first.
fn rank_key(score_bits: u32) -> u32 {
    return select(score_bits, (score_bits & 0x7FFFFFFF) ^ 0x7FFFFFFF, score_bits <= 0x80000000);
}

// The key at which the list's entries, up to `limit`, reach the goal. A goal of 0 means top_p of their mass.
fn cut_list(listed: u32, limit: u32, by_mass: bool, ahead: vec2u, asked_goal: vec2u) -> u32 {
    var before = ahead;
    var goal = asked_goal;
    var prefix = 0u;
    for (var shift = 24u; shift < 32; shift -= 8) {
        clear_bins();
        for (var i = thread; i < listed; i += THREADS) {
            let bits = list[scores_at + i].x;
            let key = rank_key(bits);
            if key <= limit && (key >> shift) / 256 == prefix {
                add_to_bin((key >> shift) & 255, select(1, mass_of(bitcast<f32>(bits)), by_mass));
            }
        }
        let total = sum_bins();
        if all(goal == vec2u()) {
            goal = share_of(total);
        }
        prefix = (prefix << 8) | find_cut(goal, &before);
    }
    return min(prefix, limit);
}

fn draw_from_list(cuts_p: bool) {
    let listed = state_word(LISTED);
    let before = vec2u(state_word(BEFORE), state_word(BEFORE + 1));
    var goal = vec2u(state_word(GOAL), state_word(GOAL + 1));
    var limit = 0xFFFFFFFFu;
    if agree(state_word(CUTS_K)) != 0 {
        limit = cut_list(listed, limit, false, before, goal);
        goal = vec2u();
    }
    if cuts_p {
        limit = cut_list(listed, limit, true, before, goal);
    }
    for (var i = thread; i < listed; i += THREADS) {
        let entry = list[scores_at + i];
        if rank_key(entry.x) <= limit {
            join_draw(bitcast<f32>(entry.x), entry.y);
        }
    }
}

fn run_pass(which: u32) {
    find_range();
    let field = select(DRAWN, BEST, settings.temperature == 0);
    for (var i = thread; i < p.slices; i += THREADS) {
        consider(bitcast<f32>(recorded(i, field)), recorded(i, field + 1));
    }
    if outputs[which].temperature != 0 {
        draw_from_list(outputs[which].top_p < 1);
    }
    elect_leader();
    let broken = abs(best) >= HIGHEST || leader_token >= p.vocabulary;
    if thread == 0 {
        results[which] = select(leader_token, NIB_BROKEN_TOKEN, broken);
        history[settings.sequence * p.history_stride + settings.position + 1] = select(leader_token, 0, broken);
    }
}
#end

fn run(group: u32) {
    let which = select(group / p.slices, group, PASS == NIB_PASS_PICK);
    slice = group % p.slices;
    state_at = which * p.state_words;
    scores_at = which * p.vocabulary;
    settings = outputs[which];
    run_pass(which);
}
