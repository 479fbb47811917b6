"""Trains the example's classifier on Fashion-MNIST, and writes model.onnx and picture.png beside this file.

    apt-get install dataset-fashion-mnist
    benches/yardstick/yardstick python examples/classify/train.py [FOLDER]

Without Debian's package, FOLDER holds the four .gz files of https://github.com/zalandoresearch/fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image
from torch import Tensor, nn

MODEL = Path(__file__).with_name("model.onnx")
PICTURE = Path(__file__).with_name("picture.png")
SIDE, CLASSES = 28, 10
EPOCHS, BATCH, PEAK_LEARNING_RATE = 5, 100, 5e-3


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    """Pictures as [count, 1, 28, 28] between 0 and 1, and their classes."""

    def read(name: str, header_bytes: int) -> Tensor:
        contents = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(contents, np.uint8, offset=header_bytes))

    return read("images-idx3", 16).reshape(-1, 1, SIDE, SIDE) / 255, read("labels-idx1", 8).long()


def network() -> nn.Module:
    def convolution(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        convolution(1, 16),
        nn.MaxPool2d(2),
        convolution(16, 32),
        nn.MaxPool2d(2),
        convolution(32, 64),
        nn.Flatten(),
        nn.Linear(64 * (SIDE // 4) ** 2, CLASSES),
    )


def train(net: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.AdamW(net.parameters())
    steps = len(images) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_LEARNING_RATE, total_steps=EPOCHS * steps)
    for epoch in range(1, EPOCHS + 1):
        total_loss = 0.0
        for batch in torch.randperm(len(images)).reshape(steps, BATCH):
            loss = nn.functional.cross_entropy(net(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total_loss += loss.item()
        print(f"epoch {epoch}: loss {total_loss / steps:.3f}")


def export(net: nn.Module) -> None:
    model = torch.onnx.export(
        net.eval(),
        (torch.zeros(2, 1, SIDE, SIDE),),
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    ).model_proto
    # The exporter's notes hold stack traces, with the paths of whoever ran it.
    for annotated in model.graph, *model.graph.node:
        annotated.ClearField("metadata_props")
    onnx.save(model, MODEL)


def exported_accuracy(images: Tensor, labels: Tensor) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(MODEL, options)
    logits = np.concatenate([session.run(["logits"], {"image": batch.numpy()})[0] for batch in images.split(BATCH)])
    return float(np.mean(logits.argmax(axis=1) == labels.numpy()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    torch.set_num_threads(1)

    net = network().to(memory_format=torch.channels_last)
    train(net, *read_split(folder, "train"))
    export(net.to(memory_format=torch.contiguous_format))

    images, labels = read_split(folder, "t10k")
    Image.fromarray((images[0, 0] * 255).round().byte().numpy()).save(PICTURE)
    print(f"held-out accuracy {exported_accuracy(images, labels):.2%}; {PICTURE.name} is of class {labels[0]}")


if __name__ == "__main__":
    main()
