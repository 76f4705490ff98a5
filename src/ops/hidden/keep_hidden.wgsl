// keep_hidden: copies the residuals of each sequence's last rows to where later steps find them.
// Layout  The residual is f32 [row][width], and what is kept is [sequence][position % NIB_KEPT_HIDDEN][width].
// Work    A workgroup takes a row, unless a later row has the same place.
// Sync    None.
#include "gpu/common.wgsl"

#read BINDING_RESIDUAL residual: array<vec4f>
#read BINDING_ROWS rows: array<nib_step_row>
#write BINDING_KEPT kept: array<vec4f>

fn run(group: u32) {
    let row = rows[group];
    let later = rows[min(group + NIB_KEPT_HIDDEN, p.groups - 1)];
    if later.sequence == row.sequence && later.position == row.position + NIB_KEPT_HIDDEN {
        return;
    }
    let quads = p.width / 4;
    let first = (row.sequence * NIB_KEPT_HIDDEN + row.position % NIB_KEPT_HIDDEN) * quads;
    for (var i = thread; i < quads; i += THREADS) {
        kept[first + i] = select(residual[group * quads + i], vec4f(), p.clears != 0);
    }
}
