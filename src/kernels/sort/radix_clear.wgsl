// radix_clear: zeros the counters that the dispatches after it add to.
// Layout  Any.
// Work    A thread takes four words.
#include "gpu/common.wgsl"

#write BINDING_COUNTERS counters: array<vec4u>

fn run(group: u32) {
    let at = group * THREADS + thread;
    if at < p.quads {
        counters[at] = vec4u();
    }
}
