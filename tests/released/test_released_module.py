"""The browser module's files, exports and options, as release 0.1.0 had them."""

import json
import re

from building import ONCE
from web.conftest import browser, page, site, site_folder  # noqa: F401

pytestmark = ONCE

FILES = "index.html nibble/nibble.js nibble/nibble.d.ts nibble/nibble.wasm nibble/worker.js nibble/LICENSE"
# Each function's name, and how many arguments it needs.
FUNCTIONS = {
    "nibble": "forgetDownloads:1 NibbleError:2",
    "nibble.Model": "load:1",
    "nibble.Model.prototype": "generate:1 tokenize:1 close:0",
    "nibble.Kernels": "create:1",
    "nibble.Kernels.prototype": "quantizedSize:2 quantize:2 weightSize:1 weightOrder:2 prepareWeight:2 linear:2 "
    "matvec:2 sortScratchSize:1 sort:2 histogram:2 topKScratchSize:1 topK:2 reset:0 destroy:0",
}
TYPES = {
    "Progress": "phase share bytes",
    "LoadOptions": "onProgress signal contextTokens batch quant reload baseline",
    "ModelInfo": "family device weightBytes wasmBytes contextTokens",
    "Message": "role content",
    "GenerateOptions": "signal maxTokens temperature topK topP minP repeatPenalty seed",
    "Piece": "text token ending",
}
ERROR_CODES = (
    "bad-argument bad-file unsupported no-memory io-error no-device device-lost driver-error context-full "
    "download-failed"
)
KERNEL_PARAMETERS = {
    "weightSize": "layout rows cols groupSize scaleType",
    "quantize": "x y count yType",
    "prepareWeight": "shape data scales prepared zeros order",
    "linear": "shape prepared x y xType yType m batch alpha order",
    "matvec": "a x y bias secondBias rows cols channels batch broadcast aOffset aRowStride aChannelStride aBatchStride "
    "xOffset xChannelStride xBatchStride yOffset yBatchStride",
    "sort": "keys values scratch gpuCount count rows keyType valueType firstBit endBit descending",
    "histogram": "keys counts gpuCount count rows keyType firstBit endBit",
    "topK": "keys topKeys topIndices scratch count rows k keyType smallest",
}
KERNEL_CHOICES = [
    ("weightSize", "scaleType", "f32 f16 bf16 q8_1 q8_1_x4"),
    ("sortScratchSize", "keyType", "u32 i32 f32 u64 i64 f64"),
    ("sortScratchSize", "valueType", "none 32 64 argsort"),
    (
        "weightSize",
        "layout",
        "f32 f16 bf16 q4_0 q4_1 q8_0 q4_k q6_k executorch w4a16 q5_0 q5_1 q2_k q3_k q5_k iq4_nl iq4_xs compressed "
        "compressed_zeros gptq_v1 gptq_v2 awq mlx torchao_tiled torchao_plain torchao_unpacked torchao_int8 nbits "
        "nbits_zeros nbits_float_zeros",
    ),
]


def test_the_package_keeps_its_files_and_types(site_folder):  # noqa: F811
    assert all((site_folder / name).is_file() for name in FILES.split())
    package = json.loads((site_folder / "nibble/package.json").read_text())
    assert (package["name"], package["type"]) == ("nibble", "module")
    assert package["exports"]["."] == {"types": "./nibble.d.ts", "default": "./nibble.js"}
    declarations = (site_folder / "nibble/nibble.d.ts").read_text()
    for name, properties in TYPES.items():
        body = re.search(rf"^export type {name} = \{{$(.*?)^\}};", declarations, re.MULTILINE | re.DOTALL)[1]
        assert set(properties.split()) <= set(re.findall(r"^ +(\w+)\??:", body, re.MULTILINE)), name
    errors = (site_folder / "nibble/errors.d.ts").read_text()
    assert set(ERROR_CODES.split()) <= set(re.findall(r'"([\w-]+)"', errors))


# Nothing is run, so a call may fail for its values. What counts is whether the module knows the names.
REFUSALS = """async ([types, kernelParameters, kernelChoices]) => {
    const messages = [];
    const attempt = async (call) => { try { await call(); } catch (error) { messages.push(error.message); } };
    const unset = (names) => Object.fromEntries(`${names} planted`.split(" ").map((name) => [name, undefined]));
    await attempt(() => nibble.Model.load("any.gguf", unset(types.LoadOptions)));
    await attempt(() => nibble.Model.prototype.generate.call(undefined, "a", unset(types.GenerateOptions)));

    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const kernels = await nibble.Kernels.create(device);
    for (const [kernel, names] of Object.entries(kernelParameters)) {
        const encoder = kernel.endsWith("Size") ? [] : [device.createCommandEncoder()];
        await attempt(() => kernels[kernel](...encoder, unset(names)));
    }
    for (const [kernel, name, choices] of kernelChoices)
        for (const choice of `${choices} planted`.split(" ")) await attempt(() => kernels[kernel]({[name]: choice}));
    return messages.filter((message) => /There is no|needs one of/.test(message));
}"""


def test_the_module_keeps_its_exports_and_options(page):  # noqa: F811
    for owner, functions in FUNCTIONS.items():
        for name, count in (entry.split(":") for entry in functions.split()):
            assert page.evaluate(f"{owner}.{name}.length") <= int(count), name
    # Each call has one wrong name after the released ones, and that has to be the first that is refused.
    refusals = page.evaluate(REFUSALS, [TYPES, KERNEL_PARAMETERS, [list(row) for row in KERNEL_CHOICES]])
    assert len(refusals) == 2 + len(KERNEL_PARAMETERS) + len(KERNEL_CHOICES), refusals
    assert all("planted" in message for message in refusals), refusals
