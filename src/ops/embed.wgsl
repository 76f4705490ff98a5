// embed: each row's token to its line of the embedding, and the row's entries in the history and the page tables.
// Layout  layouts.wgsl for some rows of the embedding; the result is f32 [rows][cols].
// Work    A workgroup takes a row, if its token is among those; a thread takes 8 values at a time.
// Sync    None.
#include "gpu/common.wgsl"
#include "kernels/product/weights.wgsl"

#read BINDING_ROWS rows: array<nib_step_row>
#write BINDING_HISTORY history: array<u32>
#write BINDING_PAGES pages: array<u32>
#write BINDING_WINDOW_PAGES window_pages: array<u32>
#write BINDING_RESULT result: array<vec4f>

fn run(group: u32) {
    start_weights();
    let row = rows[group];
    let history_at = row.sequence * p.history_stride + row.position;
    var token = row.token;
    if token == NIB_SAMPLED_TOKEN {
        token = history[history_at];
    }
    if token - p.first_token >= p.tokens {
        return;
    }
    if thread == 0 && row.token != NIB_SAMPLED_TOKEN {
        history[history_at] = token;
    }
    if thread == 0 && row.position % NIB_PAGE_TOKENS == 0 {
        let at = row.sequence * p.page_stride + row.position / NIB_PAGE_TOKENS;
        pages[at] = row.page;
        window_pages[at] = row.window_page;
    }

    for (var i = thread; 8 * i < COLS; i += THREADS) {
        let b = open_block(load_block((token - p.first_token) * ROW_QUADS, i / 4));
        let scales = select(block_scales(b).yw, block_scales(b).xz, i % 4 < 2);
        let codes = block_values(b, i % 4);
        #for h 2
            if 8 * i + 4 * h < COLS {
                result[group * COLS / 4 + 2 * i + h] = (codes[h] * scales.x + scales.y) * p.gain;
            }
        #end
    }
}
