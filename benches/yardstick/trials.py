"""What the accuracy trials share: the ways to pack a model, a row's score, and the cache of prepared data."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import cases

Feed = dict[str, np.ndarray]
CALIBRATIONS = ("min-max", "clipped")


@dataclass(frozen=True)
class Variant:
    """A precision and, if the pack is given samples, the method that turns them into ranges."""

    precision: str
    calibration: str | None = None

    def __str__(self) -> str:
        return f"{self.precision}, {self.calibration}" if self.calibration else self.precision


FLOATS = [Variant("fp32"), Variant("fp16")]
CALIBRATED = [Variant("int8", method) for method in CALIBRATIONS]


@dataclass
class Score:
    """The figures of one row. `holds` is stated as what must be true, so that a NaN fails it."""

    figures: str
    bound: str = ""
    holds: bool = True


@dataclass
class Trial:
    """A model, the files to run it on, and how to score the first output of each run."""

    case: cases.Case
    inputs: list[Path]
    variants: list[Variant]
    score: Callable[[Variant, list[np.ndarray]], Score]
    calibration: Path | None = None
    notes: list[str] = field(default_factory=list)


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` writes once. It takes its name only when whole, so an interrupted call loses one step."""
    folder = cases.HOME / "accuracy" / name
    if not folder.exists():
        print(f"preparing {folder}", file=sys.stderr)
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
    return folder


def write_feeds(folder: Path, feeds: list[Feed]) -> None:
    for number, feed in enumerate(feeds):
        np.savez(folder / f"{number:03}.npz", allow_pickle=False, **feed)


def feed_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.npz"))


def oracle_outputs(model: Path, inputs: list[Path]) -> list[np.ndarray]:
    """ONNX Runtime's first output for each file."""
    session = cases.oracle(model)
    return [session.run([session.get_outputs()[0].name], dict(np.load(file)))[0] for file in inputs]
