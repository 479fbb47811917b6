"""Holds streams, the examples and the worker against ONNX Runtime and transformers."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly

import cases

FRAMES, NEW_TOKENS, REQUESTS, ROUNDS = 1000, 64, 10_000, 3
SENTENCE = "The quick brown fox jumps over the lazy dog, and then it runs into the forest."
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# A line to print, and whether it holds.
Findings = Iterator[tuple[str, bool]]


def model_of(name: str) -> str:
    return str(cases.find([f"models/{name}"])[0].model)


def built(kind: str, name: str) -> str:
    """The path of a release build of a bench or an example."""
    command = ["cargo", "build", "-q", "--release", f"--{kind}", name, "--message-format=json"]
    messages = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return next(m["executable"] for m in messages if m.get("executable") and m["target"]["name"] == name)


def trial(*arguments: object) -> dict[str, Any]:
    return json.loads(subprocess.check_output([built("bench", "embedding"), *map(str, arguments)]))


def speech(text: str) -> np.ndarray:
    """eSpeak's voice, at 16 kHz."""
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run(["espeak-ng", "-s", "140", "-w", file.name, text], check=True)
        rate, samples = wavfile.read(file.name)
    return resample_poly(samples / 32768, 16_000, rate).astype(np.float32)


def fed_by_hand(model: str, inputs: dict[str, np.ndarray], ties: dict[str, str], shape: tuple = ()) -> np.ndarray:
    """One row of all outputs for each frame. `shape` is that of a state whose sizes the model leaves free."""
    session, rows = cases.oracle(Path(model)), []
    state = {i.name: np.zeros(shape or i.shape, np.float32) for i in session.get_inputs() if i.name not in inputs}
    names = [output.name for output in session.get_outputs()]
    for frame in zip(*inputs.values()):
        outputs = session.run(None, dict(zip(inputs, map(np.asarray, frame))) | state)
        state = {ties[name]: value for name, value in zip(names, outputs) if name in ties}
        rows.append(np.concatenate([output.ravel() for output in outputs]))
    return np.array(rows)


def worst_frame(found: np.ndarray, expected: np.ndarray) -> float:
    errors = np.linalg.norm(found.reshape(expected.shape) - expected, axis=1) / np.linalg.norm(expected, axis=1)
    return float(errors.max())


def rnnoise_frames() -> tuple[np.ndarray, np.ndarray]:
    features = np.random.default_rng(0).uniform(-1, 1, (FRAMES, 1, 65)).astype(np.float32)
    states = ["conv1_mem", "conv2_mem", "gru1_s", "gru2_s", "gru3_s"]
    return features, fed_by_hand(model_of("rnnoise"), {"features": features}, {f"{s}_new": s for s in states})


def frames(_: argparse.Namespace) -> Findings:
    sound = np.resize(np.concatenate([speech(SENTENCE), np.zeros(16_000, np.float32)]), 64 + 512 * FRAMES)
    windows = np.lib.stride_tricks.sliding_window_view(sound, 576)[::512, None]
    silero = {"input": windows.copy(), "sr": np.full(FRAMES, 16_000)}
    features, gains = rnnoise_frames()
    voiced = fed_by_hand(model_of("silero_vad"), silero, {"stateN": "state"}, (2, 1, 128))
    for name, tie, inputs, expected in [
        ("rnnoise", ["*_new", "*"], {"features": features}, gains),
        ("silero_vad", ["stateN", "state"], silero, voiced),
    ]:
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, allow_pickle=False, **inputs)
            report = trial("frames", model_of(name), *tie, file.name)
        error = worst_frame(np.array(report["values"]), expected)
        median, slowest = np.percentile(report["micros"], [50, 99.9])
        line = f"{name}: worst relative L2 of {FRAMES} frames {error:.1e}, {report['allocations']} allocations"
        yield f"{line}, median {median:.1f} µs, 99.9% {slowest:.1f} µs", error < 1e-4 and not report["allocations"]


def c(arguments: argparse.Namespace) -> Findings:
    features, expected = rnnoise_frames()
    found = subprocess.check_output([arguments.program, arguments.model], input=features.tobytes())
    error = worst_frame(np.frombuffer(found, np.float32), expected[:, :33])
    yield f"the C example: worst relative L2 of {FRAMES} frames {error:.1e}", error < 1e-4


def examples(_: argparse.Namespace) -> Findings:
    from huggingface_hub import hf_hub_download

    word, pause = speech("Hello"), np.zeros(32_000, np.float32)
    with tempfile.NamedTemporaryFile() as file:
        wavfile.write(file.name, 48_000, np.concatenate([pause, word, pause, word]).repeat(3))
        printed = subprocess.check_output([built("example", "vad"), model_of("silero_vad"), file.name], text=True)
    starts = [float(line.split()[0]) for line in printed.splitlines()]
    yield (
        f"vad: {printed.splitlines()}",
        len(starts) == 2 and np.allclose(starts, [2, 4 + len(word) / 16_000], atol=0.15),
    )

    sentences = ["The train leaves at noon.", "Knead the dough and let it rise."]
    command = [
        built("example", "embed"),
        model_of("minilm"),
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"),
    ]
    ranking = subprocess.check_output([*command, "How do I bake bread?", *sentences], text=True).splitlines()
    yield f"embed: {ranking}", ranking[0].endswith(sentences[1])


