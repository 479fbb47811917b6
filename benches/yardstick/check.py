"""Runs the engine on cases and compares every output with the right answer."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

import cases
import product

# A tensor, a sequence, or an optional that is empty.
type Value = np.ndarray | list[Value] | None


class Mismatch(Exception):
    pass


def declared_outputs(case: cases.Case) -> list[onnx.ValueInfoProto]:
    if case.model.suffix == ".onnx":
        return list(onnx.load(case.model, load_external_data=False).graph.output)
    return [onnx.ValueInfoProto(name=onnx.load_tensor(file).name) for file in case.files(case.labels[0], "output")]


def decode(file: Path, info: onnx.ValueInfoProto) -> Value:
    message, convert = {
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }.get(info.type.WhichOneof("value"), (onnx.TensorProto, numpy_helper.to_array))
    try:
        return convert(message.FromString(file.read_bytes()))
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        raise Mismatch(f"{file.name} is not a valid {message.__name__}: {error}") from None


def compare(got: Value, want: Value, tolerance: dict[str, float]) -> None:
    if not isinstance(want, np.ndarray) or not isinstance(got, np.ndarray):
        if type(got) is not type(want) or len(got or []) != len(want or []):
            raise Mismatch("the sequence or optional differs in kind or length")
        for got_item, want_item in zip(got or [], want or []):
            compare(got_item, want_item, tolerance)
    else:
        compare_tensors(got, want, tolerance)


def compare_tensors(got: np.ndarray, want: np.ndarray, tolerance: dict[str, float]) -> None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise Mismatch(f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
    if "float" not in want.dtype.name:
        if not np.array_equal(got, want):
            raise Mismatch(f"{np.sum(got != want)} of {want.size} values differ")
        return
    last_place = {"float16": 2.0**-9, "bfloat16": 2.0**-6}.get(want.dtype.name, 0.0)
    got, want = got.astype(np.float64), want.astype(np.float64)
    if "rel_l2" in tolerance:
        agreed = ~np.isfinite(want) & np.isclose(got, want, equal_nan=True)
        got, want = got[~agreed], want[~agreed]
        error = np.linalg.norm(got - want) / max(np.linalg.norm(want), 1e-2)
        if not error <= tolerance["rel_l2"]:
            raise Mismatch(f"relative L2 error {error:.2e} > {tolerance['rel_l2']:g}")
    else:
        far = ~np.isclose(got, want, max(tolerance["rtol"], last_place), tolerance["atol"], equal_nan=True)
        if far.any():
            raise Mismatch(f"{far.sum()} of {want.size} values differ, first {got[far][0]} for {want[far][0]}")


def call(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, errors="replace", timeout=600, check=False)
    if done.returncode != 0:
        raise Mismatch(f"exit {done.returncode}: {' '.join(done.stderr.split())[-200:]}")


def check(options: argparse.Namespace, case: cases.Case, scratch: Path, *flags: str) -> None:
    infos = declared_outputs(case)
    tolerance = {"rel_l2": options.rel_l2} if options.rel_l2 else case.tolerance
    model = scratch / "saved.anakin" if options.saved else case.model
    if options.saved:
        call(product.pack(options, case, model))
    for label in case.labels:
        out = scratch / label
        out.mkdir()
        call([*product.run(options, case, label, model), *flags, "--output", f"{out}/", "--format", "pb"])
        if (written := len(list(out.iterdir()))) != len(infos):
            raise Mismatch(f"{label}: {written} output files, not {len(infos)}")
        for want, info in zip(case.files(label, "output"), infos):
            try:
                compare(decode(out / want.name, info), decode(want, info), tolerance)
            except Mismatch as mismatch:
                raise Mismatch(f"{label}: output {info.name}: {mismatch}") from None


def main() -> int:
    parser = argparse.ArgumentParser(prog="yardstick check", description=__doc__)
    product.add_options(parser)
    parser.add_argument("--at-least", type=float, default=1.0, help="the share that must pass for exit 0")
    options = parser.parse_args()
    chosen = cases.find(options.cases)
    wrong = refused = 0
    for case in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                check(options, case, Path(scratch))
            except (Mismatch, OSError, subprocess.TimeoutExpired) as failure:
                is_refusal = str(failure).startswith("exit 1:")
                refused, wrong = refused + is_refusal, wrong + (not is_refusal)
                print(f"{'refused' if is_refusal else 'WRONG'} {case.name}: {failure}")
    passed = len(chosen) - wrong - refused
    print(f"{passed} of {len(chosen)} pass ({passed / len(chosen):.1%}), {refused} refused, {wrong} wrong or crashed")
    return int(wrong > 0 or passed < options.at_least * len(chosen))


if __name__ == "__main__":
    raise SystemExit(main())
