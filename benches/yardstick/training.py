"""Holds the trainer against eager PyTorch: the same losses from the same weights and batches, and the time of a step."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

BATCHES, STEPS, TOLERANCE = 20, 100, 1e-3
OURS = ["cargo", "bench", "--quiet", "--features", "train", "--bench", "training", "--"]

Weights = dict[str, Tensor]
Loss = Callable[[Weights, Tensor, Tensor], Tensor]
# The loss and the milliseconds of each step.
Steps = list[tuple[float, float]]


def linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])


def norm(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])


def transformer(weights: Weights, tokens: Tensor, labels: Tensor) -> Tensor:
    x = functional.embedding(tokens, weights["tokens.weight"]) + weights["places.weight"]
    for layer in range(2):
        normed = norm(weights, f"{layer}.first", x)
        query, keys, values = (
            linear(weights, f"{layer}.attention.{part}", normed).unflatten(2, (4, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(query, keys, values, is_causal=True)
        x = x + linear(weights, f"{layer}.attention.output", mixed.transpose(1, 2).flatten(2))
        hidden = functional.gelu(linear(weights, f"{layer}.up", norm(weights, f"{layer}.second", x)))
        x = x + linear(weights, f"{layer}.down", hidden)
    logits = linear(weights, "out", norm(weights, "last", x))
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=0, label_smoothing=0.1)


def cnn(weights: Weights, x: Tensor, labels: Tensor) -> Tensor:
    for layer in range(3):
        x = functional.conv2d(x, weights[f"{layer}.weight"], weights[f"{layer}.bias"], padding=1)
        x = functional.max_pool2d(x.relu(), 2)
    return functional.cross_entropy(linear(weights, "out", linear(weights, "hidden", x.flatten(1)).relu()), labels)


def ours(model: str, file: Path) -> Steps:
    lines = subprocess.run([*OURS, model, str(file)], check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return [(float(loss), float(ms)) for loss, ms in map(str.split, lines)]


def theirs(loss_of: Loss, file: Path) -> Steps:
    stored = {name: torch.from_numpy(array) for name, array in np.load(file).items()}
    weights = {name: tensor.requires_grad_() for name, tensor in stored.items() if "." in name}
    optimizer, steps = torch.optim.Adam(weights.values(), lr=1e-3), []
    for step in range(STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = loss_of(weights, stored[f"x{step % BATCHES}"], stored[f"labels{step % BATCHES}"])
        loss.backward()
        optimizer.step()
        steps.append((loss.item(), (time.perf_counter() - start) * 1e3))
    return steps


def best_median(rounds: tuple[Steps, ...]) -> float:
    return min(statistics.median(ms for _, ms in steps) for steps in rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each engine's best round counts")
    rounds, all_hold = parser.parse_args().rounds, True
    for loss_of in (transformer, cnn):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "start.npz")
            own, peer = zip(*[(ours(loss_of.__name__, file), theirs(loss_of, file)) for _ in range(rounds)])
        gap = np.abs(np.array(own[0])[:BATCHES, 0] - np.array(peer[0])[:BATCHES, 0]).max()
        all_hold &= bool(gap <= TOLERANCE)
        print(
            f"{loss_of.__name__}: loss {own[0][0][0]:.4f} to {own[0][BATCHES - 1][0]:.4f} in {BATCHES} steps, "
            f"within {gap:.1e} of PyTorch's; a step takes {best_median(own):.2f} ms, "
            f"and PyTorch's {best_median(peer):.2f} ms: {best_median(peer) / best_median(own):.2f}x"
        )
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