def onnxruntime_rate(prompt: list[int]) -> float:
    """The tokens a second of the example's loop, with the caches passed on as ONNX Runtime's own values."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = len(os.sched_getaffinity(0)), 3
    session, value = ort.InferenceSession(model_of("smollm2"), options), ort.OrtValue.ortvalue_from_numpy
    names = [i.name for i in session.get_inputs()]
    past, new, total, times = [value(np.zeros((1, 3, 0, 64), np.float32))] * (len(names) - 3), prompt, 0, []
    for _ in range(NEW_TOKENS + 1):
        total += len(new)
        given = [np.array([new]), np.ones((1, total), np.int64), np.arange(total - len(new), total)[None]]
        logits, *past = session.run_with_ort_values(None, dict(zip(names, [*map(value, given), *past])))
        new = [int(logits.numpy()[0, -1].argmax())]
        times.append(time.perf_counter())
    return NEW_TOKENS / (times[-1] - times[0])


def generate(_: argparse.Namespace) -> Findings:
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import AutoModelForCausalLM, AutoTokenizer

    import corpus

    tokenizer, llm = AutoTokenizer.from_pretrained(SMOLLM2), AutoModelForCausalLM.from_pretrained(SMOLLM2).float()
    command = [built("example", "generate"), model_of("smollm2"), hf_hub_download(SMOLLM2, "tokenizer.json")]
    book = tokenizer.encode(" ".join(corpus.paragraphs()[40:80]))

    def question(length: int) -> tuple[str, list[int]]:
        text = f"Retell this at length. {tokenizer.decode(book[:length])}"
        return text, tokenizer.encode(f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n")

    for context in 256, 1024:
        text, prompt = next(pair for pair in map(question, range(context - 32, context)) if len(pair[1]) >= context)
        expected = llm.generate(torch.tensor([prompt]), max_new_tokens=NEW_TOKENS, do_sample=False)[0, len(prompt) :]
        rates = []
        for _round in range(ROUNDS):
            ran = subprocess.run([*command, text, "--ids", f"--tokens={NEW_TOKENS}"], capture_output=True, check=True)
            rates.append((float(re.findall(rb"at (\S+) a second", ran.stderr)[0]), onnxruntime_rate(prompt)))
        found, (ours, theirs) = list(map(int, ran.stdout.split())), np.max(rates, axis=0)
        same = found == expected.tolist() and len(found) == NEW_TOKENS
        line = f"generate after {len(prompt)} tokens: {len(found)} tokens, {'the same' if same else 'OTHERS'}"
        yield (
            f"{line}; {ours:.1f} a second, ONNX Runtime {theirs:.1f}, {ours / theirs:.2f}x",
            same and ours >= 2.5 * theirs,
        )


def whisper(_: argparse.Namespace) -> Findings:
    from huggingface_hub import hf_hub_download
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    repo, exported = "openai/whisper-tiny", ("encoder_model", "decoder_model_merged")
    processor, model = WhisperProcessor.from_pretrained(repo), WhisperForConditionalGeneration.from_pretrained(repo)
    features = processor(speech(SENTENCE), sampling_rate=16_000, return_tensors="pt").input_features
    generated = model.generate(features, language="en", task="transcribe", return_dict_in_generate=True).sequences[0]
    prompt, expected = generated[:4].tolist(), generated[4:].tolist()
    models = [hf_hub_download("Xenova/whisper-tiny", f"onnx/{name}.onnx") for name in exported]
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, features.numpy())
        report = trial("whisper", *models, file.name, model.config.eos_token_id, *prompt)
    line = f"whisper: {len(report['tokens'])} tokens, each {np.median(report['micros']) / 1e3:.2f} ms"
    yield f"{line}: {processor.decode(report['tokens'])!r}", report["tokens"] == expected


def worker(_: argparse.Namespace) -> Findings:
    report = trial("requests", model_of("minilm"), REQUESTS)
    alone, together = (REQUESTS / seconds for seconds in report["seconds"])
    yield f"worker: {report['differing']} of {REQUESTS} answers differ in any bit", not report["differing"]
    yield f"worker: {together:.0f} requests a second from 8 threads, and {alone:.0f} from one", together >= alone
    heap, (net, pool) = np.array(report["heap"]) / 1e6, np.array(report["made"]) / 1e6
    yield f"worker: the heap after each tenth is {heap.round(1).tolist()} MB", heap.max() < 1.02 * heap[0]
    yield f"worker: making it takes {pool:.1f} MB, and making one net {net:.1f}", pool < 1.02 * net


TRIALS: dict[str, Callable[[argparse.Namespace], Findings]] = {
    function.__name__: function for function in (frames, examples, generate, whisper, worker, c)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", choices=list(TRIALS), help="the default is all but c")
    parser.add_argument("--program", help="for c: a build of capi/examples/rnnoise.c")
    parser.add_argument("--model", help="for c: the file that it is given")
    options, failures = parser.parse_args(), 0
    for chosen in options.trials or list(TRIALS)[:-1]:
        for finding, holds in TRIALS[chosen](options):
            print("ok  " if holds else "FAIL", finding)
            failures += not holds
    sys.exit(failures > 0)
