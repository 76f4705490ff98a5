// probe: tries the operations that fast variants rest on. No address depends on their answers.
// Layout  The words of the verdict are named in shaders.h.
// Work    One workgroup.
// Sync    Each thread marks the bit of its number in shared memory.
#include "gpu/common.wgsl"

#write BINDING_VERDICT verdict: array<atomic<u32>>

var<workgroup> numbered: array<atomic<u32>, (THREADS + 31) / 32>;

// The least subnormal, and the negative of the greatest. Each way is tried by itself, or a compiler could cancel them.
fn keeps_f16_subnormals(one: u32) -> bool {
    let halves = 0x83FF0001u;
    let floats = vec2u(0x33800000, 0xB87FC000);
    return all(bitcast<vec2u>(unpack2x16float(halves * one)) == floats) && pack2x16float(bitcast<vec2f>(floats * one)) == halves;
}

fn run(group: u32) {
    let one = atomicLoad(&verdict[NIB_PROBE_ONE]);
    var failed = 0u;
    #if SUBGROUP > 1
    // Runs of lanes have to be runs of threads.
    let votes = subgroupBallot(thread % 2 == one)[subgroup_lane / 32] >> (subgroup_lane % 32 / SUBGROUP * SUBGROUP);
    var right = subgroup_lane % SUBGROUP == thread % SUBGROUP && (votes ^ 0xAAAAAAAA) << (32 - SUBGROUP) == 0;
        #for s 5
            #if 1 << s < SUBGROUP
        right &= subgroupShuffleXor(thread * one, 1u << s) == (thread ^ (1u << s));
            #end
        #end
    failed |= select(NIB_FEATURE_SUBGROUPS, 0, right);
    #end
    #if INTEGER_DOT
    failed |= select(NIB_FEATURE_INTEGER_DOT, 0, dot4I8Packed(0x80FF027F * one, 0x807F03FE * one) == 16009);
    #end
    atomicAdd(&verdict[NIB_PROBE_KEPT], u32(keeps_f16_subnormals(one)));
    atomicOr(&verdict[NIB_PROBE_FAILED], failed);
    atomicStore(&numbered[thread / 32], 0u);
    workgroupBarrier();
    let bit = 1u << (thread % 32);
    atomicAdd(&verdict[NIB_PROBE_THREADS], u32((atomicOr(&numbered[thread / 32], bit) & bit) == 0));
}
