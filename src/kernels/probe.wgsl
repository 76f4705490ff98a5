// probe: tries the operations that fast variants rest on. No address depends on their answers.
// Layout  Three words: the features that failed; how many threads ran; and a 1, which no compiler knows.
// Work    One workgroup.
// Sync    None.
#include "gpu/common.wgsl"
#let SUBGROUPS_FAILED = 1, INTEGER_DOT_FAILED = 2

struct Params { groups: u32, first_group: u32 }
#write 0 verdict: array<atomic<u32>>

fn run(group: u32) {
    let one = atomicLoad(&verdict[2]);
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
    failed |= select(SUBGROUPS_FAILED, 0, right);
    #end
    #if INTEGER_DOT
    failed |= select(INTEGER_DOT_FAILED, 0, dot4I8Packed(0x80FF027F * one, 0x807F03FE * one) == 16009);
    #end
    atomicOr(&verdict[0], failed);
    atomicAdd(&verdict[1], 1u);
}
