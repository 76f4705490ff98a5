// stream: reads `count` vec4u and copies the first `copied`. Moves a step's tables, and measures bandwidth.
// Layout  Any.
// Work    A thread takes four, a workgroup's width apart.
// Sync    None.
// Bound   Memory.
#include "gpu/common.wgsl"

#read BINDING_FROM source: array<vec4u>
#write BINDING_TO copy: array<vec4u>

fn run(group: u32) {
    let first = group * 4 * THREADS + thread;
    if first >= p.count {
        return;
    }
    var values: array<vec4u, 4>;
    var mixed = vec4u();
    #for u 4
        values[u] = source[p.from_skip + min(first + u * THREADS, p.count - 1)];
    #end
    #for u 4
        if first + u * THREADS < p.copied {
            copy[p.to_skip + first + u * THREADS] = values[u];
        }
        mixed ^= values[u];
    #end
    // A harmless store that depends on every load, so that none is optimized away.
    if (mixed.x ^ mixed.y ^ mixed.z ^ mixed.w) == 0x5EED5EED {
        copy[p.to_skip] = source[p.from_skip];
    }
}
