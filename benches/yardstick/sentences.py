"""The trial of a sentence encoder: how far does each sentence's embedding turn from that of fp32?"""

import re
from itertools import batched
from pathlib import Path

import numpy as np

import cases
import corpus
from trials import CALIBRATED, FLOATS, Feed, Score, Trial, Variant, cached, feed_files, oracle_outputs, write_feeds

REPO = "Xenova/all-MiniLM-L6-v2"
CALIBRATION_SENTENCES, EVALUATION_SENTENCES = 50, 100
WORDS = range(6, 61)
BATCH = 10
LOWEST_COSINE = 0.99


def shuffled_sentences() -> list[str]:
    pieces = (piece for paragraph in corpus.paragraphs() for piece in re.split(r"(?<=[a-z]{3}[.?!]) ", paragraph))
    whole = {piece for piece in pieces if re.fullmatch(r"[A-Z].*[.?!]", piece) and len(piece.split()) in WORDS}
    return np.random.default_rng(0).permutation(sorted(whole)).tolist()


def feeds(sentences: list[str]) -> list[Feed]:
    """Batches, each padded to its longest sentence."""
    from models import tokenizer_of

    tokenizer = tokenizer_of(REPO)
    tokenizer.enable_padding()

    def feed(batch: tuple[str, ...]) -> Feed:
        encodings = tokenizer.encode_batch(batch)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}

    return [feed(batch) for batch in batched(sentences, BATCH)]


def embeddings(inputs: list[Path], hidden_states: list[np.ndarray]) -> np.ndarray:
    """The mean over each sentence's tokens, at unit length."""
    masks = (np.load(file)["attention_mask"][..., None] for file in inputs)
    sums = np.concatenate([(hidden * mask).sum(1) for hidden, mask in zip(hidden_states, masks, strict=True)])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def write_calibration(folder: Path) -> None:
    write_feeds(folder, feeds(shuffled_sentences()[EVALUATION_SENTENCES:][:CALIBRATION_SENTENCES]))


def write_evaluation(folder: Path, model: Path) -> None:
    write_feeds(folder, feeds(shuffled_sentences()[:EVALUATION_SENTENCES]))
    inputs = feed_files(folder)
    np.save(folder / "embeddings.npy", embeddings(inputs, oracle_outputs(model, inputs)))


def trial(model: str) -> Trial:
    [case] = cases.find([f"models/{model}"])
    calibration = cached("calibration/sentences", write_calibration)
    evaluation = cached(f"evaluation/{model}", lambda folder: write_evaluation(folder, case.model))
    inputs, want = feed_files(evaluation), np.load(evaluation / "embeddings.npy")

    def score(variant: Variant, outputs: list[np.ndarray]) -> Score:
        cosines = (embeddings(inputs, outputs) * want).sum(1)
        figures = f"lowest cosine {cosines.min():.5f}, mean {cosines.mean():.5f}"
        if variant.precision == "int4":  # It is meant for language models, and promises nothing here.
            return Score(figures)
        return Score(figures, f"≥ {LOWEST_COSINE}", cosines.min() >= LOWEST_COSINE)

    variants = [*FLOATS, Variant("int8"), *CALIBRATED, Variant("int4")]
    return Trial(case, inputs, variants, score, calibration, [f"{len(want)} sentences"])
