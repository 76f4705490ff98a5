// What every shader starts with: the extensions of its variant, its interface, and a few helpers.
#extension GL_EXT_control_flow_attributes : require
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#endif
#ifdef INTEGER_DOT
#extension GL_EXT_integer_dot_product : require
#endif
#ifdef MATRIX
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif

// The build writes this from the shader's nib_NAME_args: see shader.h.
#include <interface.glsl>

// Nothing promises that a subgroup's lanes have neighbouring local indices, so threads are numbered by lane.
#ifdef SUBGROUPS
#define THREAD (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID)
#else
#define THREAD gl_LocalInvocationID.x
#endif

// A long run of workgroups is folded into a grid within the device's limits. Return if GROUP >= p.groups. The run
// may be dispatched a part at a time.
#define GROUP (p.first_group + gl_WorkGroupID.x + gl_NumWorkGroups.x * (gl_WorkGroupID.y + gl_NumWorkGroups.y * gl_WorkGroupID.z))

#define BUFFER(index, access, type, name) layout(binding = index) access buffer name##_block { type v[]; } name
#define UNROLLED(i, count) [[unroll]] for (uint i = 0; i < (count); i++)

uint div_up(uint a, uint b) {
    return (a + b - 1) / b;
}

// Keeps a compiler from rearranging the arithmetic on either side. `precise` would too, but in Metal it makes each
// operation a call that is not optimized.
#define OPAQUE(value) uintBitsToFloat(floatBitsToUint(value) ^ p.zero)

float sum_of(vec4 v) {
    return (v.x + v.y) + (v.z + v.w);
}

float max_of(vec4 v) {
    return max(max(v.x, v.y), max(v.z, v.w));
}

vec4 sigmoid(vec4 v) {
    return 1 / (1 + exp(min(-v, 80)));
}

// cap * tanh(v / cap). A driver's own tanh may be coarse, or overflow.
vec4 soft_cap(vec4 v, float cap) {
    return cap * (2 * sigmoid(v * (2 / cap)) - 1);
}

// Rounds to the nearest even, to infinity past the range, and keeps subnormals. packHalf2x16 leaves all three to the
// driver. Below 2^-14, adding 0.5 rounds to a multiple of 2^-24, which is the unit of both that sum and a subnormal f16.
uint round_to_f16(float value) {
    uint bits = floatBitsToUint(value), size = bits & 0x7FFFFFFFu;
    uint subnormal = floatBitsToUint(abs(value) + 0.5) - 0x3F000000u;
    uint normal = min((size - 0x38000000u + 0xFFF + (size >> 13 & 1)) >> 13, 0x7C00);
    return (bits >> 16 & 0x8000) | mix(mix(normal, subnormal, size < 0x38800000u), 0x7E00u, size > 0x7F800000u);
}

// A driver may flush subnormal f16 values to zero, and most scales of the K and IQ formats are subnormal. So shaders
// convert only through the next three functions, which trust the driver's instructions only if the self-test has seen
// them keep subnormals. Otherwise they work those out from integers, by way of f32 values that are all normal.
// They select and do not branch, since a branch at each of their many uses takes some compilers minutes.
vec2 unpack_f16_pair(uint word) {
    uvec2 halves = uvec2(word << 16, word);
    vec2 signed_unit = uintBitsToFloat(halves & 0x80000000u | 0x33800000u); // 2^-24
    vec2 unpacked = unpackHalf2x16(word), subnormal = vec2(halves >> 16 & 0x3FF) * signed_unit;
    return mix(mix(unpacked, subnormal, equal(halves & 0x7C000000u, uvec2(0))), unpacked, bvec2(KEEPS_F16_SUBNORMALS));
}

vec4 unpack_f16(uvec2 words) {
    return vec4(unpack_f16_pair(words.x), unpack_f16_pair(words.y));
}

// The values have to be within f16's range.
uvec2 pack_f16(vec4 v) {
    uvec2 rounded = uvec2(round_to_f16(v.x) | round_to_f16(v.y) << 16, round_to_f16(v.z) | round_to_f16(v.w) << 16);
    return mix(rounded, uvec2(packHalf2x16(v.xy), packHalf2x16(v.zw)), bvec2(KEEPS_F16_SUBNORMALS));
}

vec2 unpack_bf16(uint word) {
    return uintBitsToFloat(uvec2(word << 16, word & 0xFFFF0000u));
}

vec4 unpack_i8(uint word) {
    return vec4(ivec4(word << 24, word << 16, word << 8, word) >> 24);
}

uint pack_i8(ivec4 v) {
    return uint((v.x & 255) | (v.y & 255) << 8 | (v.z & 255) << 16 | v.w << 24);
}
