// Looking up a block's 32 indices in IQ4's table or FP4's, a bit of all the results at a time. See nibble_tables.glsl.
fn look_up(i: vec4u) -> array<vec4u, 2> {
    var words: array<u32, 8>;
    #if CODES == NIB_CODES_FP4
    let size = vec4u(i.x & ~i.z, (i.z & i.x & ~i.y) | (~i.z & i.y), i.z & (i.x | ~i.y), i.z & i.y);
    words[3] = size.x;
    words[4] = size.y ^ (i.w & size.x);
    words[5] = size.z ^ (i.w & (size.x | size.y));
    words[7] = i.w & (i.x | i.y | i.z);
    words[6] = size.w ^ (words[7] & ~(size.w & ~i.x));
    #else
    words[4] = i.y ^ (~i.x & (i.y ^ ~i.z));
    words[7] = i.y ^ (i.x & (i.y ^ i.z));
    words[1] = i.z ^ i.w ^ (words[7] | (~i.z & i.w));
    words[6] = i.w & (~i.z | words[7]);
    words[5] = i.y ^ words[4] ^ words[1];
    words[3] = i.x ^ i.y ^ (~words[5] & (i.x | ~i.y));
    words[2] = i.x ^ (~i.w | words[3]);
    words[0] = ~i.z | (words[3] ^ ~words[2]);
    #end
    // Transposes 8 by 8 bits in each of the four bytes, from a word for each bit to a word for each four weights.
    #for level 3
        #let SPAN = 1 << level, LOW = level == 0 ? 0x55555555 : level == 1 ? 0x33333333 : 0x0F0F0F0F
        #for k 4
            #let AT = k / SPAN * 2 * SPAN + k % SPAN
            let swapped = ((words[AT] >> SPAN) ^ words[AT + SPAN]) & LOW;
            words[AT] ^= swapped << SPAN;
            words[AT + SPAN] ^= swapped;
        #end
    #end
    return array(vec4u(words[0], words[1], words[2], words[3]), vec4u(words[4], words[5], words[6], words[7]));
}
