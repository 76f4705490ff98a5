// How numbers and weight matrices are stored. docs/kernels.md gives each layout byte by byte.
#ifndef NIBBLE_LAYOUT_H
#define NIBBLE_LAYOUT_H

typedef enum nib_type {
    NIB_TYPE_F32 = 0,
    NIB_TYPE_F16 = 1,
    NIB_TYPE_BF16 = 2,
    NIB_TYPE_Q8_1 = 3,    // ggml's blocks of 32 values in 36 bytes
    NIB_TYPE_Q8_1_X4 = 4, // ggml's Vulkan packing: four such blocks in 144 bytes, headers first
} nib_type;

typedef enum nib_layout {
    // Plain row-major floats.
    NIB_LAYOUT_F32 = 1,
    NIB_LAYOUT_F16 = 2,
    NIB_LAYOUT_BF16 = 3,
    // ggml's blocks, as GGUF files hold them.
    NIB_LAYOUT_Q4_0 = 4,
    NIB_LAYOUT_Q4_1 = 5,
    NIB_LAYOUT_Q8_0 = 6,
    NIB_LAYOUT_Q4_K = 7,
    NIB_LAYOUT_Q6_K = 8,
    // Codes u8 [rows][cols / 2], even columns in the high nibble. Scales [cols / group_size][rows][2] hold (scale,
    // zero).
    // weight = (code - 8) * scale + zero
    NIB_LAYOUT_EXECUTORCH = 9,
    // Codes u8 [rows][16 * ceil(cols / 32)], even columns in the low nibble. Scales [rows][ceil(cols / group_size)].
    // weight = (code - 8) * scale
    NIB_LAYOUT_W4A16 = 10,
} nib_layout;

#endif
