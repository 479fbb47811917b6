"""Writes one case for each family of operators, at the sizes that real models give them.

usage: yardstick operators [NAME...]   (no name: all)
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import cases

RANDOM = np.random.default_rng(0)
# Values to feed are arrays; lists of integers, numbers and `Fixed` arrays are constants; `None` leaves an input out.
type Operand = np.ndarray | Fixed | list[int] | int | float | None
type Recipe = tuple[str, str, Callable[[], list[Operand]], Mapping[str, object]]


@dataclass
class Fixed:
    array: np.ndarray


def noise(*shape: int, low: float = -1, high: float = 1) -> np.ndarray:
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def weights(*shape: int) -> Fixed:
    return Fixed(noise(*shape) / np.float32(np.prod(shape[1:]) ** 0.5 if shape[1:] else 1))


def indices(count: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(0, count, shape)


def boxes(count: int, side: float) -> np.ndarray:
    corners = noise(count, 2, low=0, high=side * 0.7)
    return np.hstack([corners, corners + noise(count, 2, low=side / 30, high=side * 0.3)])


def gates(count: int, directions: int, steps: int, batch: int, width: int) -> list[Operand]:
    matrices = [Fixed(noise(directions, count * width, width) / np.float32(width**0.5)) for _ in range(2)]
    return [noise(steps, batch, width), *matrices, weights(directions, 2 * count * width)]


def recipes() -> Iterator[Recipe]:
    image, tokens = (1, 64, 128, 128), (8, 256, 768)
    yield "top_k_words", "TopK", lambda: [noise(8, 50257), [50]], {}
    yield "top_k_anchors", "TopK", lambda: [noise(1, 200_000), [1000]], {}
    yield "top_k_experts", "TopK", lambda: [noise(4096, 64), [4]], {}
    yield "arg_max", "ArgMax", lambda: [noise(128, 32000)], {"axis": 1}
    yield "arg_max_planes", "ArgMax", lambda: [noise(1, 21, 512, 512)], {"axis": 1}
    yield "non_zero", "NonZero", lambda: [noise(512, 1024) > 0.8], {}
    yield "compress", "Compress", lambda: [noise(8400, 84), noise(8400) > 0], {"axis": 0}
    yield "unique", "Unique", lambda: [indices(5000, 100_000)], {}
    scored = [boxes(8400, 640)[None], noise(1, 80, 8400, low=0) ** 40]
    yield "suppression", "NonMaxSuppression", lambda: [*scored, [100], 0.5, 0.25], {}
    regions = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield "roi_align", "RoiAlign", lambda: [noise(1, 256, 50, 50), boxes(300, 50), indices(1, 300)], regions
    for mode in ("nearest", "linear", "cubic"):
        yield f"resize_{mode}", "Resize", lambda: [noise(*image), None, None, [1, 64, 256, 256]], {"mode": mode}
    shrink = {"mode": "linear", "antialias": 1}
    yield "resize_down", "Resize", lambda: [noise(1, 3, 1080, 1920), None, None, [1, 3, 360, 640]], shrink
    yield "grid_sample", "GridSample", lambda: [noise(*image), noise(1, 128, 128, 2)], {}
    yield "grid_sample_image", "GridSample", lambda: [noise(1, 3, 512, 512), noise(1, 512, 512, 2)], {}
    yield "gather", "Gather", lambda: [weights(30522, 768), indices(30522, 8, 256)], {}
    yield "gather_elements", "GatherElements", lambda: [noise(96, 128, 256), indices(256, 96, 128, 128)], {"axis": 2}
    yield "gather_nd", "GatherND", lambda: [noise(200, 200, 64), indices(200, 20000, 2)], {}
    places = RANDOM.permutation(40000)[:12000, None]
    yield "scatter_nd", "ScatterND", lambda: [noise(40000, 64), places, noise(12000, 64)], {}
    edges = {"reduction": "add"}
    yield (
        "scatter_elements",
        "ScatterElements",
        lambda: [noise(5000, 64), indices(5000, 20000, 64), noise(20000, 64)],
        edges,
    )
    yield "one_hot", "OneHot", lambda: [indices(1000, 2048), [1000], Fixed(np.array([0, 1], np.float32))], {}
    yield (
        "einsum_scores",
        "Einsum",
        lambda: [noise(4, 256, 8, 64), noise(4, 256, 8, 64)],
        {"equation": "bqhd,bkhd->bhqk"},
    )
    yield "einsum_masks", "Einsum", lambda: [noise(1, 100, 256), noise(1, 256, 96, 96)], {"equation": "bqc,bchw->bqhw"}
    yield "lstm", "LSTM", lambda: gates(4, 2, 100, 1, 256), {"hidden_size": 256, "direction": "bidirectional"}
    yield "lstm_batch", "LSTM", lambda: gates(4, 1, 50, 32, 256), {"hidden_size": 256}
    yield "gru", "GRU", lambda: gates(3, 1, 200, 1, 128), {"hidden_size": 128, "linear_before_reset": 1}
    yield "stft", "STFT", lambda: [noise(1, 160_000, 1), 160, Fixed(np.hanning(400).astype(np.float32))], {}
    yield "dft", "DFT", lambda: [noise(256, 1024, 2)], {}
    yield (
        "conv_1d",
        "Conv",
        lambda: [noise(1, 256, 1000), weights(256, 256, 7), weights(256)],
        {"pads": [9, 9], "dilations": [3]},
    )
    yield (
        "conv_1d_depthwise",
        "Conv",
        lambda: [noise(1, 512, 1000), weights(512, 1, 31)],
        {"pads": [15, 15], "group": 512},
    )
    yield (
        "conv_3d",
        "Conv",
        lambda: [noise(1, 32, 16, 56, 56), weights(32, 32, 3, 3, 3), weights(32)],
        {"pads": [1] * 6},
    )
    upward = {"strides": [2, 2], "pads": [1] * 4}
    yield "conv_transpose", "ConvTranspose", lambda: [noise(1, 128, 64, 64), weights(128, 64, 4, 4)], upward
    yield (
        "conv_transpose_1d",
        "ConvTranspose",
        lambda: [noise(1, 256, 400), weights(256, 128, 16)],
        {"strides": [8], "pads": [4, 4]},
    )
    yield "max_pool_3d", "MaxPool", lambda: [noise(1, 64, 16, 56, 56)], {"kernel_shape": [2] * 3, "strides": [2] * 3}
    yield "average_pool", "AveragePool", lambda: [noise(*image)], {"kernel_shape": [3, 3], "pads": [1] * 4}
    yield "instance_norm", "InstanceNormalization", lambda: [noise(*image), weights(64), weights(64)], {}
    yield "layer_norm", "LayerNormalization", lambda: [noise(*tokens), weights(768), weights(768)], {}
    yield "lrn", "LRN", lambda: [noise(1, 96, 55, 55)], {"size": 5}
    yield "softmax_planes", "Softmax", lambda: [noise(1, 21, 256, 256)], {"axis": 1}
    yield "reduce_l2", "ReduceL2", lambda: [noise(*tokens), [2]], {}
    yield "reduce_log_sum_exp", "ReduceLogSumExp", lambda: [noise(*tokens), [2]], {}
    yield "cum_sum", "CumSum", lambda: [noise(*tokens), 1], {}
    yield "pow", "Pow", lambda: [noise(*tokens, low=0.1), 0.3], {}
    yield "atan", "Atan", lambda: [noise(*tokens)], {}
    yield "where", "Where", lambda: [noise(*tokens) > 0, noise(*tokens), noise(*tokens)], {}
    yield "cast", "Cast", lambda: [noise(*tokens, high=100)], {"to": TensorProto.INT64}
    yield "transpose", "Transpose", lambda: [noise(*image)], {"perm": [0, 2, 3, 1]}
    yield "depth_to_space", "DepthToSpace", lambda: [noise(1, 48, 180, 320)], {"blocksize": 4, "mode": "CRD"}
    yield "pad_reflect", "Pad", lambda: [noise(*image), [0, 0, 3, 3] * 2], {"mode": "reflect"}
    yield "tile", "Tile", lambda: [noise(64, 1, 768), [1, 32, 1]], {}
    yield "trilu", "Trilu", lambda: [noise(1024, 1024)], {}


def write(name: str, operator: str, operands: list[Operand], attributes: Mapping[str, object]) -> None:
    names = ["" if operand is None else f"x{number}" for number, operand in enumerate(operands)]
    feed = {name: operand for name, operand in zip(names, operands) if isinstance(operand, np.ndarray)}
    constants = [
        numpy_helper.from_array(
            x.array if isinstance(x, Fixed) else np.array(x, np.float32 if isinstance(x, float) else np.int64), name
        )
        for name, x in zip(names, operands)
        if name and name not in feed
    ]
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()
    ]
    outputs = ["y", "positions"] if operator == "TopK" else ["y"]
    node = helper.make_node(operator, names, outputs, **attributes)
    graph = helper.make_graph([node], name, inputs, [onnx.ValueInfoProto(name=output) for output in outputs], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    folder = cases.fresh("operators", name)
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "model.onnx")
    cases.finish_with_oracle(folder, {"alone": feed}, rel_l2=1e-3 if operator in ("STFT", "DFT") else 1e-4)


if __name__ == "__main__":
    for name, operator, operands, attributes in recipes():
        if name in sys.argv[1:] or not sys.argv[1:]:
            write(name, operator, operands(), attributes)
