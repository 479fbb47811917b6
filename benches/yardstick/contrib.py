"""Writes small seeded cases of the com.microsoft operators and the recurrent layers, with ONNX Runtime's answers."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import cases

MICROSOFT = "com.microsoft"
RANDOM = np.random.default_rng(0)


def real(*shape: int) -> np.ndarray:
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def scales(*shape: int) -> np.ndarray:
    return RANDOM.uniform(0.01, 0.03, shape).astype(np.float32)


def codes(*shape: int, dtype: type = np.uint8) -> np.ndarray:
    return RANDOM.integers(0, 256, shape).astype(dtype)


def ints(values: object) -> np.ndarray:
    return np.array(values, np.int32)


def case(
    name: str, inputs: list, outputs: str = "y", domain: str = MICROSOFT, *, fed: int = 0, **attributes: Any
) -> None:
    """`name` starts with the operator, and `outputs` has commas between names. Only the input `fed` is no constant.

    Codes may round either way at a tie, so a QLinear result is compared as floats that may differ by one.
    An `_f16` result may differ by two steps of that type.
    """
    operator = name.split("_")[0]
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    rounds = operator.startswith("QLinear")
    nodes = [helper.make_node(operator, names, ["q"] if rounds else outputs.split(","), domain=domain, **attributes)]
    if rounds:
        nodes.append(helper.make_node("Cast", ["q"], [outputs], to=onnx.TensorProto.FLOAT))
    x = inputs[fed]
    port = helper.make_tensor_value_info(names[fed], helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
    results = [helper.make_empty_tensor_value_info(output) for output in outputs.split(",") if output]
    constants = [numpy_helper.from_array(value, n) for n, value in zip(names, inputs) if n not in ("", port.name)]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph(nodes, name, [port], results, constants)
    folder = cases.fresh("contrib", name)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), folder / "model.onnx")
    rtol, atol = (2e-3, 2e-3) if name.endswith("_f16") else (1e-4, 1 if rounds else 2e-5)
    cases.finish_with_oracle(folder, {"0": {port.name: x}}, rtol=rtol, atol=atol)


def fused() -> None:
    x = real(2, 3, 8)
    for operator in "Gelu", "FastGelu", "QuickGelu":
        case(operator, [x * 4])
    case("BiasGelu", [x, real(8)])
    case("FastGelu_bias", [x, real(8)])
    conv = [real(1, 2, 5, 5), real(3, 2, 3, 3), real(3)]
    case("FusedConv_residual", [*conv, real(1, 3, 3, 3)], activation="Relu")
    case("FusedConv_clip", conv, activation="Clip", activation_params=[-0.5, 1.0], pads=[1] * 4)
    case("FusedMatMul", [x, real(2, 5, 3)], transA=1, transB=1, alpha=0.5)
    case("FusedMatMul_batch", [x, real(8, 3, 4)], transBatchA=1, transBatchB=1)
    case("SkipLayerNormalization", [x, real(2, 3, 8), real(8), real(8), real(8)], "y,,,sum")
    case("SkipSimplifiedLayerNormalization", [x, real(3, 8), real(8), real(8)], "y,,,sum", epsilon=0.1)
    case("SimplifiedLayerNormalization", [x, real(3, 8)], "y,inverse", "", axis=1)
    words, mask = ints([[1, 4, 2], [0, 3, 3]]), ints([[1, 1, 1], [1, 1, 0]])
    tables = [real(5, 8), real(4, 8), real(2, 8), real(8), real(8)]
    case("EmbedLayerNormalization", [words, mask, *tables, mask], "y,lengths,sum")
    case("EmbedLayerNormalization_positions", [words, mask, *tables, None, ints([[3, 1, 0]])], "y,lengths")


def attention() -> None:
    x, projection = real(2, 3, 8), [real(8, 24), real(24)]
    masks = {"ends": [3, 2], "spans": [3, 2, 1, 0], "keys": [[1, 1, 0], [0, 1, 1]], "pairs": [np.tri(3)] * 2}
    for kind, mask in masks.items():
        case(f"Attention_{kind}", [x, *projection, ints(mask)], num_heads=2)
    case("Attention_past", [x, *projection, None, real(2, 2, 2, 4, 4)], "y,present", num_heads=2, unidirectional=1)
    uneven = [x, real(8, 20), real(20), None, None, real(1, 2, 3, 3)]
    case("Attention_uneven", uneven, num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.3)
    cross = [x, real(2, 5, 8), real(2, 5, 4), real(20), ints([5, 2]), real(2, 1, 3, 5)]
    case("MultiHeadAttention_cross", cross, num_heads=2)
    case("MultiHeadAttention_cached", [x, real(2, 2, 5, 4), real(2, 2, 5, 4), real(24)], num_heads=2)
    past = [x, real(2, 3, 8), real(2, 3, 8), None, None, None, real(2, 2, 4, 4), real(2, 2, 4, 4)]
    case("MultiHeadAttention_past", past, "y,k,v", num_heads=2, unidirectional=1)
    case("RotaryEmbedding_offset", [x, np.array([2]), real(9, 2), real(9, 2)], interleaved=1)
    partial = [real(1, 2, 3, 8), np.array([[4, 0, 7]]), real(9, 2), real(9, 2)]
    case("RotaryEmbedding_partial", partial, rotary_embedding_dim=4, num_heads=2)


def grouped_query() -> None:
    def grouped(name: str, inputs: list, **attributes: Any) -> None:
        case(f"GroupQueryAttention_{name}", inputs, "y,k,v", num_heads=4, kv_num_heads=2, **attributes)

    angles, cache = [real(9, 8), real(9, 8)], [real(2, 2, 5, 16), real(2, 2, 5, 16)]
    prompt = [real(2, 4, 64), real(2, 4, 32), real(2, 4, 32), None, None, ints([3, 3]), ints(4)]
    grouped("prompt", [*prompt, *angles], do_rotary=1)
    grouped("window", prompt, local_window_size=2, softcap=0.5)
    token = [real(2, 1, 128), None, None, *cache, ints([5, 2]), ints(6), *angles]
    grouped("token", token, do_rotary=1, rotary_interleaved=1)
    grouped("roomy_cache", [real(1, 2, 128), None, None, cache[0][:1], cache[1][:1], ints([3]), ints(4)])
    padded = [*prompt[:5], ints([3, 1]), ints(4)]
    grouped("padded_prompt", padded)
    grouped("padded_prompt_rotary", [*padded, *angles], do_rotary=1)
    grouped("bias", [*prompt, None, None, None, real(2, 1, 4, 4)])
    grouped("token_bias", [*token[:7], None, None, None, real(1, 4, 1, 6)])
    grouped("roomy_cache_bias", [*token[:5], ints([3, 2]), ints(4), None, None, None, real(2, 4, 1, 4)])


def halves() -> None:
    def half(*shape: int) -> np.ndarray:
        return real(*shape).astype(np.float16)

    x = half(2, 3, 32)
    for operator in "Gelu", "FastGelu", "QuickGelu":
        case(f"{operator}_f16", [x * 4])
    case("BiasGelu_f16", [x, half(32)])
    case("FusedMatMul_f16", [x, half(5, 32)], transB=1, alpha=0.5)
    case("SkipLayerNormalization_f16", [x, half(2, 3, 32), half(32), half(32), half(32)], "y,,,sum")
    case("SkipSimplifiedLayerNormalization_f16", [x * 300, half(2, 3, 32), half(32)], "y,,,sum")
    case("SimplifiedLayerNormalization_f16", [x * 300, half(32)], domain="")
    case("Attention_f16", [x, half(32, 24) / 4, half(24), ints([3, 2])], num_heads=2)
    case("MultiHeadAttention_f16", [x, half(2, 5, 32), half(2, 5, 32), half(96), ints([5, 2])], num_heads=2)
    case("RotaryEmbedding_f16", [x, np.array([2]), half(9, 8), half(9, 8)])
    prompt = [x, half(2, 3, 16), half(2, 3, 16), None, None, ints([2, 2]), ints(3), half(9, 8), half(9, 8)]
    case("GroupQueryAttention_f16", prompt, "y,k,v", num_heads=2, kv_num_heads=1, do_rotary=1)
    weights = [codes(5, 2, 8), scales(5, 2).astype(np.float16), None, None, half(5)]
    case("MatMulNBits_f16", [x, *weights], K=32, N=5, bits=4, block_size=16)
    case("GatherBlockQuantized_f16", [codes(4, 16), np.array([3, 0]), scales(4, 2).astype(np.float16)], block_size=16)


def ngrams() -> None:
    tokens, lengths = np.array([[1, 2, 1, 2, 3], [3, 3, 1, 0, 2]]), {"min_gram_length": 1, "max_gram_length": 2}
    pool = {"pool_int64s": [1, 3, 1, 2, 3, 1], "ngram_counts": [0, 2], "ngram_indexes": [2, 0, 3, 1]}
    for mode in "TF", "IDF", "TFIDF":
        settings: dict[str, Any] = {"max_skip_count": 1, "weights": [0.5, 2.0, 3.0, 7.0], **lengths, **pool}
        case(f"TfIdfVectorizer_{mode}", [tokens], domain="", mode=mode, **settings)


def blocks() -> None:
    x = real(2, 3, 40)
    for bits in 2, 4, 8:
        weights, sizes = [codes(5, 3, 2 * bits), scales(5, 3)], {"K": 40, "N": 5, "bits": bits, "block_size": 16}
        for kind, rest in ("plain", []), ("zero", [codes(5, -(-3 * bits // 8)), None, real(5)]):
            case(f"MatMulNBits_{bits}_{kind}", [x, *weights, *rest], "y", MICROSOFT, **sizes)
    case("MatMulNBits_real_zero", [x, codes(5, 3, 8), scales(5, 3), real(5, 3)], K=40, N=5, bits=4, block_size=16)
    rows = np.array([[3, 0], [-1, 2]])
    case("GatherBlockQuantized_4", [codes(4, 16), rows, scales(4, 2)], block_size=16)
    case("GatherBlockQuantized_4_zero", [codes(4, 24), rows, scales(4, 3), codes(4, 2)], block_size=16)
    case("GatherBlockQuantized_8", [codes(4, 32), rows, scales(4, 2)], block_size=16, bits=8)
    for kind, code in ("int4", onnx.TensorProto.INT4), ("uint4", onnx.TensorProto.UINT4):
        nibbles = helper.tensor_dtype_to_np_dtype(code)
        table, zero = codes(4, 40).astype(nibbles), codes(4, 3).astype(nibbles)
        case(f"GatherBlockQuantized_{kind}", [table, rows, scales(4, 3)], fed=1, block_size=16)
        case(f"GatherBlockQuantized_{kind}_zero", [table, rows, scales(4, 3), zero], fed=1, block_size=16)
        columns = [table.T, rows, scales(3, 4), zero.T]
        case(f"GatherBlockQuantized_{kind}_columns", columns, fed=1, block_size=16, gather_axis=1, quantize_axis=0)


def quantized() -> None:
    def grid(scale: float = 0.02) -> list[np.ndarray]:
        return [np.array(scale, np.float32), np.array(RANDOM.integers(100, 150), np.uint8)]

    x, other = [codes(1, 3, 4, 4), *grid()], [codes(1, 3, 4, 4), *grid(0.03)]
    case("QLinearAdd", [*x, codes(4), *grid(), *grid(0.03)])
    case("QLinearMul", [*x, *other, *grid(0.05)])
    case("QLinearSigmoid", [*x, *grid(0.01)])
    case("QLinearLeakyRelu", [*x, *grid()], alpha=0.2)
    case("QLinearAveragePool", [*x, *grid()], kernel_shape=[2, 2], pads=[1] * 4, channels_last=1)
    case("QLinearGlobalAveragePool", [*x, *grid(0.01)], channels_last=0)
    case("QLinearConcat", [*grid(), *x, *other], axis=2)
    case("QLinearSoftmax", [*x, np.array(1 / 256, np.float32), np.array(0, np.uint8)], axis=1, opset=13)
    case("QLinearWhere", [real(1, 3, 4, 4) > 0, *x, *other, *grid()])
    case("QuantizeLinear", [real(2, 3), scales(3), codes(3)], axis=1)
    case("DequantizeLinear", x)

    a, b, of_a, of_b = codes(3, 700), codes(700, 4), grid(), [scales(4), codes(4)]
    case("DynamicQuantizeMatMul", [real(3, 700), b, *of_b, real(4)])
    case("MatMulIntegerToFloat", [a, b, of_a[0], of_b[0], of_a[1], of_b[1], real(4)])
    case("QGemm_real", [a, *of_a, b.T, *of_b, ints([900, -5000, 0, 7])], transB=1, alpha=0.5)
    case("QGemm_codes", [a, *of_a, b, *of_b, ints([900, -5000, 0, 7]), *grid(20)])
    case("MatMulInteger_long", [a | 128, b | 128], domain="")
    case("ConvInteger_long", [codes(1, 140, 4, 4), codes(4, 70, 3, 3), codes()], domain="", group=2, pads=[1] * 4)


def recurrent() -> None:
    def layer(name: str, gates: int, more: list, outputs: str, **attributes: Any) -> None:
        weights = [real(2, gates * 4, 5), real(2, gates * 4, 4), real(2, gates * 8)]
        inputs = [real(6, 3, 5), *weights, ints([6, 2, 4]), real(2, 3, 4), *more]
        case(name, inputs, outputs, "", hidden_size=4, direction="bidirectional", **attributes)

    layer("RNN", 1, [], "y,h", activations=["LeakyRelu", "Softsign"], activation_alpha=[0.3])
    layer("GRU", 3, [], "y,h", clip=0.7)
    layer("GRU_linear", 3, [], "y,h", linear_before_reset=1)
    layer("LSTM_peepholes", 4, [real(2, 3, 4), real(2, 12)], "y,h,c", clip=0.7)
    layer("LSTM_input_forget", 4, [], "y,h,c", input_forget=1)
    for kind, shape in ("whole", [2]), ("columns", [2, 16]):
        grids = [scales(*shape) / 3, np.zeros(shape, np.int8), scales(*shape) / 3, np.zeros(shape, np.int8)]
        weights = [codes(2, 5, 16, dtype=np.int8) // 2, codes(2, 4, 16, dtype=np.int8) // 2, real(2, 32)]
        inputs = [real(3, 1, 5), *weights, None, None, None, None, *grids]
        case(f"DynamicQuantizeLSTM_{kind}", inputs, "y,h,c", hidden_size=4, direction="bidirectional")


if __name__ == "__main__":
    for family in fused, attention, grouped_query, blocks, quantized, recurrent, halves, ngrams:
        family()
