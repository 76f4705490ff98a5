"""Q8_1 blocks against the gguf package. Its Q8_0 has the same scale and codes; Q8_1 adds their product's sum."""

import gguf
import numpy as np
import pytest

Q8_0 = np.dtype([("scale", "<f2"), ("codes", "i1", 32)])
Q8_1 = np.dtype([("header", "<f2", 2), ("codes", "i1", 32)])
Q8_1_X4 = np.dtype([("header", "<f2", (4, 2)), ("codes", "i1", (4, 32))])


@pytest.mark.parametrize("layout", [Q8_1, Q8_1_X4], ids=["plain", "x4"])
def test_blocks_equal_ggufs(program, layout):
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
