// Cooperative matrices built and read in registers. Vulkan does not say which lane holds which element, so these
// shaders run only where fragment_probe.comp has seen this order, which is that of NVIDIA's tensor cores.
//
// Matrices are 16 by 16 and subgroups have 32 lanes. With g = lane / 4 and t = lane % 4, a lane's eight elements are
// places 2t, 2t+1, 2t+8 and 2t+9 of line g, and then the same of line g+8. Lines are B's columns, and the others' rows.
// A sum does not care in which order its terms come, nor a row where it stands. So each lane loads whatever run of
// memory suits it, as long as both operands agree.
#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>

#define LANE_G (gl_SubgroupInvocationID / 4)
#define LANE_T (gl_SubgroupInvocationID % 4)

// Four terms each of row g and of row g+8.
MatrixA matrix_a(uvec2 first, uvec2 second) {
    MatrixA m;
    UNROLLED(i, 8)
        m[i] = unpackFloat2x16(i < 4 ? first[i / 2 % 2] : second[i / 2 % 2])[i % 2];
    return m;
}

// Four terms each of column g and of column g+8.
MatrixB matrix_b(uvec2 first, uvec2 second) {
    MatrixB m;
    UNROLLED(i, 8)
        m[i] = unpackFloat2x16(i < 4 ? first[i / 2 % 2] : second[i / 2 % 2])[i % 2];
    return m;
}

// The place of the lane's c-th element of a line.
uint sum_column(uint c) {
    return c / 2 * 8 + 2 * LANE_T + c % 2;
}
