#include "formats/rope.h"

#include <math.h>

#include "base/arith.h"

static void fill_table(nib_rope_table *table, uint32_t head_size, double base) {
    table->pairs = head_size / 2;
    for (uint32_t pair = 0; pair < table->pairs; pair++)
        table->frequencies[pair] = base != 0 ? pow(base, -2.0 * pair / head_size) : 0;
}

void nib_rope_start(nib_settings *settings, uint32_t head_size) {
    nib_rope_source *source = &settings->rope_source;
    fill_table(&settings->rope[NIB_ROPE_MAIN], head_size, source->base);
    fill_table(&settings->rope[NIB_ROPE_LONG], head_size, source->base);
    fill_table(&settings->rope[NIB_ROPE_WINDOWED], head_size, source->windowed_base);
    fill_table(&settings->rope[NIB_ROPE_NONE], head_size, 0);
    source->factor = source->gain = 1;
}

void nib_rope_scale_linear(nib_settings *settings, double factor) {
    nib_rope_table *table = &settings->rope[NIB_ROPE_MAIN];
    settings->rope_source.factor = factor;
    for (uint32_t pair = 0; pair < table->pairs; pair++)
        table->frequencies[pair] /= factor;
}

// The number of the pair that turns so many times in the original context. It need not be whole.
static double pair_that_turns(const nib_settings *settings, nib_yarn yarn, double turns) {
    return settings->rope[NIB_ROPE_MAIN].pairs * log(yarn.original_context / (2 * NIB_PI * turns)) /
           log(settings->rope_source.base);
}

double nib_rope_scale_yarn(nib_settings *settings, nib_yarn yarn) {
    nib_rope_table *table = &settings->rope[NIB_ROPE_MAIN];
    double first = pair_that_turns(settings, yarn, yarn.fast_turns);
    double last = pair_that_turns(settings, yarn, yarn.slow_turns);
    first = fmax(yarn.whole_pairs ? floor(first) : first, 0);
    last = fmin(yarn.whole_pairs ? ceil(last) : last, 2 * table->pairs - 1);
    double blend_length = last == first ? 0.001 : last - first; // as transformers avoids dividing by 0
    for (uint32_t pair = 0; pair < table->pairs; pair++) {
        double slowed = fmin(fmax((pair - first) / blend_length, 0), 1);
        table->frequencies[pair] *= 1 - slowed + slowed / yarn.factor;
    }
    settings->rope_source.factor = yarn.factor;
    settings->rope_source.yarn_context = yarn.original_context;
    settings->rope_source.has_odd_yarn = yarn.fast_turns != (double)NIB_YARN_FAST_TURNS ||
                                         yarn.slow_turns != (double)NIB_YARN_SLOW_TURNS || !yarn.whole_pairs;
    return 1 + 0.1 * log(fmax(yarn.factor, 1)); // the fit that the authors of yarn give
}

void nib_rope_scale_scores(nib_settings *settings, double squared_factor) {
    for (uint32_t i = 0; i < settings->layers; i++)
        if (settings->layer[i].mixer.attention.rope == NIB_ROPE_MAIN)
            settings->layer[i].mixer.attention.score_gain *= squared_factor;
}
