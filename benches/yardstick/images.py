"""The trial of an image classifier: on crops of photographs, does it name the class that fp32 names?"""

import json
from collections.abc import Iterator
from itertools import batched, cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

import cases
import corpus
from trials import CALIBRATED, FLOATS, Score, Trial, Variant, cached, feed_files, write_feeds

SIDE = 224
CALIBRATION_CROPS, EVALUATION_CROPS = 48, 300
# One photograph in so many is set aside for calibration.
CALIBRATION_STRIDE = 5
# Where fp32 itself hesitates between classes, any rounding changes the answer.
CONFIDENT = 0.5
# The search for confident crops gives up after so many.
MOST_CANDIDATES = 3000
# Trades the memory of a run against the number of runs.
BATCH = 25
AGREEMENT = 0.95


def crops(photographs: list[Path]) -> Iterator[tuple[str, np.ndarray]]:
    """Endless seeded squares of half to all of the shorter side, from each photograph in turn."""
    from models import normalized

    rng = np.random.default_rng(0)
    pictures = {file.name: Image.open(file).convert("RGB") for file in photographs}
    for name, picture in cycle(pictures.items()):
        side = round(min(picture.size) * rng.uniform(0.5, 1))
        left, top = (int(rng.integers(size - side + 1)) for size in picture.size)
        square = picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        yield name, normalized(np.asarray(square), SIDE, SIDE)


def write_calibration(folder: Path) -> None:
    picked = islice(crops(corpus.photographs()[::CALIBRATION_STRIDE]), CALIBRATION_CROPS)
    for number, (_, crop) in enumerate(picked):
        np.save(folder / f"{number:03}.npy", crop)


def write_evaluation(folder: Path, model: Path) -> None:
    session = cases.oracle(model)
    photographs = [file for number, file in enumerate(corpus.photographs()) if number % CALIBRATION_STRIDE]
    candidates = islice(crops(photographs), MOST_CANDIDATES)
    answered = ((name, crop, session.run(None, {"image": crop})[0][0]) for name, crop in candidates)
    confident = (answer for answer in answered if top_probability(answer[2]) > CONFIDENT)
    names, pixels, logits = zip(*islice(confident, EVALUATION_CROPS))
    if len(names) < EVALUATION_CROPS:
        raise SystemExit(f"{model} is confident of only {len(names)} crops in {MOST_CANDIDATES}")
    write_feeds(folder, [{"image": np.concatenate(batch)} for batch in batched(pixels, BATCH)])
    np.save(folder / "logits.npy", np.stack(logits))
    (folder / "photographs.json").write_text(json.dumps(names))


def top_probability(logits: np.ndarray) -> float:
    return float(1 / np.exp(logits - logits.max()).sum())


def trial(model: str) -> Trial:
    [case] = cases.find([f"models/{model}"])
    calibration = cached("calibration/images", write_calibration)
    evaluation = cached(f"evaluation/{model}", lambda folder: write_evaluation(folder, case.model))
    want = np.load(evaluation / "logits.npy")
    photographs = set(json.loads((evaluation / "photographs.json").read_text()))

    def score(variant: Variant, outputs: list[np.ndarray]) -> Score:
        got = np.concatenate(outputs)
        agreement = np.mean((got.argmax(1) == want.argmax(1)) & np.isfinite(got).all(1))
        error = np.mean(np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1))
        figures = f"same top class {agreement:.1%}, relative L2 {error:.2g}"
        return Score(figures, f"≥ {AGREEMENT:.0%}", agreement >= AGREEMENT) if variant.calibration else Score(figures)

    note = f"{len(want)} crops of {len(photographs)} photographs, in {len(set(want.argmax(1)))} classes"
    return Trial(case, feed_files(evaluation), [*FLOATS, Variant("int8"), *CALIBRATED], score, calibration, [note])
