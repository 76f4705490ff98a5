"""The kernels on a page's own device and encoder, against numpy and the gguf package."""

import gguf
import numpy as np
import pytest
from accuracy import worst_row_error

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]

SET_UP = """async (rich) => {
    const adapter = await navigator.gpu.requestAdapter();
    const requiredFeatures = ["subgroups", "shader-f16"].filter((name) => rich && adapter.features.has(name));
    window.device = await adapter.requestDevice({requiredFeatures});
    window.kernels = await nibble.Kernels.create(device);
}"""

# Arrays come as hex, or as a size, and parameters name them. All are ranges of one buffer, as with an allocator.
RUN = """async ([calls, arrays]) => {
    const spans = {};
    let size = 0;
    for (const [name, array] of Object.entries(arrays)) {
        spans[name] = {offset: size, size: Math.ceil((array.length / 2 || array) / 4) * 4};
        size += Math.ceil(spans[name].size / 256) * 256;
    }
    const {STORAGE, COPY_SRC, COPY_DST, MAP_READ} = GPUBufferUsage;
    device.pushErrorScope("validation");
    const buffer = device.createBuffer({size, usage: STORAGE | COPY_SRC, mappedAtCreation: true});
    const image = new Uint8Array(buffer.getMappedRange()).fill(255);
    for (const [name, array] of Object.entries(arrays))
        if (array.length) image.set(Uint8Array.fromHex(array), spans[name].offset);
    buffer.unmap();
    const encoder = device.createCommandEncoder();
    for (const [kernel, params] of calls) {
        for (const [key, value] of Object.entries(params))
            if (value in spans) params[key] = {buffer, ...spans[value]};
        kernels[kernel](encoder, params);
    }
    const copy = device.createBuffer({size, usage: MAP_READ | COPY_DST});
    encoder.copyBufferToBuffer(buffer, 0, copy, 0, size);
    device.queue.submit([encoder.finish()]);
    kernels.reset();
    const error = await device.popErrorScope();
    if (error) throw new Error(error.message);
    await copy.mapAsync(GPUMapMode.READ);
    const bytes = new Uint8Array(copy.getMappedRange());
    return Object.entries(spans).map(([name, s]) => [name, bytes.subarray(s.offset, s.offset + s.size).toHex()]);
}"""


@pytest.fixture(params=[False, True], ids=["no features", "all features"])
def run(page, request):
    page.evaluate(SET_UP, request.param)

    def record(*calls, **arrays):
        arrays = {name: array if isinstance(array, int) else array.tobytes().hex() for name, array in arrays.items()}
        return {name: bytes.fromhex(text) for name, text in page.evaluate(RUN, [list(map(list, calls)), arrays])}

    record.size = lambda name, *args: page.evaluate("([name, args]) => kernels[name](...args)", [name, list(args)])
    return record


def error(out, expected):
    return worst_row_error(out.reshape(expected.shape), expected)


