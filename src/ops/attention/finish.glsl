// The end of the shaders that take one row at a time. These can write any format, and undo the rotation of a cache in q8.
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"
#include "ops/attention/rotation.glsl"

// Neighbouring threads hold a head, four sums each. All threads call, and those that are `live` write.
void finish(bool live, uint row, uint head, uint split, uint quad, vec4 sum, float base, float weight, uvec4 places) {
    if (IS_Q8 && MODE != NIB_ATTEND_PART)
        sum = rotate(sum);
    if (live)
        sum = finished(row, head, quad, sum, base, weight);
    if (EMIT != NIB_ACT_NONE && EMIT != NIB_ACT_F16)
        emit(live, ALL_HEADS * HEAD_SIZE / 32, row, head * HEAD_SIZE + 4 * quad, sum, vec4(1), places);
    else if (live)
        store_finished(row, head, split, quad, sum, base, weight);
}
