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
#version 460
#include "gpu/common.glsl"

const uint LONGEST_RUN = THREADS;
#include "gpu/reduce.glsl"
#include "ops/sample/leader.glsl"
#include "kernels/sort/select.glsl"

BUFFER(BINDING_LOGITS, readonly, float, logits);
BUFFER(BINDING_OUTPUTS, readonly, nib_step_output, outputs);
BUFFER(BINDING_HISTORY, , uint, history);
BUFFER(BINDING_SCORES, , float, scores);
BUFFER(BINDING_LIST, , uvec2, list);
BUFFER(BINDING_STATE, , uint, state);
BUFFER(BINDING_RESULTS, writeonly, uint, results);
BUFFER(BINDING_RESTRICTIONS, readonly, uint, restrictions);

// The state, in words: three histograms; the list's length; what SPLIT found; then a record for each slice.
const uint COUNTS = 0, MASS_LOW = BINS, MASS_HIGH = 2 * BINS, LISTED = 3 * BINS, CUTS_K = LISTED + 1;
const uint BEFORE = LISTED + 2, TARGET = LISTED + 4, RECORDS = NIB_SAMPLER_HEADER_WORDS;
const uint BEST = 0, BEST_TOKEN = 1, WORST = 2, DRAWN = 3, DRAWN_TOKEN = 4, RECORD_WORDS = NIB_SAMPLER_RECORD_WORDS;

const float REACH = 22; // a token this far below the best, in nats, has less than a unit of mass: 2^-32

shared float slice_scores[SLICE];
shared uint bin_counts[BINS], times_seen[SLICE], allowed[SLICE / 32];

uint which, slice, state_at, scores_at;
nib_step_output settings;
float best, bins_a_nat;

uint record_at(uint index) {
    return state_at + RECORDS + index * RECORD_WORDS;
}

void record_leader(uint field) {
    elect_leader();
    if (THREAD == 0) {
        state.v[record_at(slice) + field] = floatBitsToUint(leader);
        state.v[record_at(slice) + field + 1] = leader_token;
    }
}

void score_slice() {
    uint first = slice * SLICE, count = min(SLICE, p.vocabulary - first);
    UNROLLED(u, SLICE / THREADS) {
        slice_scores[u * THREADS + THREAD] = logits.v[scores_at + first + min(u * THREADS + THREAD, count - 1)];
        times_seen[u * THREADS + THREAD] = 0;
    }
    barrier();
    uint window = settings.repeat_penalty == 1 ? 0 : min(settings.repeat_window, settings.position + 1);
    for (uint back = THREAD; back < window; back += THREADS) {
        uint token = history.v[settings.sequence * p.history_stride + settings.position - back];
        if (token - first < count) {
            float logit = logits.v[scores_at + token];
            slice_scores[token - first] = logit > 0 ? logit / settings.repeat_penalty : logit * settings.repeat_penalty;
        }
    }
    for (uint back = THREAD; back < settings.counted; back += THREADS) {
        uint token = history.v[settings.sequence * p.history_stride + settings.position - back];
        if (token - first < count)
            atomicAdd(times_seen[token - first], 1);
    }
    barrier();
    uint row = (settings.restriction - 1) * p.restriction_words;
    for (uint i = THREAD; i < settings.biases; i += THREADS) {
        uint at = restrictions.v[row + p.mask_words + 2 * i] - first;
        if (at < count)
            slice_scores[at] += uintBitsToFloat(restrictions.v[row + p.mask_words + 2 * i + 1]);
    }
    for (uint i = THREAD; i < SLICE / 32; i += THREADS)
        allowed[i] = settings.restriction == 0 ? ~0u : restrictions.v[row + min(first / 32 + i, p.mask_words - 1)];
    barrier();
    float worst = HIGHEST;
    for (uint i = THREAD; i < count; i += THREADS) {
        float penalty = times_seen[i] == 0 ? 0 : settings.presence_penalty + settings.frequency_penalty * times_seen[i];
        // A NaN becomes the best score, where PICK will see it.
        bool is_nan = (floatBitsToUint(slice_scores[i]) & 0x7FFFFFFF) > 0x7F800000;
        bool is_allowed = (allowed[i / 32] >> i % 32 & 1) != 0;
        float score = is_nan ? HIGHEST : is_allowed ? clamp(slice_scores[i] - penalty, LOWEST, HIGHEST) : LOWEST;
        scores.v[scores_at + first + i] = score;
        consider(score, first + i);
        worst = min(worst, score);
    }
    worst = -reduce_over(THREADS, vec4(-worst), true).x;
    record_leader(BEST);
    if (THREAD == 0)
        state.v[record_at(slice) + WORST] = floatBitsToUint(worst);
    for (uint i = THREAD; i < RECORDS && slice == 0; i += THREADS)
        state.v[state_at + i] = 0;
}

