#include "formats/gguf/layers.h"

#include <math.h>

#include "formats/reader.h"

void nib_gguf_apply_layer_rules(const nib_family *family, const nib_settings *settings, uint32_t window, uint32_t index,
                                nib_layer_settings *layer) {
    nib_attention_settings *attention = &layer->mixer.attention;
    if (nib_is_last_of_each(index, family->defaults.no_rope_layer_interval))
        nib_remove_rope(layer);
    nib_give_window(layer, family, window);
    if (settings->layers == family->gguf_layers_scaled_by_width)
        attention->score_gain = sqrt((double)attention->head_size * attention->heads / settings->width);
}
