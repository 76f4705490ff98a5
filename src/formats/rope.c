#include "formats/rope.h"

#include <inttypes.h>
#include <math.h>

#include "base/arith.h"
#include "base/error.h"

static void fill_table(nib_rope_table *table, uint32_t turned, double base) {
    table->pairs = turned / 2;
    table->gain = 1;
    for (uint32_t pair = 0; pair < table->pairs; pair++)
        table->frequencies[pair] = base != 0 ? pow(base, -2.0 * pair / turned) : 0;
}

static uint32_t head_size_with(const nib_settings *settings, nib_rope rope) {
    for (const nib_layer_settings *layer = settings->layer; layer < settings->layer + settings->layers; layer++)
        if (layer->mixer.attention.rope == rope)
            return layer->mixer.attention.head_size;
    return settings->layer[0].mixer.attention.head_size;
}

uint32_t nib_main_head_size(const nib_settings *settings) {
    return head_size_with(settings, NIB_ROPE_MAIN);
}

nib_status nib_rope_start(nib_settings *settings, uint32_t turned, const char *path, nib_error *err) {
    nib_rope_source *source = &settings->rope_source;
    uint32_t main_head = nib_main_head_size(settings), windowed_head = head_size_with(settings, NIB_ROPE_WINDOWED);
    turned = turned ? turned : main_head;
    if (turned > main_head || turned % 2 != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s has rope turn %" PRIu32 " values, in pairs, of a head of %" PRIu32, path,
                        turned, main_head);
    for (nib_layer_settings *layer = settings->layer; layer < settings->layer + settings->layers; layer++) {
        nib_attention_settings *attention = &layer->mixer.attention;
        bool is_windowed = attention->rope == NIB_ROPE_WINDOWED;
        if (attention->head_size != (is_windowed ? windowed_head : main_head))
            return nib_fail(err, NIB_UNSUPPORTED, "%s has layers of one type whose heads differ in size", path);
        attention->rope_size = is_windowed ? windowed_head : turned;
    }
    fill_table(&settings->rope[NIB_ROPE_MAIN], turned, source->base);
    fill_table(&settings->rope[NIB_ROPE_LONG], turned, source->base);
    fill_table(&settings->rope[NIB_ROPE_WINDOWED], windowed_head, source->windowed_base);
    fill_table(&settings->rope[NIB_ROPE_NONE], turned, 0);
    source->factor = source->gain = 1;
    return NIB_OK;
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

void nib_rope_scale_yarn(nib_settings *settings, nib_yarn yarn) {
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
    settings->rope_source.has_odd_yarn =
        yarn.fast_turns != (double)NIB_YARN_FAST_TURNS || yarn.slow_turns != (double)NIB_YARN_SLOW_TURNS;
    settings->rope_source.yarn_rounds = yarn.whole_pairs;
}

double nib_yarn_gain(double factor, double weight) {
    return 1 + 0.1 * weight * log(fmax(factor, 1));
}

// Where rope turns whole heads, that is the same as multiplying the scores by the factor's square, which costs nothing.
void nib_rope_amplify(nib_settings *settings, double factor) {
    if (2 * settings->rope[NIB_ROPE_MAIN].pairs < nib_main_head_size(settings)) {
        settings->rope[NIB_ROPE_MAIN].gain *= factor;
        settings->rope[NIB_ROPE_LONG].gain *= factor;
        return;
    }
    for (uint32_t i = 0; i < settings->layers; i++)
        if (settings->layer[i].mixer.attention.rope == NIB_ROPE_MAIN)
            settings->layer[i].mixer.attention.score_gain *= factor * factor;
}
