// probe: tries the operations that fast variants rest on. No address depends on their answers.
// Layout  Three words: the features that failed; how many threads had their own number; and a 1, which no compiler knows.
// Work    One workgroup.
// Sync    Each thread marks the bit of its number in shared memory.
#version 460
#include "gpu/common.glsl"

PARAMS(uint unused;);
BUFFER(0, , uint, verdict);

const uint SUBGROUPS_FAILED = 1, INTEGER_DOT_FAILED = 2;
shared uint numbered[32];

void main() {
    uint one = verdict.v[2], failed = 0;
    if (gl_LocalInvocationID.x < 32)
        numbered[gl_LocalInvocationID.x] = 0;
    barrier();
    uint bit = 1u << THREAD % 32;
    if ((atomicOr(numbered[THREAD / 32 % 32], bit) & bit) == 0 && THREAD < THREADS)
        atomicAdd(verdict.v[1], 1);
#ifdef SUBGROUPS
    uint lane = gl_SubgroupInvocationID;
    bool right = subgroupExclusiveAdd(one) == lane;
    right = subgroupAdd(one) == SUBGROUP && right;
    right = subgroupBallotBitCount(subgroupBallot(lane % 2 == one) & gl_SubgroupLtMask) == lane / 2 && right;
    for (uint partner = 1; partner < SUBGROUP; partner *= 2)
        right = subgroupShuffleXor(THREAD * one, partner) == (THREAD ^ partner) && right;
    failed |= right ? 0 : SUBGROUPS_FAILED;
#endif
#ifdef INTEGER_DOT
    failed |= dotPacked4x8EXT(int(0x80FF027Fu * one), int(0x807F03FEu * one)) == 16009 ? 0 : INTEGER_DOT_FAILED;
#endif
    atomicOr(verdict.v[0], failed);
}
