"""Times one peer on one workload in a process of its own, and prints what `run --benchmark --json` prints.

usage: peers.py PEER CASE LABEL THREADS ITERATIONS
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cases

Loader = Callable[[Path, dict, int], Callable[[], object]]


def onnxruntime() -> Loader:
    import onnxruntime as ort

    ort.disable_telemetry_events()

    def load(model: Path, feed: dict, threads: int) -> Callable[[], object]:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = ort.InferenceSession(model, options)
        return lambda: session.run(None, feed)

    return load


def openvino() -> Loader:
    import openvino as ov

    core = ov.Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")

    def load(model: Path, feed: dict, threads: int) -> Callable[[], object]:
        graph = core.read_model(model)
        graph.reshape({name: ov.PartialShape(list(value.shape)) for name, value in feed.items()})
        config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        request = core.compile_model(graph, "CPU", config).create_infer_request()
        for name, value in feed.items():
            request.get_tensor(name).data[...] = value
        return lambda: request.infer(share_outputs=True)

    return load


PEERS: dict[str, Callable[[], Loader]] = {"onnxruntime": onnxruntime, "openvino": openvino}


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def resident_mb(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


if __name__ == "__main__":
    peer, name, label, threads, iterations = sys.argv[1:]
    (case,) = cases.find([name])
    feed, load = case.feed(label), PEERS[peer]()
    before, start = resident_mb("VmRSS"), time.perf_counter()
    infer = load(case.model, feed, int(threads))
    print(
        json.dumps(
            {
                "load_ms": (time.perf_counter() - start) * 1e3,
                "first_run_ms": milliseconds(infer),
                "runs_ms": [milliseconds(infer) for _ in range(int(iterations))],
                "peak_mb": resident_mb("VmHWM") - before,
            }
        )
    )
