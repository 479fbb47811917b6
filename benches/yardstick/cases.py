"""Test cases on disk, in the layout of the ONNX project's backend tests, plus a case.json."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import numpy_helper

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

HOME = Path(os.environ.get("YARDSTICK_HOME", Path.home() / ".cache/yardstick"))
CASES = HOME / "cases"

# Inputs and outputs: their values by label, and what they are declared as.
type DataSets = dict[str, tuple[list, list]]
type Ports = tuple[Sequence[onnx.ValueInfoProto], Sequence[onnx.ValueInfoProto]]


@dataclass
class Case:
    """A model, its data sets (one per label) and how close an answer must be."""

    folder: Path
    labels: list[str]
    tolerance: dict[str, float]
    model_file: str = "model.onnx"

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def model(self) -> Path:
        return self.folder / self.model_file

    def files(self, label: str, side: str) -> list[Path]:
        """The "input" or "output" files of one data set, in the graph's order."""
        data_set = self.folder / f"test_data_set_{self.labels.index(label)}"
        return sorted(data_set.glob(f"{side}_*.pb"), key=lambda p: int(p.stem.split("_")[1]))

    def feed(self, label: str) -> dict[str, np.ndarray]:
        tensors = [onnx.load_tensor(p) for p in self.files(label, "input")]
        return {t.name: numpy_helper.to_array(t).copy() for t in tensors}


def find(patterns: list[str]) -> list[Case]:
    """Cases by suite ("models") or by glob ("models/resnet*")."""
    found = []
    for pattern in patterns:
        glob = f"{pattern if '/' in pattern else pattern + '/*'}/case.json"
        matches = sorted(CASES.glob(glob))
        if not matches:
            raise SystemExit(f"no case matches {pattern}: build its suite first (see README.md)")
        found += [Case(p.parent, **json.loads(p.read_text())) for p in matches]
    return found


def fresh(suite: str, name: str) -> Path:
    folder = CASES / suite / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    constants = {t.name for t in graph.initializer}
    return [i for i in graph.input if i.name not in constants]


def encode(value: object, info: onnx.ValueInfoProto) -> bytes:
    kind = info.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.from_list(value, info.name).SerializeToString()
    if kind == "optional_type":
        return numpy_helper.from_optional(value, info.name).SerializeToString()
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    return numpy_helper.from_array(np.asarray(value), info.name).SerializeToString()


def write_data(folder: Path, data_sets: DataSets, ports: Ports, **description: object) -> None:
    """case.json comes last and marks the case whole."""
    for number, sides in enumerate(data_sets.values()):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir()
        for side, values, infos in zip(("input", "output"), sides, ports):
            for i, (value, info) in enumerate(zip(values, infos)):
                (data_set / f"{side}_{i}.pb").write_bytes(encode(value, info))
    (folder / "case.json").write_text(json.dumps({"labels": list(data_sets), **description}))


def finish(folder: Path, data_sets: DataSets, **tolerance: float) -> None:
    """Writes the data sets beside folder/model.onnx."""
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    write_data(folder, data_sets, (fed_inputs(graph), graph.output), tolerance=tolerance)


def finish_import(model: Path, data_sets: DataSets, inputs: list[str], outputs: list[str]) -> None:
    """Writes the data sets beside another framework's model."""
    ports = [onnx.ValueInfoProto(name=n) for n in inputs], [onnx.ValueInfoProto(name=n) for n in outputs]
    write_data(model.parent, data_sets, ports, tolerance={"rel_l2": 1e-4}, model_file=model.name)


def oracle(model: Path) -> "InferenceSession":
    """ONNX Runtime with no graph rewriting and no int8 saturation: the source of right answers."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 3
    return ort.InferenceSession(model, options)


def finish_with_oracle(folder: Path, feeds: dict[str, dict[str, np.ndarray]], **tolerance: float) -> None:
    session = oracle(folder / "model.onnx")
    names = [i.name for i in session.get_inputs()]
    data_sets = {label: ([feed[n] for n in names], session.run(None, feed)) for label, feed in feeds.items()}
    finish(folder, data_sets, **tolerance)
