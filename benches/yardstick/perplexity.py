"""The trial of a language model: its perplexity on prose, beside fp32 and the 4-bit weights of other engines."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx

import cases
import corpus
from trials import FLOATS, Score, Trial, Variant, cached, feed_files, oracle_outputs, write_feeds

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOWS, WINDOW = 8, 512
INT8_LOSS = 0.02
BLOCK = 32


def export_with_all_logits(folder: Path) -> None:
    import models

    warnings.simplefilter("ignore")
    models.smollm2(folder / "model.onnx", logits_to_keep=0)


def write_windows(folder: Path, case: cases.Case) -> None:
    """Windows spread evenly over the book, each with an empty key-value cache."""
    from models import tokenizer_of

    ids = np.array(tokenizer_of(REPO).encode("\n\n".join(corpus.paragraphs())).ids, np.int64)
    # The middles of equal parts, which keeps clear of the title pages and the index.
    starts = [len(ids) * (2 * part + 1) // (2 * WINDOWS) for part in range(WINDOWS)]
    rest = case.feed("prefill64") | {
        "attention_mask": np.ones((1, WINDOW), np.int64),
        "position_ids": np.arange(WINDOW, dtype=np.int64)[None],
    }
    write_feeds(folder, [rest | {"input_ids": ids[None, start : start + WINDOW]} for start in starts])


def perplexity(inputs: list[Path], outputs: Iterable[np.ndarray]) -> float:
    """Over every token but the first of each window."""
    losses = []
    for file, logits in zip(inputs, outputs, strict=True):
        following = np.load(file)["input_ids"][0, 1:]
        shifted = logits[0, :-1] - logits[0, :-1].max(1, keepdims=True)
        losses.append(np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(following)), following])
    return float(np.exp(np.mean(losses, dtype=np.float64)))


def onnxruntime_4_bit_logits(model: Path, inputs: list[Path], symmetric: bool) -> list[np.ndarray]:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.INFO)
    quantizer = MatMulNBitsQuantizer(onnx.load(model), bits=4, block_size=BLOCK, is_symmetric=symmetric)
    quantizer.process()
    with tempfile.TemporaryDirectory() as scratch:
        quantized = Path(scratch, "model.onnx")
        onnx.save(quantizer.model.model, quantized)
        return oracle_outputs(quantized, inputs)


def q4_0_logits(inputs: list[Path]) -> list[np.ndarray]:
    """PyTorch's logits with the weights rounded as `llama-quantize .. Q4_0` rounds them."""
    import gguf
    import torch
    from transformers import AutoModelForCausalLM

    llm = AutoModelForCausalLM.from_pretrained(REPO, dtype=torch.float32)
    with torch.no_grad():
        for matrix in (weight for weight in llm.parameters() if weight.ndim == 2):
            # The tied embedding would get Q6_K, but its width of 576 is no multiple of that type's block of 256.
            kind = gguf.GGMLQuantizationType["Q8_0" if matrix is llm.lm_head.weight else "Q4_0"]
            matrix.copy_(torch.from_numpy(gguf.dequantize(gguf.quantize(matrix.numpy(), kind), kind)))
        return [llm(torch.from_numpy(np.load(file)["input_ids"])).logits.numpy() for file in inputs]


def trial(model: str) -> Trial:
    [case] = cases.find([f"models/{model}"])
    twin = cases.Case(cached(f"models/{model}", export_with_all_logits), labels=[], tolerance={})
    inputs = feed_files(cached(f"evaluation/{model}", lambda folder: write_windows(folder, case)))

    def reference(name: str, logits: Callable[[], list[np.ndarray]]) -> float:
        def write(folder: Path) -> None:
            (folder / "perplexity").write_text(str(perplexity(inputs, logits())))

        return float((cached(f"evaluation/{model}/{name}", write) / "perplexity").read_text())

    fp32 = reference("fp32", lambda: oracle_outputs(twin.model, inputs))
    peers = {
        "ONNX Runtime's 4 bits, symmetric": reference(
            "symmetric", lambda: onnxruntime_4_bit_logits(twin.model, inputs, symmetric=True)
        ),
        "ONNX Runtime's 4 bits, asymmetric": reference(
            "asymmetric", lambda: onnxruntime_4_bit_logits(twin.model, inputs, symmetric=False)
        ),
        "llama.cpp's Q4_0": reference("q4_0", lambda: q4_0_logits(inputs)),
    }
    bounds = {"int8": fp32 * (1 + INT8_LOSS), "int4": min(peers.values())}

    def described(figure: float) -> str:
        return f"perplexity {figure:.3f} ({figure / fp32 - 1:+.2%})"

    def score(variant: Variant, outputs: list[np.ndarray]) -> Score:
        figure, bound = perplexity(inputs, outputs), bounds.get(variant.precision)
        return Score(described(figure), f"≤ {bound:.3f}", figure <= bound) if bound else Score(described(figure))

    notes = [f"{WINDOWS} windows of {WINDOW} tokens; ONNX Runtime's fp32 has perplexity {fp32:.3f}"]
    notes += [f"{peer}: {described(figure)}" for peer, figure in peers.items()]
    return Trial(twin, inputs, [*FLOATS, Variant("int8"), Variant("int4")], score, notes=notes)
