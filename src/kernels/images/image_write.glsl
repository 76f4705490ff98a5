// An array of f32, or with HALVES of f16, to the 3-D RGBA image `target`, which the includer declares.
// Layout  As in image_read.comp. A line's last texel is filled with zeros.
// Work    A thread makes one texel.

BUFFER(BINDING_ARRAY, readonly, uint, array);

void main() {
    uint index = GROUP * THREADS + THREAD, line = index / div_up(p.width, 4), x = index % div_up(p.width, 4);
    if (GROUP >= p.groups || index >= p.items)
        return;
    vec4 texel = vec4(0);
    UNROLLED(i, 4) {
        uint at = line * p.width + 4 * x + i;
        if (4 * x + i < p.width)
            texel[i] = HALVES ? unpack_f16_pair(array.v[at / 2] >> at % 2 * 16).x : uintBitsToFloat(array.v[at]);
    }
    imageStore(target, ivec3(x, line % p.height, line / p.height), texel);
}
