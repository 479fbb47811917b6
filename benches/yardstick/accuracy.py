"""Packs real models at each precision and measures, on real data, how much accuracy each loses."""

import argparse
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import check
import images
import perplexity
import product
import sentences
from trials import CALIBRATIONS, Score, Trial, Variant

# For each model: its suite, and what prepares its trial.
MODELS: dict[str, tuple[str, Callable[[str], Trial]]] = {
    "resnet50": ("images", images.trial),
    "mobilenet_v2": ("images", images.trial),
    "minilm": ("sentences", sentences.trial),
    "smollm2": ("text", perplexity.trial),
}


def pack(options: argparse.Namespace, trial: Trial, variant: Variant, saved: Path) -> None:
    flags = ["--precision", variant.precision]
    if variant.calibration:
        flags += ["--calibrate", str(trial.calibration), "--calibration", variant.calibration]
    check.call([*product.pack(options, trial.case, saved), *flags])


def first_output(options: argparse.Namespace, saved: Path, feed: Path) -> np.ndarray:
    with tempfile.TemporaryDirectory() as out:
        files = ["--model", str(saved), "--input", str(feed), "--output", f"{out}/"]
        check.call([*shlex.split(options.bin), "run", *files, *shlex.split(options.flags)])
        return np.load(Path(out, "output_0.npy"))


def measure(options: argparse.Namespace, trial: Trial, variant: Variant) -> tuple[str, Score]:
    """The packed file's size in MB, and its score."""
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "saved.anakin")
        try:
            pack(options, trial, variant, saved)
            outputs = [first_output(options, saved, feed) for feed in trial.inputs]
        except (check.Mismatch, OSError, subprocess.TimeoutExpired) as failure:
            return "", Score(str(failure).replace("|", "\\|"), "runs", holds=False)
        return f"{saved.stat().st_size / 1e6:.1f}", trial.score(variant, outputs)


def is_picked(options: argparse.Namespace, variant: Variant) -> bool:
    if options.precision and variant.precision not in options.precision:
        return False
    return variant.precision != "int8" or options.calibration in (None, variant.calibration or "none")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="yardstick accuracy", description=__doc__)
    names = [*dict.fromkeys(suite for suite, _ in MODELS.values()), *MODELS]
    parser.add_argument("names", nargs="*", choices=names, help="suites or single models (default: all)")
    parser.add_argument("--bin", default="target/release/anakin", help="the command, with any emulator before it")
    parser.add_argument("--flags", default="", help="more flags for `run`, as in --flags='--threads 1'")
    parser.add_argument("--pack-flags", default="", help="more flags for `pack`")
    parser.add_argument("--precision", nargs="+", choices=("fp32", "fp16", "int8", "int4"), help="only these rows")
    parser.add_argument("--calibration", choices=(*CALIBRATIONS, "none"), help="only this one of the int8 rows")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    trials = {
        model: prepare(model)
        for model, (suite, prepare) in MODELS.items()
        if not options.names or {model, suite} & set(options.names)
    }
    rows = [(model, variant) for model in trials for variant in trials[model].variants if is_picked(options, variant)]
    if not rows:
        raise SystemExit("none of these models has a row of that precision and calibration")

    print("| model | precision | MB | accuracy | bound |\n|---|---|--:|---|---|")
    all_hold = True
    for model, variant in rows:
        size, score = measure(options, trials[model], variant)
        verdict = score.bound and f"{score.bound}: {'ok' if score.holds else 'FAILS'}"
        print(f"| {model} | {variant} | {size} | {score.figures} | {verdict} |")
        all_hold &= score.holds
    print()
    for model, trial in trials.items():
        for note in trial.notes + ([f"calibrated on {trial.calibration}"] if trial.calibration else []):
            print(f"- {model}: {note}")
    return int(not all_hold)


if __name__ == "__main__":
    raise SystemExit(main())