def test_products(run):
    rng = np.random.default_rng(0)
    rows, cols = 20, 64
    x, weight = np.float32(rng.normal(size=(20, cols))), np.float32(rng.normal(size=(rows, cols)))
    blocks = gguf.quantize(weight, gguf.GGMLQuantizationType.Q4_0)
    shape = {"layout": "q4_0", "rows": rows, "cols": cols}
    linear = {"shape": shape, "prepared": "prepared"}
    out = run(
        ("quantize", {"x": "x", "y": "bytes", "count": x.size, "yType": "q8_1"}),
        ("prepareWeight", linear | {"data": "blocks"}),
        ("linear", linear | {"x": "bytes", "xType": "q8_1", "y": "y", "m": 20, "alpha": 0.5}),
        x=x,
        blocks=blocks,
        bytes=run.size("quantizedSize", "q8_1", x.size),
        prepared=run.size("weightSize", shape),
        y=4 * 20 * rows,
    )
    scales = abs(x.reshape(-1, 32)).max(1, keepdims=True) / np.float32(127)
    q8 = np.frombuffer(out["bytes"], [("scale", "f2", 1), ("sum", "f2"), ("codes", "i1", 32)])
    assert np.array_equal(q8["scale"], np.float16(scales))
    assert np.array_equal(q8["codes"], np.round(x.reshape(-1, 32) / scales))
    expected = 0.5 * np.float64(x) @ gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_0).T
    assert error(np.frombuffer(out["y"], "f4"), expected) <= 1e-2

    codes, scales = rng.integers(0, 16, (rows, cols), "u1"), np.float16(rng.normal(size=(rows, 2)))
    shape = shape | {"layout": "w4a16", "scaleType": "f16"}
    linear = {"shape": shape, "prepared": "prepared"}
    out = run(
        ("prepareWeight", linear | {"data": "codes", "scales": "scales"}),
        ("linear", linear | {"x": "x", "y": "y", "m": 1}),
        (
            "matvec",
            {"a": "a", "x": "x", "y": "z", "bias": "bias", "rows": rows, "cols": 33, "aRowStride": cols, "xOffset": 3},
        ),
        x=x,
        codes=codes[:, ::2] | codes[:, 1::2] << 4,
        scales=scales,
        a=np.float16(weight),
        bias=x[1],
        prepared=run.size("weightSize", shape),
        y=4 * rows,
        z=4 * rows,
    )
    assert error(np.frombuffer(out["y"], "f4"), (codes - 8.0) * np.float64(scales).repeat(32, 1) @ x[0]) <= 1e-5
    assert (
        error(np.frombuffer(out["z"], "f4"), np.float64(np.float16(weight))[:, :33] @ x[0, 3:36] + x[1, :rows]) <= 1e-5
    )


def test_sorting(run):
    keys = np.random.default_rng(0).integers(0, 2**32, 3000, "u4")
    keys[::3] = keys[0]
    sort, top = {"count": 3000, "valueType": "32", "endBit": 24}, {"count": 3000, "k": 5}
    out = run(
        ("histogram", {"keys": "keys", "counts": "counts", "count": 3000}),
        ("topK", top | {"keys": "keys", "topKeys": "top", "topIndices": "indices", "scratch": "scratch"}),
        ("sort", sort | {"keys": "keys", "values": "values", "scratch": "scratch", "gpuCount": "used"}),
        keys=keys,
        values=np.arange(3000, dtype="u4"),
        used=np.uint32([2900]),
        counts=4096,
        top=20,
        indices=20,
        scratch=max(run.size("sortScratchSize", sort), run.size("topKScratchSize", top)),
    )
    out = {name: np.frombuffer(data, "u4") for name, data in out.items()}
    assert np.array_equal(
        out["counts"], np.ravel([np.bincount(keys >> s & 255, minlength=256) for s in (0, 8, 16, 24)])
    )
    assert np.array_equal(out["indices"], np.argsort(~keys, stable=True)[:5])
    assert np.array_equal(out["top"], keys[out["indices"]])
    order = np.r_[np.argsort(keys[:2900] & 0xFFFFFF, stable=True), 2900:3000]
    assert np.array_equal(out["values"], order) and np.array_equal(out["keys"], keys[order])


def test_wrong_calls(page):
    page.evaluate(SET_UP, False)
    messages = page.evaluate("""() => {
        const x = device.createBuffer({size: 256, usage: GPUBufferUsage.STORAGE});
        const y = device.createBuffer({size: 256, usage: GPUBufferUsage.STORAGE});
        const good = {x, y, count: 32, yType: "q8_1"};
        const changes = [{count: 100}, {count: 1.5}, {yType: "q3"}, {cuont: 1}, {y: x}, {y: {buffer: y, size: 999}}];
        return changes.map((change) => {
            try { kernels.quantize(device.createCommandEncoder(), {...good, ...change}); }
            catch (error) { return error.message; }
        });
    }""")
    words = ["x has 256 bytes", "count is 1.5", "yType is q3", "no parameter cuont", "y overlaps x", "range inside"]
    assert all(word in message for word, message in zip(words, messages, strict=True)), messages
