"""Paddle's operators in the forms that whole nets leave out. Each takes an image of 4 channels."""

from collections.abc import Callable

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as f

type Formula = Callable[[Tensor], list[Tensor]]


def activations(x: Tensor) -> list[Tensor]:
    plain = [f.relu6, f.silu, f.swish, f.mish, f.softplus, f.softsign, f.selu, f.hardswish, f.hardsigmoid, f.gelu]
    plain += [f.tanh, f.log_softmax, f.hardtanh, f.log_sigmoid, f.softshrink, f.hardshrink, f.thresholded_relu]
    x = x * 4
    tuned = [f.gelu(x, True), f.leaky_relu(x, 0.3), f.elu(x, 0.7), f.celu(x, 0.7), f.softplus(x, 2), f.softmax(x, 1)]
    return [function(x) for function in plain] + tuned


def arithmetic(x: Tensor) -> list[Tensor]:
    y, row = x.abs() + 0.5, x.mean(axis=[0, 1, 2])
    unary = [
        y.sqrt(),
        y.rsqrt(),
        y.log(),
        x.exp(),
        x.sin(),
        x.cos(),
        x.erf(),
        x.square(),
        y.reciprocal(),
        x.sign(),
        x.atan(),
    ]
    binary = [x - row, x / y, y**x, y**1.5, x.maximum(row), x.minimum(row), 1 - x, 2 / y, -x, paddle.add_n([x, y, x])]
    whole = (x * 9).astype("int64")
    rounded = [x.floor(), x.ceil(), whole % 4, whole.abs() // 4, whole * 2 + 1, x.clip(-0.2, 0.3), x.clip(min=0)]
    return [*unary, *binary, *rounded, paddle.scale(x, 2.0, 3.0, bias_after_scale=False)]


def logic(x: Tensor) -> list[Tensor]:
    a, b, whole = x > 0.1, x <= 0.5, x.round()
    masks = [x < 0, x >= 0, whole == 0, whole != 0, a.logical_and(b), a.logical_or(b), a.logical_xor(b), ~a]
    masks += [a & b, a | b, a ^ b, a.logical_not()]
    return [*masks, paddle.where(a, x, paddle.full_like(x, 3)), a.astype("float32"), a.any(axis=1), b.all(axis=1)]


def reductions(x: Tensor) -> list[Tensor]:
    sums = [x.sum(1), x.sum(), x.mean([2, 3], keepdim=True), x.max(-1), x.min([1, 2]), x.prod(1), x.cumsum(2)]
    ranks = [x.argmax(1), x.argmin(-1, keepdim=True, dtype="int32"), x.argmax(), *x.topk(2, axis=1)]
    return [*sums, *ranks, f.normalize(x), paddle.norm(x, p=1, axis=2), x.var(axis=1), x.logsumexp(1), x.argsort(2)]


def movement(x: Tensor) -> list[Tensor]:
    slices = [x[:, 1], x[:, :, 1:-1, -3:], x[:, :, ::2, 1::2], x[:, ::-1], x[0, 2], x[:, :, : paddle.shape(x)[2] // 2]]
    parts = [*x.split(2, axis=1), *x.split([1, -1, 2], axis=3), *x.unbind(1), *paddle.unstack(x, 1)]
    joins = [paddle.stack([x, -x], -1), x.tile([2, 1, 3]), x[:, :1].expand([-1, 3, -1, -1]), x[:, :1].expand_as(x)]
    shapes = [x.flatten(1, 2), x.flatten(), x.unsqueeze([0, 3]), x[:, :1].squeeze([1]), x.reshape([0, 2, -1])]
    moves = [
        x.roll([1, -2], [2, 3]),
        x.flip([1, 3]),
        x.tril(1),
        x.triu(),
        f.pixel_shuffle(x, 2),
        f.channel_shuffle(x, 2),
    ]
    pads = [f.pad(x, [1, 2, 0, 3], mode, 0.5) for mode in ("constant", "reflect", "replicate", "circular")]
    return [*slices, *parts, *joins, *shapes, *moves, *pads, f.pad(x, [0, 0, 1, 0, 2, 1, 0, 3]), f.unfold(x, 3, 2, 1)]


def indexing(x: Tensor) -> list[Tensor]:
    picks, sizes = paddle.to_tensor([2, 0, 3]), paddle.shape(x)
    gathers = [x.gather(picks, 1), x.index_select(picks, 3), x.take_along_axis(x.argmax(1, keepdim=True), 1)]
    gathers += [
        x.gather_nd(paddle.to_tensor([[0, 1], [0, 3]])),
        f.embedding(picks, x[0, :, :2, 0].reshape([4, 2])),
        f.one_hot(picks, 5),
    ]
    made = [paddle.arange(sizes[3]), paddle.zeros([sizes[0], 3]), paddle.ones_like(x), paddle.linspace(0, 1, 5)]
    written = x + 1
    written[:, 1:3, ::2] = 5
    written[:, 0] = x[:, 3]
    return [written, *gathers, *made, *paddle.meshgrid(picks, picks[:2]), paddle.eye(3)]


def products(x: Tensor) -> list[Tensor]:
    transposed = [paddle.matmul(x, x, transpose_x=True), paddle.matmul(x, x, transpose_y=True)]
    transposed += [f.fold(f.unfold(x[:1, :, :8, :8].reshape([1, 4, 8, 8]), 3, 2, 1), 8, 3, 2, 1)]
    return [*transposed, paddle.bmm(x[0], x[0].transpose([0, 2, 1])), paddle.einsum("nchw,ndhw->ncd", x, x)]


def pools(x: Tensor) -> list[Tensor]:
    largest = [f.max_pool2d(x, 3, 2, 1), f.max_pool2d(x, 3, 2, ceil_mode=True), f.max_pool2d(x, 3, 2, "SAME")]
    means = [f.avg_pool2d(x, 3, 2, 1), f.avg_pool2d(x, 3, 2, 1, exclusive=False), f.avg_pool2d(x, 2, ceil_mode=True)]
    means += [f.avg_pool2d(x, 3, 1, "VALID"), f.avg_pool2d(x, 2, data_format="NHWC")]
    means += [f.avg_pool2d(f.adaptive_avg_pool2d(x, [2, 7]), [3, 2])]
    adaptive = [f.adaptive_avg_pool2d(x, size) for size in (1, [1, 5], [3, 4], 7)]
    adaptive += [f.adaptive_max_pool2d(x, 1), f.adaptive_avg_pool2d(x, 1, "NHWC"), f.adaptive_avg_pool1d(x[0], 1)]
    largest += [f.max_pool3d(x.unsqueeze(1), 2)]
    return [*largest, *means, *adaptive]


def resampling(x: Tensor) -> list[Tensor]:
    forms = [("nearest", False, 0), ("bicubic", False, 0), ("bicubic", True, 0)]
    forms += [("bilinear", False, 0), ("bilinear", False, 1), ("bilinear", True, 0)]
    targets = [([7, 20], None), (None, 2), (None, [0.5, 1.5]), ([paddle.shape(x)[3], 5], None)]
    grid = x[:, :2].transpose([0, 2, 3, 1]) * 1.2
    samples = [f.grid_sample(x, grid), f.grid_sample(x, grid, padding_mode="border", align_corners=False)]
    return [f.interpolate(x, *target, *form) for form in forms for target in targets] + samples


class Layers(nn.Layer):
    """The operators that have parameters."""

    def __init__(self) -> None:
        super().__init__()
        convolutions = [
            nn.Conv2D(4, 6, 3, 2, "SAME"),
            nn.Conv2D(4, 6, 3, padding="VALID", dilation=2, groups=2),
            nn.Conv2D(4, 8, [3, 1], padding=[1, 2, 0, 1], groups=4),
            nn.Conv2DTranspose(4, 6, 3, 2, 1, output_padding=1, groups=2),
            nn.Conv2DTranspose(4, 4, 4, 2, 1, groups=4),
        ]
        norms = [nn.GroupNorm(2, 4), nn.InstanceNorm2D(4), nn.PReLU(4), nn.PReLU()]
        self.first = nn.LayerList([*convolutions, *norms, nn.Dropout(0.3, mode="downscale_in_infer")])
        self.last = nn.LayerList([nn.Conv2D(4, 5, 3, data_format="NHWC"), nn.BatchNorm2D(4, data_format="NHWC")])
        self.rows = nn.LayerList([nn.Conv1D(4, 3, 3), nn.BatchNorm1D(4)])
        self.volume, self.deformable = nn.Conv3D(1, 2, 3), paddle.vision.ops.DeformConv2D(4, 3, 1)
        self.ragged = nn.SimpleRNN(4, 3, direction="bidirectional", activation="relu")
        self.lstm, self.cell = nn.LSTM(4, 3), nn.GRUCell(4, 3)

    def forward(self, x: Tensor) -> list[Tensor]:
        last, rows = x.transpose([0, 2, 3, 1]), x.flatten(2)
        sequence, states = self.lstm(last[:, 0])
        results = [layer(x) for layer in self.first] + [layer(last) for layer in self.last]
        results += [self.volume(x.unsqueeze(1)), self.deformable(x, x[:, :2], x[:, 2:3])]
        results += self.ragged(last[:, 0], sequence_length=x[:, 0, 0, :5].argmax(1) + 1)
        return [*results, *[layer(rows) for layer in self.rows], sequence, *states, self.cell(last[:, 0, 0])[0]]


class Stateless(nn.Layer):
    def __init__(self, formula: Formula) -> None:
        super().__init__()
        self.formula, self.gain = formula, self.create_parameter([1], is_bias=True)

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.formula(x * (self.gain + 1))


FORMULAS = [activations, arithmetic, logic, reductions, movement, indexing, products, pools, resampling]
