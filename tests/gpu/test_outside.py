"""The public kernels against the gguf package and ONNX Runtime."""

import gguf
import numpy as np
import pytest
from formats.packers import find_libraries

Q8_0 = np.dtype([("scale", "<f2"), ("codes", "i1", 32)])
Q8_1 = np.dtype([("header", "<f2", 2), ("codes", "i1", 32)])
Q8_1_X4 = np.dtype([("header", "<f2", (4, 2)), ("codes", "i1", (4, 32))])


@pytest.mark.parametrize("layout", [Q8_1, Q8_1_X4], ids=["plain", "x4"])
def test_blocks_equal_ggufs(program, backend, layout):
    """Its Q8_0 has the same scale and codes; Q8_1 adds their product's sum."""
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(4000, 32)) * 10 ** rng.uniform(-6, 2, (4000, 1))).astype(np.float32)
    x[7] = 0
    done = program("tests/gpu_quantize_driver", x.size, *["x4"] * (layout == Q8_1_X4), stdin=x.tobytes())
    blocks = np.frombuffer(done.stdout, layout)
    header, codes = blocks["header"].reshape(-1, 2), blocks["codes"].reshape(-1, 32)

    expected = gguf.quantize(x, gguf.GGMLQuantizationType.Q8_0).view(Q8_0).ravel()
    scale = np.abs(x).max(axis=1) / np.float32(127)
    near_tie = np.abs(np.abs(x / np.maximum(scale, 1e-30)[:, None].astype(float) - codes) - 0.5) < 1e-4
    assert near_tie.sum() < 100
    assert np.array_equal(codes[~near_tie], expected["codes"][~near_tie])
    assert np.array_equal(header[:, 0], expected["scale"])
    assert np.array_equal(header[:, 1], (codes.sum(axis=1).astype(np.float32) * scale).astype(np.float16))


@pytest.mark.parametrize("layout", [28, 29, 30], ids=["no zeros", "packed zeros", "float zeros"])
def test_linear_equals_matmulnbits(program, backend, layout):
    find_libraries()
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    rows, cols, size, groups = 21, 150, 32, 5
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1, cols)).astype(np.float32)
    arrays = {"B": rng.integers(0, 256, (rows, groups, size // 2), np.uint8), "s": rng.random((rows, groups), "f4")}
    arrays |= [{}, {"z": rng.integers(0, 256, (rows, 3), np.uint8)}, {"z": 15 * rng.random((rows, groups), "f4")}][
        layout - 28
    ]
    settings = {"K": cols, "N": rows, "bits": 4, "block_size": size}
    node = helper.make_node("MatMulNBits", ["x", *arrays], ["y"], domain="com.microsoft", **settings)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    graph = helper.make_graph([node], "linear", *ends, [numpy_helper.from_array(a, name) for name, a in arrays.items()])
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=10)
    [[expected]] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})

    done = program(
        "tests/gpu_linear_driver", layout, rows, cols, size, stdin=b"".join(map(bytes, [*arrays.values(), x]))
    )
    assert np.linalg.norm(np.frombuffer(done.stdout, "f4") - expected) <= 1e-5 * np.linalg.norm(expected)
