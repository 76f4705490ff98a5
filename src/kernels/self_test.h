// Known-answer tests of a device's fast variants. Their numbers are small integers, so every answer is exact.
#ifndef NIB_KERNELS_SELF_TEST_H
#define NIB_KERNELS_SELF_TEST_H

#include "kernels/product/weight.h"

enum { NIB_EXAM_ROWS = 32, NIB_EXAM_COLS = 1024, NIB_EXAM_WEIGHT_BYTES = NIB_EXAM_ROWS * NIB_EXAM_COLS / 32 * 18 };

// Writes a prepared Q4_0 weight.
void nib_exam_weight(uint8_t *prepared, nib_weight_format *format);

// Each block of 32 has a 127.
float nib_exam_input(uint32_t token, uint32_t column);
float nib_exam_answer(uint32_t token, uint32_t row);

// One that is under way.
void nib_self_test_abandon(nib_gpu *gpu);

#endif
