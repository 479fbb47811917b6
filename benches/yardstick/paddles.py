"""Exports Paddle nets with seeded weights, and writes Paddle's own answers.

Under Paddle 2 the suite is paddle2, of .pdmodel files; under Paddle 3 it is paddle3, of .json files.
"""

import importlib
import importlib.util
import itertools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from paddle import inference, nn

import cases
import paddle_nets
import paddle_operators

VERSION = paddle.__version__[0]
RANDOM = np.random.default_rng(0)

# PaddleClas's own definitions: one of each structure. The first take any size.
CONVOLUTIONAL = [
    "ResNet18_vd",
    "MobileNetV1_x0_25",
    "MobileNetV2_x0_25",
    "MobileNetV3_small_x0_35",
    "PPLCNet_x0_25",
    "PPLCNetV2_small",
    "PPHGNet_tiny",
    "PPHGNetV2_B0",
    "ShuffleNetV2_x0_25",
    "ESNet_x0_25",
    "GhostNet_x0_5",
    "SqueezeNet1_1",
    "EfficientNetB0",
    "ReXNet_1_0",
]
FIXED = [
    "GoogLeNet",
    "MixNet_S",
    "ResNeSt50_fast_1s1x64d",
    "ConvNeXt_tiny",
    "DeiT_tiny_distilled_patch16_224",
    "PVT_V2_B0",
    "LeViT_128S",
    "SwinTransformer_tiny_patch4_window7_224",
    "MobileViT_XXS",
    "VAN_B0",
    "RedNet26",
]

type Shapes = list[tuple[int, ...]]


def classifier(name: str) -> nn.Layer:
    # The package's own entry point wants the libraries of its whole pipeline.
    package = importlib.util.find_spec("paddleclas")
    assert package and package.origin
    sys.path.append(str(Path(package.origin).parent))
    importlib.import_module("ppcls.utils.logger").init_logger()
    return getattr(importlib.import_module("ppcls.arch.backbone"), name)(pretrained=False, class_num=10)


def quantized(weights: str, linear: bool) -> nn.Layer:
    net = nn.Sequential(nn.Conv2D(4, 6, 3), nn.ReLU(), nn.AdaptiveAvgPool2D(2), nn.Flatten(), nn.Linear(24, 5))
    quantizer = paddle.quantization.ImperativeQuantAware(weight_quantize_type=weights, onnx_format=linear)
    quantizer.quantize(net)
    net(paddle.to_tensor(uniform((4, 4, 8, 8))))
    net.save_with = quantizer.save_quantized_model
    return net


def nets() -> dict[str, tuple[Callable[[], nn.Layer], Shapes]]:
    images: Shapes = [(2, 4, 9, 11), (1, 4, 12, 10)]
    found: dict[str, tuple[Callable[[], nn.Layer], Shapes]] = {"layers": (paddle_operators.Layers, images)}
    found |= {f.__name__: (partial(paddle_operators.Stateless, f), images) for f in paddle_operators.FORMULAS}
    if VERSION == "2":
        for weights, linear in itertools.product(["abs_max", "channel_wise_abs_max"], [False, True]):
            found[f"slim_{weights}{'_linear' * linear}"] = partial(quantized, weights, linear), images
    found["ocr_detector"] = paddle_nets.Detector, [(1, 3, 64, 96), (2, 3, 32, 48)]
    for neck in "svtr", "lstm", "gru", "rnn":
        found[f"ocr_{neck}"] = partial(paddle_nets.Recognizer, neck), [(1, 3, 48, 80), (3, 3, 48, 52)]
    found |= {name: (partial(classifier, name), [(2, 3, 96, 96), (1, 3, 96, 96)]) for name in CONVOLUTIONAL}
    sides = {name: 256 if name.startswith("MobileViT") else 224 for name in FIXED}
    return found | {name: (partial(classifier, name), [(2, 3, side, side)]) for name, side in sides.items()}


def uniform(shape: tuple[int, ...], reach: float = 1) -> np.ndarray:
    return RANDOM.uniform(-reach, reach, shape).astype(np.float32)


def settle(net: nn.Layer, shape: tuple[int, ...]) -> None:
    """Makes every bias and scale matter, and gives each batch norm the statistics of its own input."""
    for parameter in net.parameters():
        if parameter.ndim == 1:
            parameter.set_value(parameter.numpy() + uniform(parameter.shape, 0.2))
    norms = [layer for layer in net.sublayers() if hasattr(layer, "_variance")]
    net.eval()
    for norm in norms:
        norm._momentum = 0.0
        norm.train()
    if norms:
        with paddle.no_grad():
            net(paddle.to_tensor(uniform((4, *shape[1:]))))
    for norm in norms:
        norm._variance.set_value(norm._variance * 1.2 + 1e-6)
    net.eval()


def export(name: str, make: Callable[[], nn.Layer], shapes: Shapes) -> None:
    paddle.seed(0)
    net, stem = make(), cases.fresh(f"paddle{VERSION}", name) / "model"
    settle(net, shapes[0])
    declared = [None] + [sizes[0] if len(set(sizes)) == 1 else None for sizes in list(zip(*shapes))[1:]]
    save = getattr(net, "save_with", paddle.jit.save)
    save(net, str(stem), input_spec=[paddle.static.InputSpec(declared, "float32", "x")])
    model = stem.with_suffix(".pdmodel" if VERSION == "2" else ".json")
    config = inference.Config(str(model), str(stem.with_suffix(".pdiparams")))
    config.switch_ir_optim(False)
    config.disable_glog_info()
    if VERSION == "3":
        config.disable_onednn()
    predictor, data_sets = inference.create_predictor(config), {}
    for shape in shapes:
        x = uniform(shape)
        predictor.get_input_handle("x").copy_from_cpu(x)
        predictor.run()
        outputs = [predictor.get_output_handle(output).copy_to_cpu() for output in predictor.get_output_names()]
        data_sets["x".join(map(str, shape))] = [x], outputs
    cases.finish_import(model, data_sets, ["x"], predictor.get_output_names())


if __name__ == "__main__":
    known = nets()
    for chosen in [name for name in known if name in sys.argv or len(sys.argv) == 1]:
        # Several nets give their parameters the same names.
        with paddle.utils.unique_name.guard():
            export(chosen, *known[chosen])
