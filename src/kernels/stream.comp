// stream: reads `count` uvec4 and copies the first `copied`. Moves a step's tables, and measures bandwidth.
// Layout  Any.
// Work    A thread takes four, a workgroup's width apart.
// Sync    None.
// Bound   Memory.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_FROM, readonly, uvec4, from);
BUFFER(BINDING_TO, writeonly, uvec4, to);

void main() {
    uint first = GROUP * 4 * THREADS + THREAD;
    if (first >= p.count)
        return;
    uvec4 values[4], mixed = uvec4(0);
    UNROLLED(u, 4)
        values[u] = from.v[p.from_skip + min(first + u * THREADS, p.count - 1)];
    UNROLLED(u, 4) {
        if (first + u * THREADS < p.copied)
            to.v[p.to_skip + first + u * THREADS] = values[u];
        mixed ^= values[u];
    }
    // A harmless store that depends on every load, so that none is optimized away.
    if ((mixed.x ^ mixed.y ^ mixed.z ^ mixed.w) == 0x5EED5EEDu)
        to.v[p.to_skip] = from.v[p.from_skip];
}
