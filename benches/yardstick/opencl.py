"""Times the engine beside OpenCV's DNN module and CLBlast, on the first OpenCL device. Install one driver only.

Each run goes from inputs in host memory to outputs in host memory, with the weights on the device.
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import helper, numpy_helper

import cases
from peers import milliseconds

MODELS = ["resnet50", "mobilenet_v2"]
# Rows, depth and columns: squares, an image layer, a sentence, and one token.
PRODUCTS = [(256, 256, 256), (1024, 1024, 1024), (3136, 64, 256), (128, 384, 1536), (1, 1536, 4096)]
ROUNDS, RUNS = 3, 10
ROW_MAJOR, NOT_TRANSPOSED, ALL_DEVICES, READ_WRITE = 101, 111, 0xFFFFFFFF, 1


def write_simplified(model: Path, batch: int, path: str) -> None:
    """OpenCV reads neither external data nor arithmetic on a free batch size, so ONNX Runtime folds that away."""
    import onnxruntime as ort

    whole, options = onnx.load(model), ort.SessionOptions()
    whole.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    del whole.graph.value_info[:]
    options.graph_optimization_level, options.optimized_model_filepath = (
        ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
        path,
    )
    ort.InferenceSession(whole.SerializeToString(), options)


def opencv(model: str) -> Callable[[], object]:
    os.environ |= {"OPENCV_OPENCL_DEVICE": ":CPU|GPU:0", "OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES": "1"}
    import cv2

    if not cv2.ocl.useOpenCL():
        raise SystemExit("OpenCV finds no OpenCL device")
    (case,) = cases.find([f"models/{model}"])
    (image,) = case.feed(case.labels[0]).values()
    with tempfile.TemporaryDirectory() as scratch:
        write_simplified(case.model, len(image), f"{scratch}/model.onnx")
        net = cv2.dnn.readNetFromONNX(f"{scratch}/model.onnx")
    net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)
    return lambda: (net.setInput(image), net.forward())


def clblast(m: int, k: int, n: int) -> Callable[[], object]:
    cl, blas, size, handle = (
        ctypes.CDLL("libOpenCL.so.1"),
        ctypes.CDLL("libclblast.so.1"),
        ctypes.c_size_t,
        ctypes.c_void_p,
    )
    cl.clCreateContext.restype = cl.clCreateCommandQueue.restype = cl.clCreateBuffer.restype = handle
    platform, device = handle(), handle()
    cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
    cl.clGetDeviceIDs(platform, size(ALL_DEVICES), 1, ctypes.byref(device), None)
    context = handle(cl.clCreateContext(None, 1, ctypes.byref(device), None, None, None))
    queue = handle(cl.clCreateCommandQueue(context, device, size(0), None))
    arrays = [np.ones(shape, np.float32) for shape in [(m, k), (k, n), (m, n)]]
    buffers = [handle(cl.clCreateBuffer(context, size(READ_WRITE), size(x.nbytes), None, None)) for x in arrays]
    a, b, c = ([buffer, size(0), size(x.shape[1])] for buffer, x in zip(buffers, arrays))

    def move(command: Callable[..., int], number: int) -> None:
        host = arrays[number]
        command(queue, buffers[number], 1, size(0), size(host.nbytes), handle(host.ctypes.data), 0, None, None)

    def run() -> None:
        move(cl.clEnqueueWriteBuffer, 0)
        problem = [ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, size(m), size(n), size(k)]
        blas.CLBlastSgemm(*problem, ctypes.c_float(1), *a, *b, ctypes.c_float(0), *c, ctypes.byref(queue), None)
        move(cl.clEnqueueReadBuffer, 2)
        if arrays[2][-1, -1] != k:
            raise SystemExit("CLBlast gives a wrong product")

    move(cl.clEnqueueWriteBuffer, 1)
    return run


def write_product(path: Path, m: int, k: int, n: int) -> None:
    weights = numpy_helper.from_array(np.random.default_rng(0).standard_normal((k, n), np.float32), "b")
    a, c = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [m, w]) for name, w in [("a", k), ("c", n)])
    graph = helper.make_graph([helper.make_node("MatMul", ["a", "b"], ["c"])], "product", [a], [c], [weights])
    onnx.save(helper.make_model(graph), path)


def time_of(command: list[str]) -> float:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)}: {done.stderr[-500:]}")
    return median(json.loads(done.stdout.splitlines()[-1])["runs_ms"])


def race(binary: str, name: str, model: Path, peer: list[str]) -> None:
    ours = [binary, "run", "--model", str(model), "--target", "opencl", "--benchmark", "--json", f"--iterations={RUNS}"]
    rounds = [(time_of([sys.executable, __file__, "--peer", *peer]), time_of(ours)) for _ in range(ROUNDS)]
    theirs, own = map(min, zip(*rounds))
    print(f"| {name} | {theirs:.3g} | {own:.3g} | {theirs / own:.1f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="yardstick opencl", description=__doc__)
    parser.add_argument("--bin", default="target/release/anakin")
    parser.add_argument("--peer", nargs="+", help="times only the peer, on a model or on the three sizes of a product")
    options = parser.parse_args()
    if options.peer:
        run = opencv(*options.peer) if len(options.peer) == 1 else clblast(*map(int, options.peer))
        print(json.dumps({"runs_ms": [milliseconds(run) for _ in range(1 + RUNS)][1:]}))
        return
    print("| workload | peer, ms | Anakin, ms | ratio |")
    for model in MODELS:
        race(options.bin, model, cases.find([f"models/{model}"])[0].model, [model])
    with tempfile.TemporaryDirectory() as scratch:
        for sizes in PRODUCTS:
            write_product(Path(scratch, "product.onnx"), *sizes)
            race(options.bin, " x ".join(map(str, sizes)), Path(scratch, "product.onnx"), list(map(str, sizes)))


if __name__ == "__main__":
    main()
