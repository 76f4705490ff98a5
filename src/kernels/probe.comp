// probe: tries the operations that fast variants rest on. No address depends on their answers.
// Layout  The words of the verdict are named in shaders.h.
// Work    One workgroup.
// Sync    Each thread marks the bit of its number in shared memory.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_VERDICT, , uint, verdict);

shared uint numbered[32];

// The least subnormal, and the negative of the greatest. Each way is tried by itself, or a compiler could cancel them.
bool keeps_f16_subnormals(uint one) {
    const uint HALVES = 0x83FF0001u;
    const uvec2 FLOATS = uvec2(0x33800000u, 0xB87FC000u);
    return floatBitsToUint(unpackHalf2x16(HALVES * one)) == FLOATS && packHalf2x16(uintBitsToFloat(FLOATS * one)) == HALVES;
}

void main() {
    uint one = verdict.v[NIB_PROBE_ONE], failed = 0;
    if (gl_LocalInvocationID.x < 32)
        numbered[gl_LocalInvocationID.x] = 0;
    barrier();
    uint bit = 1u << THREAD % 32;
    if ((atomicOr(numbered[THREAD / 32 % 32], bit) & bit) == 0 && THREAD < THREADS)
        atomicAdd(verdict.v[NIB_PROBE_THREADS], 1);
    atomicAdd(verdict.v[NIB_PROBE_KEPT], uint(keeps_f16_subnormals(one)));
#ifdef SUBGROUPS
    uint lane = gl_SubgroupInvocationID;
    bool right = subgroupExclusiveAdd(one) == lane;
    right = subgroupAdd(one) == SUBGROUP && right;
    right = subgroupBallotBitCount(subgroupBallot(lane % 2 == one) & gl_SubgroupLtMask) == lane / 2 && right;
    for (uint partner = 1; partner < SUBGROUP; partner *= 2)
        right = subgroupShuffleXor(THREAD * one, partner) == (THREAD ^ partner) && right;
    failed |= right ? 0 : NIB_FEATURE_SUBGROUPS;
#endif
#ifdef INTEGER_DOT
    failed |= dotPacked4x8EXT(int(0x80FF027Fu * one), int(0x807F03FEu * one)) == 16009 ? 0 : NIB_FEATURE_INTEGER_DOT;
#endif
    atomicOr(verdict.v[NIB_PROBE_FAILED], failed);
}
