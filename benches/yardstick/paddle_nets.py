"""Small nets of the structures that PaddleOCR's detectors and recognizers have."""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional


def conv(inputs: int, outputs: int, kernel: int, stride: int | tuple[int, int] = 1, groups: int = 1) -> nn.Layer:
    layer = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return nn.Sequential(layer, nn.BatchNorm2D(outputs), nn.Hardswish())


class Excited(nn.Layer):
    """A depthwise block with a learnt scalar affine, and squeeze and excitation."""

    def __init__(self, inputs: int, outputs: int, stride: int | tuple[int, int]) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(inputs, inputs, 5, stride, inputs), conv(inputs, outputs, 1))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(outputs, outputs, 1), nn.ReLU())
        self.scale, self.shift = self.create_parameter([1]), self.create_parameter([1], is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        x = self.scale * self.body(x) + self.shift
        return x * functional.hardsigmoid(self.gate(x), slope=0.2, offset=0.5)


class Detector(nn.Layer):
    """Differentiable binarization over a feature pyramid."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(3, 8, 3, 2)
        self.stages = nn.LayerList(Excited(8, 8, 2) for _ in range(3))
        self.head = nn.Sequential(
            conv(24, 8, 3), nn.Conv2DTranspose(8, 8, 2, 2), nn.BatchNorm(8, act="relu"), nn.Conv2DTranspose(8, 1, 2, 2)
        )

    def forward(self, x: Tensor) -> Tensor:
        fine = self.stages[0](self.stem(x))
        middle = self.stages[1](fine)
        coarse = self.stages[2](middle)
        middle += functional.upsample(coarse, scale_factor=2, mode="nearest", align_mode=1)
        coarse = functional.interpolate(coarse, size=paddle.shape(fine)[2:], mode="bilinear")
        middle = functional.upsample(middle, scale_factor=2, mode="nearest", align_mode=1)
        return functional.sigmoid(self.head(paddle.concat([coarse, middle, fine], axis=1)))


class Mixer(nn.Layer):
    """One block of SVTR."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.norm, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Swish(), nn.Dropout(0.1))

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.norm(x)).reshape((0, -1, 3, 4, self.width // 4)).transpose((2, 0, 3, 1, 4))
        weights = functional.softmax((qkv[0] * 0.5).matmul(qkv[1].transpose((0, 1, 3, 2))), axis=-1)
        x += self.out(weights.matmul(qkv[2]).transpose((0, 2, 1, 3)).reshape((0, -1, self.width)))
        return x + self.mlp(x)


class Recognizer(nn.Layer):
    """Scores for each column of a line of text, through a neck of "svtr", "lstm", "gru" or "rnn"."""

    def __init__(self, neck: str) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(3, 8, 3, 2), Excited(8, 16, (2, 1)), Excited(16, 16, (2, 1)))
        self.mixers = nn.Sequential(Mixer(16), Mixer(16)) if neck == "svtr" else None
        recurrent = {"gru": nn.GRU, "rnn": nn.SimpleRNN}.get(neck, nn.LSTM)
        self.recurrent = None if self.mixers else recurrent(16, 16, num_layers=2, direction="bidirectional")
        self.head = nn.Linear(32, 40)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.avg_pool2d(self.stem(x), [6, 2])
        if self.mixers is not None:
            _, channels, height, width = x.shape
            mixed = self.mixers(x.flatten(2).transpose([0, 2, 1]))
            x = paddle.concat((x, mixed.reshape([0, height, width, channels]).transpose([0, 3, 1, 2])), axis=1)
        x = x.squeeze(axis=2).transpose([0, 2, 1])
        if self.recurrent is not None:
            x, _ = self.recurrent(x)
        return functional.softmax(self.head(x), axis=2)
