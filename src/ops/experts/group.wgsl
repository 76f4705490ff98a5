// group: sorts a step's slots by expert, and cuts each expert's into tiles.
// Layout  routes.glsl for the choices and the list. The tiles that are left over name no expert.
// Work    One workgroup counts each expert's slots, adds up the counts, and deals out the slots. Their order within an
//         expert varies from run to run, and changes no result.
// Sync    Atomics in shared memory, between barriers.
// Bound   Latency.
#include "gpu/common.wgsl"

#read BINDING_CHOICES choices: array<u32>
#write BINDING_LIST list: array<u32>

var<workgroup> cursors: array<atomic<u32>, EXPERTS>; // at first they count
var<workgroup> counts: array<vec2u, EXPERTS>;        // of slots, and of tiles
var<workgroup> used_tiles: u32;

fn write_tile(tile: u32, entry: vec3u) {
    #for i NIB_TILE_WORDS
        list[NIB_TILE_WORDS * tile + i] = entry[i];
    #end
}

fn write_tiles(expert: u32) {
    var before = vec2u(NIB_TILE_WORDS * p.tiles, 0);
    for (var other = 0u; other < expert; other++) {
        before += counts[other];
    }
    atomicStore(&cursors[expert], before.x);
    let end = before.x + counts[expert].x;
    for (; before.x < end; before += vec2u(p.tile, 1)) {
        write_tile(before.y, vec3u(expert, before.x, min(before.x + p.tile, end)));
    }
    if expert == EXPERTS - 1 {
        used_tiles = before.y;
    }
}

fn run(group: u32) {
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        atomicStore(&cursors[expert], 0);
    }
    workgroupBarrier();
    for (var slot = thread; slot < p.slots; slot += THREADS) {
        atomicAdd(&cursors[choices[NIB_CHOICE_WORDS * slot]], 1);
    }
    workgroupBarrier();
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        let count = atomicLoad(&cursors[expert]);
        counts[expert] = vec2u(count, div_up(count, p.tile));
    }
    workgroupBarrier();
    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        write_tiles(expert);
    }
    workgroupBarrier();
    for (var tile = used_tiles + thread; tile < p.tiles; tile += THREADS) {
        write_tile(tile, vec3u(0xFFFFFFFF, 0, 0));
    }
    for (var slot = thread; slot < p.slots; slot += THREADS) {
        let at = atomicAdd(&cursors[choices[NIB_CHOICE_WORDS * slot]], 1);
        list[at] = slot;
    }
}
