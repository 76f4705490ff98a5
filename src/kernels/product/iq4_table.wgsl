// Looking up a block's 32 indices in IQ4's table, a bit of all the results at a time. See the Vulkan back end's
// iq4_table.glsl.
fn look_up(i: vec4u) -> array<vec4u, 2> {
    var words: array<u32, 8>;
    words[4] = i.y ^ (~i.x & (i.y ^ ~i.z));
    words[7] = i.y ^ (i.x & (i.y ^ i.z));
    words[1] = i.z ^ i.w ^ (words[7] | (~i.z & i.w));
    words[6] = i.w & (~i.z | words[7]);
    words[5] = i.y ^ words[4] ^ words[1];
    words[3] = i.x ^ i.y ^ (~words[5] & (i.x | ~i.y));
    words[2] = i.x ^ (~i.w | words[3]);
    words[0] = ~i.z | (words[3] ^ ~words[2]);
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