void find_range() {
    vec4 ends = vec4(LOWEST);
    for (uint i = THREAD; i < p.slices; i += THREADS)
        ends.xy = max(ends.xy, uintBitsToFloat(uvec2(state.v[record_at(i) + BEST], state.v[record_at(i) + WORST])) * vec2(1, -1));
    ends = reduce_over(THREADS, ends, true);
    best = ends.x;
    bins_a_nat = BINS / clamp((ends.x + ends.y) / settings.temperature, 1e-20, REACH);
}

float distance_of(float score) {
    return OPAQUE(OPAQUE(best - score) / settings.temperature);
}

uint bin_of(float score) {
    float bin = distance_of(score) * bins_a_nat;
    return distance_of(score) < REACH ? min(uint(bin), BINS - 1) : BINS;
}

uint mass_of(float score) {
    return uint(min(exp(-distance_of(score)) * 4294967296.0 + 0.5, 4294967040.0));
}

// top_p of a total mass: at least 1, and at most the total.
uvec2 share_of(uvec2 total) {
    float mass = (float(total.y) + float(total.x) / 4294967296.0) * settings.top_p;
    uvec2 share = uvec2(max(uint(fract(mass) * 4294967296.0), 1), uint(mass));
    return wide_less(share, total) ? share : total;
}

uint scramble(uint x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

void join_draw(float score, uint token) {
    if (exp(-distance_of(score)) < settings.min_p && score < best)
        return;
    uint first = scramble(scramble(settings.seed_low + 0x9E3779B9u) + settings.position);
    uint second = scramble(scramble(settings.seed_high + 0x7F4A7C15u) ^ scramble(settings.seed_low) ^ first);
    float u = min((float(scramble(scramble(token ^ first) + second)) + 0.5) / 4294967296.0, 0.99999994);
    // Rare tokens win only with a tiny u, where a GPU's log(1 - u) is far too coarse.
    float wait = u < 0.03 ? u * (1 + u * (0.5 + u * (1.0 / 3 + u * 0.25))) : -log(1 - u);
    consider(-distance_of(score) - log(wait), token);
}

void count_slice() {
    for (uint bin = THREAD; bin < BINS; bin += THREADS)
        bin_counts[bin] = 0;
    clear_bins();
    UNROLLED(u, SLICE / THREADS) {
        uint token = slice * SLICE + u * THREADS + THREAD;
        float score = scores.v[scores_at + min(token, p.vocabulary - 1)];
        if (token < p.vocabulary && bin_of(score) < BINS) {
            atomicAdd(bin_counts[bin_of(score)], 1);
            add_to_bin(bin_of(score), mass_of(score));
        }
    }
    barrier();
    for (uint bin = THREAD; bin < BINS; bin += THREADS) {
        if (bin_counts[bin] == 0)
            continue;
        atomicAdd(state.v[state_at + COUNTS + bin], bin_counts[bin]);
        uint low = bin_low[bin], carry = uint(atomicAdd(state.v[state_at + MASS_LOW + bin], low) + low < low);
        atomicAdd(state.v[state_at + MASS_HIGH + bin], bin_high[bin] + carry);
    }
}

uvec2 load_bins(bool mass) {
    barrier();
    for (uint bin = THREAD; bin < BINS; bin += THREADS) {
        bin_low[bin] = state.v[state_at + (mass ? MASS_LOW : COUNTS) + bin];
        bin_high[bin] = mass ? state.v[state_at + MASS_HIGH + bin] : 0;
    }
    return sum_bins();
}

void split_slice() {
    uint first_listed = BINS, last_listed = BINS - 1;
    uvec2 before = uvec2(0), target = uvec2(settings.top_k, 0);
    bool cuts_k = settings.top_k != 0 && load_bins(false).x > settings.top_k;
    if (cuts_k) {
        first_listed = last_listed = find_cut(target, before);
        // Top-p is a share of what top-k keeps, which only PICK will know: it gets all of that.
        if (settings.top_p < 1) {
            first_listed = 0;
            before = uvec2(0);
        }
    } else if (settings.top_p < 1) {
        target = share_of(load_bins(true));
        first_listed = last_listed = find_cut(target, before);
    }
    if (slice == 0 && THREAD == 0) {
        state.v[state_at + CUTS_K] = uint(cuts_k);
        UNROLLED(i, 2) {
            state.v[state_at + BEFORE + i] = before[i];
            state.v[state_at + TARGET + i] = target[i];
        }
    }
    UNROLLED(u, SLICE / THREADS)
        slice_scores[u * THREADS + THREAD] = scores.v[scores_at + min(slice * SLICE + u * THREADS + THREAD, p.vocabulary - 1)];
    for (uint i = THREAD; i < min(SLICE, p.vocabulary - slice * SLICE); i += THREADS) {
        float score = slice_scores[i];
        if (bin_of(score) < first_listed)
            join_draw(score, slice * SLICE + i);
        else if (bin_of(score) <= last_listed)
            list.v[scores_at + atomicAdd(state.v[state_at + LISTED], 1)] = uvec2(floatBitsToUint(score), slice * SLICE + i);
    }
    record_leader(DRAWN);
}

// Best first.
uint rank_key(uint score_bits) {
    return ~ordered_bits(score_bits == 0x80000000u ? 0 : uintBitsToFloat(score_bits));
}

// The key at which the list's entries, up to `limit`, reach the target. A target of 0 means top_p of their mass.
uint cut_list(uint listed, uint limit, bool by_mass, uvec2 before, uvec2 target) {
    uint prefix = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        clear_bins();
        for (uint i = THREAD; i < listed; i += THREADS) {
            uint bits = list.v[scores_at + i].x, key = rank_key(bits);
            if (key <= limit && key >> shift >> 8 == prefix)
                add_to_bin(key >> shift & 255, by_mass ? mass_of(uintBitsToFloat(bits)) : 1);
        }
        uvec2 total = sum_bins();
        if (target == uvec2(0))
            target = share_of(total);
        prefix = prefix << 8 | find_cut(target, before);
    }
    return min(prefix, limit);
}

