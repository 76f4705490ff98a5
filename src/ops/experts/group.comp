// group: sorts a step's slots by expert, and cuts each expert's into tiles.
// Layout  routes.glsl for the choices and the list. The tiles that are left over name no expert.
// Work    One workgroup counts each expert's slots, adds up the counts, and deals out the slots. Their order within an
//         expert varies from run to run, and changes no result.
// Sync    Atomics in shared memory, between barriers.
// Bound   Latency.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_CHOICES, readonly, uint, choices);
BUFFER(BINDING_LIST, writeonly, uint, list);

shared uint counts[EXPERTS], tile_counts[EXPERTS], cursors[EXPERTS];
shared uint used_tiles;

void write_tile(uint tile, uvec3 entry) {
    UNROLLED(i, NIB_TILE_WORDS)
        list.v[NIB_TILE_WORDS * tile + i] = entry[i];
}

void write_tiles(uint expert) {
    uint first = NIB_TILE_WORDS * p.tiles, tile = 0;
    for (uint other = 0; other < expert; other++) {
        first += counts[other];
        tile += tile_counts[other];
    }
    cursors[expert] = first;
    for (uint end = first + counts[expert]; first < end; first += p.tile)
        write_tile(tile++, uvec3(expert, first, min(first + p.tile, end)));
    if (expert == EXPERTS - 1)
        used_tiles = tile;
}

void main() {
    if (GROUP >= p.groups)
        return;
    for (uint expert = THREAD; expert < EXPERTS; expert += THREADS)
        counts[expert] = 0;
    barrier();
    for (uint slot = THREAD; slot < p.slots; slot += THREADS)
        atomicAdd(counts[choices.v[NIB_CHOICE_WORDS * slot]], 1);
    barrier();
    for (uint expert = THREAD; expert < EXPERTS; expert += THREADS)
        tile_counts[expert] = div_up(counts[expert], p.tile);
    barrier();
    for (uint expert = THREAD; expert < EXPERTS; expert += THREADS)
        write_tiles(expert);
    barrier();
    for (uint tile = used_tiles + THREAD; tile < p.tiles; tile += THREADS)
        write_tile(tile, uvec3(0xFFFFFFFFu, 0, 0));
    for (uint slot = THREAD; slot < p.slots; slot += THREADS)
        list.v[atomicAdd(cursors[choices.v[NIB_CHOICE_WORDS * slot]], 1)] = slot;
}
