// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_LAYOUT_H
#define NIBBLE_LAYOUT_H

typedef enum nib_type {
    NIB_TYPE_F32 = 0,
    NIB_TYPE_F16 = 1,
    NIB_TYPE_BF16 = 2,
    NIB_TYPE_Q8_1 = 3,
    NIB_TYPE_Q8_1_X4 = 4,
} nib_type;

typedef enum nib_layout {
    NIB_LAYOUT_F32 = 1,
    NIB_LAYOUT_F16 = 2,
    NIB_LAYOUT_BF16 = 3,
    NIB_LAYOUT_Q4_0 = 4,
    NIB_LAYOUT_Q4_1 = 5,
    NIB_LAYOUT_Q8_0 = 6,
    NIB_LAYOUT_Q4_K = 7,
    NIB_LAYOUT_Q6_K = 8,
    NIB_LAYOUT_EXECUTORCH = 9,
    NIB_LAYOUT_W4A16 = 10,
    NIB_LAYOUT_Q5_0 = 11,
    NIB_LAYOUT_Q5_1 = 12,
    NIB_LAYOUT_Q2_K = 13,
    NIB_LAYOUT_Q3_K = 14,
    NIB_LAYOUT_Q5_K = 15,
    NIB_LAYOUT_IQ4_NL = 16,
    NIB_LAYOUT_IQ4_XS = 17,
    NIB_LAYOUT_COMPRESSED = 18,
    NIB_LAYOUT_COMPRESSED_ZEROS = 19,
    NIB_LAYOUT_GPTQ_V1 = 20,
    NIB_LAYOUT_GPTQ_V2 = 21,
    NIB_LAYOUT_AWQ = 22,
    NIB_LAYOUT_MLX = 23,
    NIB_LAYOUT_TORCHAO_TILED = 24,
    NIB_LAYOUT_TORCHAO_PLAIN = 25,
    NIB_LAYOUT_TORCHAO_UNPACKED = 26,
    NIB_LAYOUT_TORCHAO_INT8 = 27,
    NIB_LAYOUT_NBITS = 28,
    NIB_LAYOUT_NBITS_ZEROS = 29,
    NIB_LAYOUT_NBITS_FLOAT_ZEROS = 30,
} nib_layout;

#endif
