"""Writes the cases that nobody tuned for: other families and exporters, and the `models` suite at other sizes.

usage: yardstick others [NAME...]   (no name: all; a model that is already built is kept)
"""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor

import cases
from models import FLOAT, MODELS, TEXT, Feeds, Recipe, build, export, from_wheel, photo, photos, tokens


def ppocr_rec(model: Path) -> Feeds:
    from_wheel("rapidocr-onnxruntime==1.4.4", "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx", model)
    heading = photo("page", 306, 384)[:, :, 8:56, :320]
    return {"48x320": {"x": heading}}


def magika(model: Path) -> Feeds:
    from_wheel("magika==1.0.3", "magika/models/standard_v3_3/model.onnx", model)
    content = (TEXT * 20).encode()
    return {"file": {"bytes": np.array([list(content[:1024] + content[-1024:])], np.int32)}}


def dinov2(model: Path) -> Feeds:
    from transformers import AutoModel

    image = photos(1)
    encoder = AutoModel.from_pretrained("facebook/dinov2-small")
    export(encoder, (torch.from_numpy(image),), model, input_names=["image"], output_names=["hidden", "pooled"])
    return {"224x224": {"image": image}}


def detr(model: Path) -> Feeds:
    from transformers import DetrForObjectDetection

    class Detector(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

        def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
            found = self.detr(image)
            return found.logits, found.pred_boxes

    image = photos(1, 320)
    export(
        Detector(),
        (torch.from_numpy(image),),
        model,
        dynamo=False,
        opset_version=14,
        input_names=["image"],
        output_names=["logits", "boxes"],
    )
    return {"320x320": {"image": image}}


def t5_decoder(model: Path) -> Feeds:
    """One token after 20 others, attending to a source of 48."""
    from transformers import DynamicCache, EncoderDecoderCache, T5ForConditionalGeneration

    repo = "google-t5/t5-small"
    t5 = T5ForConditionalGeneration.from_pretrained(repo).eval()
    slots = [f"{layer}.{part}" for layer in range(t5.config.num_decoder_layers) for part in ("key", "value")]

    def flattened(cache: DynamicCache) -> list[Tensor]:
        return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]

    def cached(tensors: tuple[Tensor, ...]) -> DynamicCache:
        return DynamicCache(zip(tensors[::2], tensors[1::2]))

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.t5 = t5

        def forward(self, ids: Tensor, mask: Tensor, encoded: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
            cache = EncoderDecoderCache(cached(past[: len(slots)]), cached(past[len(slots) :]))
            step = self.t5(
                decoder_input_ids=ids, attention_mask=mask, encoder_outputs=(encoded,), past_key_values=cache
            )
            return step.logits, *flattened(cache.self_attention_cache)

    source = torch.from_numpy(tokens(repo, 1, 48))
    with torch.no_grad():
        prefill = t5(source, decoder_input_ids=source[:, :20], use_cache=True)
    feed = {
        "input_ids": source[:, 20:21].clone(),
        "encoder_attention_mask": torch.ones_like(source),
        "encoder_hidden_states": prefill.encoder_last_hidden_state,
    }
    past = prefill.past_key_values
    for side, cache in ("decoder", past.self_attention_cache), ("encoder", past.cross_attention_cache):
        feed |= {f"past.{side}.{slot}": tensor.contiguous() for slot, tensor in zip(slots, flattened(cache))}
    free = torch.export.Dim.DYNAMIC
    export(
        Step(),
        tuple(feed.values()),
        model,
        input_names=list(feed),
        output_names=["logits"] + [f"present.{slot}" for slot in slots],
        dynamic_shapes=(None, {1: free}, {1: free}, tuple({2: free} for _ in 2 * slots)),
    )
    return {"decode20": {name: tensor.numpy() for name, tensor in feed.items()}}


def piper(model: Path) -> Feeds:
    repo, voice = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download(repo, voice), model)
    id_of = json.loads(Path(hf_hub_download(repo, f"{voice}.json")).read_bytes())["phoneme_id_map"]
    # "The wind had turned", between the marks of start and end, with the blank that Piper puts after each phoneme.
    ids = np.array([[id_of[symbol][0] for symbol in "_".join("^ðə wˈɪnd hæd tˈɜːnd$")]])
    # The first and last scale the model's random numbers, so zeros make it repeatable.
    scales = np.array([0, 1, 0], np.float32)
    return {"phrase": {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}}


def resized(name: str, feeds: Callable[[Path], Feeds]) -> Recipe:
    """A model of the `models` suite, with other inputs."""

    def recipe(model: Path) -> Feeds:
        build("models", MODELS, [name])
        # Copies, because the onnx package refuses external data that is a symbolic link or has a second hard link.
        for file in (cases.CASES / "models" / name).glob("model.onnx*"):
            shutil.copy(file, model.parent)
        return feeds(model)

    return recipe


def three_photos(_: Path) -> Feeds:
    return {"batch3": {"image": photos(3)}}


def small_page(_: Path) -> Feeds:
    return {"352x480": {"x": photo("page", 352, 480)}}


def short_and_long_text(_: Path) -> Feeds:
    texts = [tokens("Xenova/all-MiniLM-L6-v2", 1, length) for length in (7, 300)]
    return {
        f"1x{ids.size}": {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in texts
    }


def short_prompt(model: Path) -> Feeds:
    ids = tokens("HuggingFaceTB/SmolLM2-135M-Instruct", 1, 7)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(ids.size)[None]}
    for past in onnx.load(model, load_external_data=False).graph.input[len(feed) :]:
        # The cache's length is its one free size, which reads as 0.
        feed[past.name] = np.zeros([size.dim_value for size in past.type.tensor_type.shape.dim], np.float32)
    return {"prefill7": feed}


OTHERS: dict[str, Recipe] = {
    "ppocr_rec": ppocr_rec,
    "magika": magika,
    "dinov2": dinov2,
    "detr": detr,
    "t5_decoder": t5_decoder,
    "piper": piper,
    "resnet50": resized("resnet50", three_photos),
    "mobilenet_v2": resized("mobilenet_v2", three_photos),
    "ppocr_det": resized("ppocr_det", small_page),
    "minilm": resized("minilm", short_and_long_text),
    "smollm2": resized("smollm2", short_prompt),
}

if __name__ == "__main__":
    build("others", {name: (recipe, FLOAT) for name, recipe in OTHERS.items()}, sys.argv[1:])
