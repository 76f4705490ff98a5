// keep_hidden: copies the residuals of each sequence's last rows to where later steps find them.
// Layout  The residual is f32 [row][width], and what is kept is [sequence][position % NIB_KEPT_HIDDEN][width].
// Work    A workgroup takes a row, unless a later row has the same place.
// Sync    None.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_RESIDUAL, readonly, vec4, residual);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_KEPT, writeonly, vec4, kept);

void main() {
    if (GROUP >= p.groups)
        return;
    nib_step_row row = rows.v[GROUP], later = rows.v[min(GROUP + NIB_KEPT_HIDDEN, p.groups - 1)];
    if (later.sequence == row.sequence && later.position == row.position + NIB_KEPT_HIDDEN)
        return;
    uint quads = p.width / 4, first = (row.sequence * NIB_KEPT_HIDDEN + row.position % NIB_KEPT_HIDDEN) * quads;
    for (uint i = THREAD; i < quads; i += THREADS)
        kept.v[first + i] = p.clears != 0 ? vec4(0) : residual.v[GROUP * quads + i];
}
