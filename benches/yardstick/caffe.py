"""Writes Caffe nets with seeded weights, and OpenCV's answers."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

import cases

RANDOM = np.random.default_rng(0)


def real(*shape: int, low: float = -1, high: float = 1) -> np.ndarray:
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def text(fields: dict[str, Any]) -> str:
    """A list repeats its field."""
    pairs = [(name, item) for name, value in fields.items() for item in (value if isinstance(value, list) else [value])]
    return " ".join(f"{name} {{ {text(x)} }}" if isinstance(x, dict) else f"{name}: {x}" for name, x in pairs)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, contents: bytes) -> bytes:
    return varint(tag << 3 | 2) + varint(len(contents)) + contents


def blob(values: np.ndarray) -> bytes:
    return field(7, field(1, b"".join(map(varint, values.shape)))) + field(5, values.tobytes())


class Net:
    """Each method adds a layer, and gives the name of its top."""

    def __init__(self) -> None:
        self.prototxt, self.caffemodel = "", field(1, b"net")
        self.unread: dict[str, str] = {}

    def add(self, kind: str, *bottoms: str, blobs: tuple = (), tops: list[str] | None = None, **groups: dict) -> str:
        name = f"{kind}{self.prototxt.count('layer')}"
        tops = tops or [name]
        quoted = {"name": [name], "type": [kind], "bottom": bottoms, "top": tops}
        fields: dict[str, Any] = {key: [f'"{word}"' for word in words] for key, words in quoted.items()}
        self.prototxt += text({"layer": fields | {f"{key}_param": group for key, group in groups.items()}}) + "\n"
        stored = field(1, name.encode()) + field(2, kind.encode()) + b"".join(field(7, blob(b)) for b in blobs)
        self.caffemodel += field(100, stored)
        self.unread = {top: layer for top, layer in self.unread.items() if top not in bottoms}
        self.unread |= dict.fromkeys(tops, name)
        return tops[0]

    def conv(self, x: str, channels: int, filters: int, size: int, **more: Any) -> str:
        weights = real(filters, channels // more.get("group", 1), size, size)
        blobs = weights * np.float32(2.5 / np.sqrt(weights[0].size)), real(filters) / 4
        settings = {"num_output": filters, "kernel_size": size, "pad": size // 2} | more
        return self.add("Convolution", x, blobs=blobs[: 1 + more.get("bias_term", True)], convolution=settings)

    def unit(self, x: str, channels: int, filters: int, size: int, **more: Any) -> str:
        """A convolution, and then BatchNorm, Scale and ReLU in place."""
        y = self.conv(x, channels, filters, size, bias_term=False, **more)
        sums = real(filters), real(filters, low=2, high=6), np.array([4], np.float32)
        self.add("BatchNorm", y, tops=[y], blobs=sums)
        self.add("Scale", y, tops=[y], blobs=(real(filters, low=0.5), real(filters) / 4), scale={"bias_term": True})
        return self.add("ReLU", y, tops=[y])

    def pool(self, x: str, kind: str, **settings: Any) -> str:
        return self.add("Pooling", x, pooling={"pool": kind} | settings)

    def dense(self, x: str, depth: int, width: int, **more: Any) -> str:
        blobs = real(width, depth) / 4, real(width)
        return self.add("InnerProduct", x, blobs=blobs, inner_product={"num_output": width} | more)


def classifier(net: Net, x: str) -> None:
    """Blocks of AlexNet, GoogLeNet, ResNet, MobileNet, ShuffleNet and SENet."""
    x = net.add("LRN", net.conv(x, 4, 8, 5, stride=2, group=2), lrn={"local_size": 5, "alpha": 0.1})
    x = net.pool(x, "MAX", kernel_size=3, stride=2)
    x = net.add("Concat", net.unit(x, 8, 8, 3), net.pool(x, "MAX", kernel_size=3, pad=1))
    x = net.add("Eltwise", x, net.unit(net.unit(x, 16, 16, 3, group=16), 16, 16, 1, group=4))
    x = net.add("ShuffleChannel", x, shuffle_channel={"group": 4})
    gate = net.add("Sigmoid", net.dense(net.pool(x, "AVE", global_pooling=True), 16, 16))
    x = net.pool(net.add("Scale", x, gate, scale={"axis": 0}), "AVE", global_pooling=True)
    net.add("Dropout", x, tops=[x])
    net.add("Softmax", net.dense(x, 16, 10))


def segmenter(net: Net, x: str) -> None:
    coarse = net.conv(net.conv(x, 4, 6, 3, stride=2, pad=4), 6, 6, 3, dilation=2, pad=2)
    for groups in 1, 2:
        settings = {"num_output": 4, "kernel_size": 4, "stride": 2, "pad": groups - 1, "group": groups}
        fine = net.add("Deconvolution", coarse, blobs=(real(6, 4 // groups, 4, 4), real(4)), convolution=settings)
        net.add("Softmax", net.add("Crop", fine, x, crop={"axis": 2, "offset": [2, 3] if groups == 1 else 1}))
    net.add("Interp", coarse, interp={"height": 20, "width": 13})


def pools(net: Net, x: str) -> None:
    for kind in "MAX", "AVE":
        for size, stride, pad in (2, 2, 0), (3, 2, 0), (3, 2, 1), (2, 2, 1), (3, 3, 1), (5, 3, 2):
            net.pool(x, kind, kernel_size=size, stride=stride, pad=pad)
        net.pool(x, kind, kernel_h=3, kernel_w=2, stride_h=1, stride_w=2, pad_h=1, pad_w=0)
        net.pool(x, kind, kernel_size=3, stride=2, ceil_mode=False)
        net.pool(x, kind, global_pooling=True)


def elementwise(net: Net, x: str) -> None:
    for kind in "AbsVal", "BNLL", "TanH", "ELU", "ReLU6":
        net.add(kind, x)
    net.add("ReLU", x, relu={"negative_slope": 0.1})
    net.add("PReLU", x, blobs=(real(4),))
    net.add("PReLU", x, blobs=(real(1),), prelu={"channel_shared": True})
    net.add("Exp", x, exp={"base": 2, "scale": 0.5, "shift": 1})
    y = net.add("Power", x, power={"power": 1.5, "scale": 0.5, "shift": 1})
    for operation in "PROD", "MAX":
        net.add("Eltwise", x, y, eltwise={"operation": operation})
    net.add("Eltwise", x, y, eltwise={"coeff": [0.5, -1]})
    net.add("Scale", x, blobs=(real(4),))


def norms(net: Net, x: str) -> None:
    net.add("LRN", x, lrn={"local_size": 3, "alpha": 0.5, "beta": 0.6})
    net.add("LRN", x, lrn={"local_size": 3, "alpha": 0.5, "norm_region": "WITHIN_CHANNEL"})
    net.add("MVN", x)
    net.add("MVN", x, mvn={"across_channels": True, "normalize_variance": False})
    net.add("Normalize", x, blobs=(real(4),), norm={"across_spatial": False, "channel_shared": False})
    net.add("Normalize", x, blobs=(real(1),))
    net.add("Softmax", x, softmax={"axis": 2})


def movement(net: Net, x: str) -> None:
    net.add("Slice", x, tops=["a", "b", "c"], slice={"axis": 2, "slice_point": [2, 5]})
    net.add("Slice", x, tops=["d", "e"])
    net.add("Concat", "c", "a", "b", concat={"axis": 2})
    net.add("Concat", "e", "d", concat={"axis": -1})
    net.add("Flatten", x, flatten={"axis": 1, "end_axis": 2})
    net.add("Reshape", x, reshape={"shape": {"dim": [0, 2, -1]}})
    net.add("Reshape", x, reshape={"shape": {"dim": [2, 2]}, "axis": 1, "num_axes": 1})
    net.dense(net.add("Permute", x, permute={"order": [0, 2, 3, 1]}), 4, 3, axis=3)


def detector(net: Net, image: str, **output: Any) -> None:
    x, heads = net.unit(image, 4, 8, 3, stride=2), []
    for size, more in (6, {"clip": False}), (12, {"clip": True, "step": 8, "offset": 0.4}):
        x = net.unit(x, 8, 8, 3, stride=2)
        maps = [net.add("Permute", net.conv(x, 8, 6 * n, 3), permute={"order": [0, 2, 3, 1]}) for n in (4, 3)]
        boxes = {"min_size": size, "max_size": size * 2, "aspect_ratio": [2, 3], "variance": [0.1, 0.1, 0.2, 0.2]}
        priors = net.add("PriorBox", x, image, prior_box=boxes | {"flip": True} | more)
        heads.append([*(net.add("Flatten", values) for values in maps), priors])
    offsets, scores, priors = (net.add("Concat", *parts, concat={"axis": a}) for *parts, a in zip(*heads, (1, 1, 2)))
    if not output:
        return
    scores = net.add("Softmax", net.add("Reshape", scores, reshape={"shape": {"dim": [0, -1, 3]}}), softmax={"axis": 2})
    settings = {"num_classes": 3, "share_location": True, "background_label_id": 0, "code_type": "CENTER_SIZE"}
    settings |= {"nms_param": {"nms_threshold": 0.45, "top_k": 40}} | output
    net.add("DetectionOutput", offsets, net.add("Flatten", scores), priors, detection_output=settings)


def case(build: Callable[..., None], variant: str = "", **options: Any) -> None:
    net, model = Net(), cases.fresh("caffe", build.__name__ + variant) / "model.caffemodel"
    build(net, net.add("Input", tops=["x"], input={"shape": {"dim": [1, 4, 32, 32]}}), **options)
    model.write_bytes(net.caffemodel)
    model.with_suffix(".prototxt").write_text(net.prototxt)
    data_sets = {}
    for shape in (1, 4, 32, 32), (2, 4, 27, 38):
        peer, x = cv2.dnn.readNetFromCaffe(str(model.with_suffix(".prototxt")), str(model)), real(*shape)
        peer.enableFusion(False)
        peer.enableWinograd(False)
        peer.setInput(x)
        data_sets["x".join(map(str, shape))] = [x], list(peer.forward(list(net.unread.values())))
    cases.finish_import(model, data_sets, ["x"], list(net.unread))


if __name__ == "__main__":
    for family in classifier, segmenter, pools, elementwise, norms, movement, detector:
        case(family)
    case(detector, "_full", keep_top_k=15, confidence_threshold=0.01)
    case(detector, "_sparse", keep_top_k=100, confidence_threshold=0.7)
    case(detector, "_empty", keep_top_k=10, confidence_threshold=1.0)
    case(detector, "_corners", keep_top_k=15, confidence_threshold=0.01, code_type="CORNER", clip=True)
