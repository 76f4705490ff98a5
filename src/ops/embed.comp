// embed: each row's token to its line of the embedding, and the row's entries in the history and the page tables.
// Layout  layouts.glsl for some rows of the embedding; the result is f32 [rows][cols].
// Work    A workgroup takes a row, if its token is among those; a thread takes 8 values at a time.
// Sync    None.
#version 460
#include "gpu/common.glsl"

#include "kernels/product/weights.glsl"
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_HISTORY, , uint, history);
BUFFER(BINDING_PAGES, writeonly, uint, pages);
BUFFER(BINDING_WINDOW_PAGES, writeonly, uint, window_pages);
BUFFER(BINDING_RESULT, writeonly, vec4, result);

void main() {
    if (GROUP >= p.groups)
        return;
    start_weights();
    nib_step_row row = rows.v[GROUP];
    uint history_at = row.sequence * p.history_stride + row.position;
    uint token = row.token == NIB_SAMPLED_TOKEN ? history.v[history_at] : row.token;
    if (token - p.first_token >= p.tokens)
        return;
    if (THREAD == 0 && row.token != NIB_SAMPLED_TOKEN)
        history.v[history_at] = token;
    if (THREAD == 0 && row.position % NIB_PAGE_TOKENS == 0) {
        uint at = row.sequence * p.page_stride + row.position / NIB_PAGE_TOKENS;
        pages.v[at] = row.page;
        window_pages.v[at] = row.window_page;
    }

    for (uint i = THREAD; 8 * i < COLS; i += THREADS) {
        Block b = open_block(load_block((token - p.first_token) * ROW_QUADS, i / 4));
        vec2 scales = i % 4 < 2 ? block_scales(b).xz : block_scales(b).yw;
        mat2x4 codes = block_values(b, i % 4);
        UNROLLED(h, 2)
            if (8 * i + 4 * h < COLS)
                result.v[GROUP * COLS / 4 + 2 * i + h] = (codes[h] * scales.x + scales.y) * p.gain;
    }
}
