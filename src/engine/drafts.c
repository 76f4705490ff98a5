#include "engine/drafts.h"

#include "base/arith.h"

// A draft model or head is taken to be right this often until it shows otherwise. While it is not used, what it has
// shown fades, so that it is tried again.
static const float USUAL_MODEL_HIT_RATE = 0.7F, LEARNING_RATE = 0.06F, FADING_RATE = 0.01F;

bool nib_drafts_create(nib_drafts *drafts, const nib_lookup_texts *texts) {
    *drafts = (nib_drafts){.model_hit_rate = USUAL_MODEL_HIT_RATE, .is_drafting = texts->prediction_count != 0};
    return nib_lookup_create(&drafts->lookup, texts);
}

void nib_drafts_free(nib_drafts *drafts) {
    nib_lookup_free(&drafts->lookup);
    *drafts = (nib_drafts){0};
}

uint32_t nib_draft_length_within(uint32_t most) {
    return nib_pow2_floor(NIB_MIN(most, NIB_MAX_DRAFTS) + 1) - 1;
}

uint32_t nib_share_of_drafts(const nib_draft_costs *costs) {
    bool has_room = costs->streams && costs->rows > costs->streams;
    return has_room ? nib_draft_length_within(costs->rows / costs->streams - 1) : 0;
}

// If every stream has so many drafts.
static float step_time(const nib_draft_costs *costs, uint32_t drafts) {
    enum { FIRST_FEW = 4 };
    uint32_t rows = costs->streams * (1 + drafts), later = rows - NIB_MIN(rows, FIRST_FEW);
    return 1 + costs->row * (float)(rows - 1) - costs->later_saving * (float)later + (drafts ? costs->wait : 0);
}

// The count of drafts that gives more tokens in a step's time than *best does, which it then raises; or 0.
static uint32_t find_better_count(const nib_draft_costs *costs, const float *chances, uint32_t most, float draft_time,
                                  float *best) {
    uint32_t better = 0;
    float all_right = 1, tokens = 1;
    for (uint32_t count = 1; count <= most; count++) {
        all_right *= chances[count - 1];
        tokens += all_right;
        float speed = tokens / (step_time(costs, count) + (float)count * draft_time);
        if (count == nib_draft_length_within(count) && speed > *best) {
            *best = speed;
            better = count;
        }
    }
    return better;
}

nib_draft_choice nib_drafts_choose(const nib_drafts *drafts, const nib_draft_costs *costs) {
    nib_draft_choice choice = {0};
    uint32_t most = nib_share_of_drafts(costs);
    if (most == 0)
        return choice;
    float chances[NIB_MAX_DRAFTS], best = 1 / step_time(costs, 0);
    uint32_t guessed = nib_lookup_guess(&drafts->lookup, costs->looks_up ? most : 0, choice.tokens, chances);
    choice.count = find_better_count(costs, chances, guessed, 0, &best);

    for (size_t i = 0; i < NIB_MAX_DRAFTS; i++)
        chances[i] = drafts->model_hit_rate;
    float model_time = costs->model_step * step_time(costs, 0);
    uint32_t modelled = find_better_count(costs, chances, NIB_MIN(most, costs->model_most), model_time, &best);
    return modelled ? (nib_draft_choice){.count = modelled, .uses_model = true} : choice;
}

void nib_drafts_receive(nib_drafts *drafts, const nib_draft_costs *costs, nib_token token, nib_token draft) {
    if (!drafts->lookup.text)
        return;
    nib_lookup_add(&drafts->lookup, token);
    if (drafts->unchecked && drafts->are_models)
        drafts->model_hit_rate += LEARNING_RATE * ((float)(token == draft) - drafts->model_hit_rate);
    else if (drafts->model_hit_rate < USUAL_MODEL_HIT_RATE)
        drafts->model_hit_rate += FADING_RATE * (USUAL_MODEL_HIT_RATE - drafts->model_hit_rate);
    drafts->promising = drafts->promising << 1 | (nib_drafts_choose(drafts, costs).count != 0);
}

bool nib_drafts_are_due(const nib_drafts *drafts, const nib_draft_costs *costs, uint32_t ahead) {
    return drafts->is_drafting || (ahead <= costs->lag && drafts->promising >> (costs->lag - ahead) & 1);
}
