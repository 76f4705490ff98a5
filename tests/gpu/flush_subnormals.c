// OpQuantizeToF16 rounds an f32 to an f16's precision, and has to flush what would be subnormal. One goes before each
// conversion to f16, and after each conversion from it.
#include "gpu/flush_subnormals.h"

#include <stdlib.h>
#include <string.h>

// From the specifications of SPIR-V and of GLSL.std.450, which is the only extended set that the shaders import.
enum { HEADER_WORDS = 5, ID_BOUND = 3 };
enum { OP_EXT_INST = 12, OP_TYPE_FLOAT = 22, OP_TYPE_VECTOR = 23, OP_F_CONVERT = 115, OP_QUANTIZE_TO_F16 = 116 };
enum { PACK_HALF_2X16 = 58, UNPACK_HALF_2X16 = 62 };
enum { RESULT_TYPE = 1, RESULT = 2, EXT_INSTRUCTION = 4, QUANTIZE_WORDS = 4 };

// The ids of the float types, by their number of components.
typedef struct float_types {
    uint32_t f16[5], f32[5];
} float_types;

static void note_type(float_types *types, const uint32_t *in) {
    uint32_t op = in[0] & 0xFFFF;
    if (op == OP_TYPE_FLOAT)
        (in[2] == 16 ? types->f16 : types->f32)[1] = in[1];
    if (op == OP_TYPE_VECTOR && (in[2] == types->f16[1] || in[2] == types->f32[1]))
        (in[2] == types->f16[1] ? types->f16 : types->f32)[in[3]] = in[1];
}

static int is_extended(const uint32_t *in, uint32_t instruction) {
    return (in[0] & 0xFFFF) == OP_EXT_INST && in[EXT_INSTRUCTION] == instruction;
}

// The type of the instruction's operand if it converts to f16, and otherwise 0.
static uint32_t narrowed_type(const float_types *types, const uint32_t *in) {
    for (size_t n = 1; n <= 4 && (in[0] & 0xFFFF) == OP_F_CONVERT; n++)
        if (in[RESULT_TYPE] == types->f16[n])
            return types->f32[n];
    return is_extended(in, PACK_HALF_2X16) ? types->f32[2] : 0;
}

static uint32_t *put_quantize(uint32_t *out, uint32_t type, uint32_t result, uint32_t operand) {
    const uint32_t words[QUANTIZE_WORDS] = {QUANTIZE_WORDS << 16 | OP_QUANTIZE_TO_F16, type, result, operand};
    memcpy(out, words, sizeof words);
    return out + QUANTIZE_WORDS;
}

uint32_t *flush_subnormals(const uint32_t *words, size_t *count) {
    uint32_t *copy = malloc(2 * *count * sizeof *copy); // no conversion is shorter than what it gains
    if (!copy)
        abort();
    memcpy(copy, words, HEADER_WORDS * sizeof *copy);
    uint32_t *out = copy + HEADER_WORDS;
    float_types types = {0};
    for (const uint32_t *in = words + HEADER_WORDS; in < words + *count; in += in[0] >> 16) {
        size_t length = in[0] >> 16;
        note_type(&types, in);
        uint32_t narrowed = narrowed_type(&types, in), id = copy[ID_BOUND];
        int widens = !narrowed && ((in[0] & 0xFFFF) == OP_F_CONVERT || is_extended(in, UNPACK_HALF_2X16));
        copy[ID_BOUND] += narrowed || widens;
        if (narrowed)
            out = put_quantize(out, narrowed, id, in[length - 1]);
        uint32_t *conversion = memcpy(out, in, length * sizeof *out);
        out += length;
        if (narrowed)
            conversion[length - 1] = id;
        if (widens) {
            conversion[RESULT] = id;
            out = put_quantize(out, in[RESULT_TYPE], in[RESULT], id);
        }
    }
    *count = (size_t)(out - copy);
    return copy;
}
