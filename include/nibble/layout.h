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
    // More of ggml's blocks.
    NIB_LAYOUT_Q5_0 = 11,
    NIB_LAYOUT_Q5_1 = 12,
    NIB_LAYOUT_Q2_K = 13,
    NIB_LAYOUT_Q3_K = 14,
    NIB_LAYOUT_Q5_K = 15,
    NIB_LAYOUT_IQ4_NL = 16,
    NIB_LAYOUT_IQ4_XS = 17,
    // Other libraries' tensors, as their files hold them. Beside each: what goes in `data`, `scales` and `zeros`.
    NIB_LAYOUT_COMPRESSED = 18,        // compressed-tensors' weight_packed, weight_scale
    NIB_LAYOUT_COMPRESSED_ZEROS = 19,  // ... and weight_zero_point
    NIB_LAYOUT_GPTQ_V1 = 20,           // qweight, scales, qzeros
    NIB_LAYOUT_GPTQ_V2 = 21,           //
    NIB_LAYOUT_AWQ = 22,               // the same, of the GEMM version
    NIB_LAYOUT_MLX = 23,               // weight, scales, biases
    NIB_LAYOUT_TORCHAO_TILED = 24,     // qdata, scale_and_zero, packed on an NVIDIA GPU
    NIB_LAYOUT_TORCHAO_PLAIN = 25,     // qdata, scale, zero_point
    NIB_LAYOUT_TORCHAO_UNPACKED = 26,  // the same, with an int8 for each code from -8 to 7
    NIB_LAYOUT_TORCHAO_INT8 = 27,      // the same, with codes from -128 to 127
    NIB_LAYOUT_NBITS = 28,             // ONNX MatMulNBits' B, scales
    NIB_LAYOUT_NBITS_ZEROS = 29,       // ... and packed zero_points
    NIB_LAYOUT_NBITS_FLOAT_ZEROS = 30, // ... or zero_points of the scales' type
    // Floats of 4 bits (E2M1). NVFP4's scale for the whole matrix goes in the product's `alpha`.
    NIB_LAYOUT_MXFP4 = 31,        // ggml's blocks
    NIB_LAYOUT_NVFP4 = 32,        // ggml's blocks
    NIB_LAYOUT_MXFP4_ARRAYS = 33, // codes, even columns in the low nibble; a power of two (E8M0) for each 32
    NIB_LAYOUT_NVFP4_ARRAYS = 34, // the same, with an E4M3 for each 16
    // More of other libraries' tensors.
    NIB_LAYOUT_NF4 = 35,       // bitsandbytes' weight, and absmax as floats
    NIB_LAYOUT_FP8 = 36,       // E4M3 [rows][cols], scales [rows][ceil(cols / group_size)]
    NIB_LAYOUT_MLX_8 = 37,     // as those above, with 8 bits
    NIB_LAYOUT_GPTQ_V1_8 = 38, //
    NIB_LAYOUT_GPTQ_V2_8 = 39, //
    // ggml's blocks that need a codebook. Models may have them, but the linear kernel refuses them.
    NIB_LAYOUT_IQ3_S = 40,
    NIB_LAYOUT_IQ3_XXS = 41,
    NIB_LAYOUT_IQ2_S = 42,
    NIB_LAYOUT_IQ2_XS = 43,
    NIB_LAYOUT_IQ2_XXS = 44,
    NIB_LAYOUT_IQ1_S = 45,
    NIB_LAYOUT_IQ1_M = 46,
} nib_layout;

#endif