void draw_from_list() {
    uint listed = state.v[state_at + LISTED], limit = 0xFFFFFFFFu;
    uvec2 before = uvec2(state.v[state_at + BEFORE], state.v[state_at + BEFORE + 1]);
    uvec2 target = uvec2(state.v[state_at + TARGET], state.v[state_at + TARGET + 1]);
    if (state.v[state_at + CUTS_K] != 0) {
        limit = cut_list(listed, limit, false, before, target);
        target = uvec2(0);
    }
    if (settings.top_p < 1)
        limit = cut_list(listed, limit, true, before, target);
    for (uint i = THREAD; i < listed; i += THREADS) {
        uvec2 entry = list.v[scores_at + i];
        if (rank_key(entry.x) <= limit)
            join_draw(uintBitsToFloat(entry.x), entry.y);
    }
}

void pick() {
    uint field = settings.temperature == 0 ? BEST : DRAWN;
    for (uint i = THREAD; i < p.slices; i += THREADS)
        consider(uintBitsToFloat(state.v[record_at(i) + field]), state.v[record_at(i) + field + 1]);
    if (settings.temperature != 0)
        draw_from_list();
    elect_leader();
    bool broken = abs(best) >= HIGHEST || leader_token >= p.vocabulary;
    if (THREAD == 0) {
        results.v[which] = broken ? NIB_BROKEN_TOKEN : leader_token;
        history.v[settings.sequence * p.history_stride + settings.position + 1] = broken ? 0 : leader_token;
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    which = PASS == NIB_PASS_PICK ? GROUP : GROUP / p.slices;
    slice = GROUP % p.slices;
    state_at = which * p.state_words;
    scores_at = which * p.vocabulary;
    settings = outputs.v[which];
    if (PASS == NIB_PASS_SCORE) {
        score_slice();
        return;
    }
    find_range();
    if (PASS == NIB_PASS_PICK)
        pick();
    else if (PASS == NIB_PASS_COUNT && settings.temperature != 0)
        count_slice();
    else if (PASS == NIB_PASS_SPLIT && settings.temperature != 0)
        split_slice();
}
