// Looking up a block's 32 indices in IQ4's table. GLSL has no byte shuffle, and loads from a table would be the bound.
// So each bit of the results is worked out for all 32 at once, as a boolean function of the indices' four bits.
const int IQ4_VALUES[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

uint table_bit(uvec4 indices, uint bit) {
    uint choices[16];
    UNROLLED(i, 16)
        choices[i] = -uint(IQ4_VALUES[i] >> bit & 1);
    UNROLLED(level, 4)
        UNROLLED(i, 8)
            if (i < 8 >> level)
                choices[i] = choices[2 * i] & ~indices[level] | choices[2 * i + 1] & indices[level];
    return choices[0];
}

// Transposes 8 by 8 bits in each of the words' four bytes, from a word for each bit to a word for each four weights.
void look_up(uvec4 indices, out uvec4 first, out uvec4 second) {
    uint words[8];
    UNROLLED(bit, 8)
        words[bit] = table_bit(indices, bit);
    UNROLLED(level, 3) {
        uint span = 1u << level, low = level == 0 ? 0x55555555 : level == 1 ? 0x33333333 : 0x0F0F0F0F;
        UNROLLED(i, 4) {
            uint at = i / span * 2 * span + i % span, a = words[at], b = words[at + span];
            words[at] = a & low | b << span & ~low;
            words[at + span] = a >> span & low | b & ~low;
        }
    }
    first = uvec4(words[0], words[1], words[2], words[3]);
    second = uvec4(words[4], words[5], words[6], words[7]);
}
