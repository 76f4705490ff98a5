// What every shader starts with. Each defines run(group). The build adds its constants, its Params and the numbers of
// its bindings, as shader.h describes. webgpu/expand.h explains the directives.
//
// WebGPU promises only a subgroup's least size, which is SUBGROUP here, or 1 without them. Shaders work in aligned runs
// of that many lanes, and so are right whatever size they really get.
//
// A barrier has to be under conditions that the compiler can see are uniform: parameters, constants and what comes from
// read-only bindings, passed as arguments. Private variables do not count; see agree().
//
// wgpu-native does not clear shared memory as WebGPU says it should, so no shader relies on that.
#if SUBGROUP > 1 && IN_BROWSER
// wgpu-native has subgroups without this, and rejects it.
enable subgroups;
#end
#if HAS_F16
enable f16;
#end
#if SUBGROUP > 1 && IN_BROWSER
requires subgroup_id;
diagnostic(off, subgroup_uniformity);
#end

@group(0) @binding(NIB_WG_PARAMS_BINDING) var<uniform> p: Params;
var<private> thread: u32;
var<private> subgroup_lane: u32;

// Nothing promises that a subgroup's lanes have neighbouring local indices, so threads are numbered by lane. A long run
// of workgroups is folded into a grid within the device's limits, and may come a part at a time.
@compute @workgroup_size(THREADS)
fn main(
        #if SUBGROUP > 1
        @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_size) lanes: u32, @builtin(subgroup_invocation_id) lane: u32,
        #else
        @builtin(local_invocation_index) index: u32,
        #end
        @builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    #if SUBGROUP > 1
    thread = (subgroup * lanes + lane) % THREADS; // the remainder only tells a compiler the range
    subgroup_lane = lane;
    #else
    thread = index;
    #end
    let group = p.first_group + id.x + grid.x * (id.y + grid.y * id.z);
    if group < p.groups {
        run(group);
    }
}

var<workgroup> agreed: u32;

// The first thread's value, as one that is known to be uniform. All threads call. It is a barrier.
fn agree(value: u32) -> u32 {
    if thread == 0 {
        agreed = value;
    }
    return workgroupUniformLoad(&agreed);
}

fn div_up(a: u32, b: u32) -> u32 {
    return (a + b - 1) / b;
}

fn sum_of(v: vec4f) -> f32 {
    return (v.x + v.y) + (v.z + v.w);
}

fn max_of(v: vec4f) -> f32 {
    return max(max(v.x, v.y), max(v.z, v.w));
}

fn sigmoid(v: vec4f) -> vec4f {
    return 1 / (1 + exp(min(-v, vec4f(80))));
}

// cap * tanh(v / cap). A driver's own tanh may be coarse, or overflow.
fn soft_cap(v: vec4f, cap: f32) -> vec4f {
    return cap * (2 * sigmoid(v * (2 / cap)) - 1);
}

// Rounds to the nearest even, to infinity past the range, and keeps subnormals. pack2x16float leaves all three to the
// driver.
fn round_to_f16(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let size = bits & 0x7FFFFFFF;
    let subnormal = bitcast<u32>(abs(value) + 0.5) - 0x3F000000;
    let normal = min((size - 0x38000000 + 0xFFF + ((size >> 13) & 1)) >> 13, 0x7C00u);
    return ((bits >> 16) & 0x8000) | select(select(normal, subnormal, size < 0x38800000), 0x7E00u, size > 0x7F800000);
}

// Shaders convert f16 only through the next three functions, since a driver may flush subnormals: see common.glsl.
fn unpack_f16_pair(word: u32) -> vec2f {
    #if KEEPS_F16_SUBNORMALS
    return unpack2x16float(word);
    #else
    let halves = vec2u(word << 16, word);
    let signed_unit = bitcast<vec2f>((halves & vec2u(0x80000000)) | vec2u(0x33800000)); // 2^-24
    let subnormal = vec2f((halves >> vec2u(16)) & vec2u(0x3FF)) * signed_unit;
    return select(unpack2x16float(word), subnormal, (halves & vec2u(0x7C000000)) == vec2u());
    #end
}

fn unpack_f16(words: vec2u) -> vec4f {
    return vec4f(unpack_f16_pair(words.x), unpack_f16_pair(words.y));
}

// The values have to be within f16's range.
fn pack_f16(v: vec4f) -> vec2u {
    #if KEEPS_F16_SUBNORMALS
    return vec2u(pack2x16float(v.xy), pack2x16float(v.zw));
    #else
    return vec2u(round_to_f16(v.x) | (round_to_f16(v.y) << 16), round_to_f16(v.z) | (round_to_f16(v.w) << 16));
    #end
}

fn unpack_bf16(word: u32) -> vec2f {
    return bitcast<vec2f>(vec2u(word << 16, word & 0xFFFF0000));
}

fn unpack_i8(word: u32) -> vec4f {
    return vec4f(bitcast<vec4i>(vec4u(word) << vec4u(24, 16, 8, 0)) >> vec4u(24));
}

fn pack_i8(v: vec4i) -> u32 {
    let bytes = (bitcast<vec4u>(v) & vec4u(255)) << vec4u(0, 8, 16, 24);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}
