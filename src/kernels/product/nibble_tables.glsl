// Looking up a block's 32 indices in IQ4's table, or FP4's. GLSL has no byte shuffle, and loads from a table would be the bound.
// So each bit of the results is worked out for all 32 at once, as a boolean function of the indices' four bits.
// On an H100 a tree of selects, a table in shared memory and a transposition by multiply-adds are no quicker.
// A search found the numbering below, under which each function is one instruction of three inputs.
const uint IQ4_INDICES[16] = {5, 7, 6, 2, 14, 10, 13, 15, 1, 12, 3, 4, 0, 9, 11, 8}; // of ggml's, from -127 to 113

uint select_bits(uint mask, uint ones, uint zeros) {
    return (ones ^ zeros) & mask ^ zeros;
}

void iq4_bits(uvec4 i, out uint words[8]) {
    words[4] = i.y ^ ~i.x & (i.y ^ ~i.z);
    words[7] = i.y ^ i.x & (i.y ^ i.z);
    words[1] = i.z ^ i.w ^ (words[7] | ~i.z & i.w);
    words[6] = i.w & (~i.z | words[7]);
    words[5] = i.y ^ words[4] ^ words[1];
    words[3] = i.x ^ i.y ^ ~words[5] & (i.x | ~i.y);
    words[2] = i.x ^ (~i.w | words[3]);
    words[0] = ~i.z | words[3] ^ ~words[2];
}

// Twice an FP4 is a whole number from -12 to 12, which goes in the top five bits. The sign is i.w.
void fp4_bits(uvec4 i, out uint words[8]) {
    uvec4 size = uvec4(i.x & ~i.z, select_bits(i.z, i.x & ~i.y, i.y), i.z & (i.x | ~i.y), i.z & i.y);
    words[0] = words[1] = words[2] = 0;
    words[3] = size.x;
    words[4] = size.y ^ i.w & size.x;
    words[5] = size.z ^ i.w & (size.x | size.y);
    words[7] = i.w & (i.x | i.y | i.z);
    words[6] = size.w ^ words[7] & ~(size.w & ~i.x);
}

// `zero` hides the masks from the compiler, which would otherwise spend an instruction on each and on its complement.
void look_up(uvec4 i, uint zero, out uvec4 first, out uvec4 second) {
    uint words[8];
    if (CODES == NIB_CODES_FP4)
        fp4_bits(i, words);
    else
        iq4_bits(i, words);
    // Transposes 8 by 8 bits in each of the four bytes, from a word for each bit to a word for each four weights.
    UNROLLED(level, 3) {
        uint span = 1u << level, low = (level == 0 ? 0x55555555 : level == 1 ? 0x33333333 : 0x0F0F0F0F) >> zero;
        UNROLLED(k, 4) {
            uint at = k / span * 2 * span + k % span, a = words[at], b = words[at + span];
            words[at] = select_bits(low, a, b << span);
            words[at + span] = select_bits(low, a >> span, b);
        }
    }
    first = uvec4(words[0], words[1], words[2], words[3]);
    second = uvec4(words[4], words[5], words[6], words[7]);
}
