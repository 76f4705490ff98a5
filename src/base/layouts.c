#include "base/layouts.h"

#include <stddef.h>

#include "base/arith.h"

static const nib_layout_traits layouts[] = {
    [NIB_LAYOUT_F32] = {"F32", 1, 4},
    [NIB_LAYOUT_F16] = {"F16", 1, 2},
    [NIB_LAYOUT_BF16] = {"BF16", 1, 2},
    [NIB_LAYOUT_Q4_0] = {"Q4_0", 32, 18},
    [NIB_LAYOUT_Q4_1] = {"Q4_1", 32, 20},
    [NIB_LAYOUT_Q8_0] = {"Q8_0", 32, 34},
    [NIB_LAYOUT_Q4_K] = {"Q4_K", 256, 144},
    [NIB_LAYOUT_Q6_K] = {"Q6_K", 256, 210},
    [NIB_LAYOUT_EXECUTORCH] = {"ExecuTorch", 4, 0},
    [NIB_LAYOUT_W4A16] = {"W4A16", 1, 0},
};

const nib_layout_traits *nib_layout_traits_of(nib_layout layout) {
    return (size_t)layout < NIB_COUNT(layouts) && layouts[layout].name ? &layouts[layout] : NULL;
}
