"""The models that are worth quantising, with inputs as each was trained on them.

A quantiser's ranges depend on the inputs, so these get their own preprocessing, and more samples
than the corpus has.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import hosts

from . import CHECKOUT, WORK, models, resnet
from .models import Array, Model, Sample

TUNED, UNSEEN = 18, 24  # Of the 30 photos. The other 12 are also mirrored and cropped.
RESNET, MINILM = "resnet18_fp32.onnx", "minilm_l6_fp32.onnx"

IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
SIGNED, UNIT, RAW = (127.5, 127.5), (0, 255), (0, 1)
# Each model's mean and deviation, or None if it takes no picture.
SCALES: dict[str, tuple[Any, Any] | None] = {
    "blazeface_short_128_fp16.tflite": SIGNED,
    "deeplabv3_mnv2_257_fp32.onnx": SIGNED,
    "deeplabv3_mnv2_257_fp32.tflite": SIGNED,
    "hand_landmark_lite_224_fp16.tflite": UNIT,
    "magika_v3_3_fp32.onnx": None,
    "mlperf_resnet8_fp32.tflite": RAW,
    "mnist_cnn_fp32.onnx": None,
    "mobilenet_v1_025_224_fp32.tflite": SIGNED,
    "mobilenet_v2_035_128_fp32.onnx": SIGNED,
    "ppocr_v2_cls_dynamic_fp32.onnx": SIGNED,
    "ppocr_v3_det_dynamic_fp32.onnx": IMAGENET,
    "selfie_segmentation_256_fp16.tflite": UNIT,
    "squeezenet_224_fp16.onnx": (IMAGENET[0], 1),
    "super_resolution_224_fp32.onnx": UNIT,
    "yunet_n_dynamic_fp32.onnx": RAW,
    RESNET: IMAGENET,
    MINILM: None,
}
LARGER = (RESNET, MINILM)  # They are outside the means.


def names(wanted: str = "") -> list[str]:
    there = [*models.names(), RESNET]
    return [n for n in SCALES if n in there and any(word in n for word in wanted.split(","))]


def _licence_words() -> list[str]:
    return (CHECKOUT / "LICENSE").read_text().split()


def _write_on(photo: Image.Image, index: int) -> None:
    """For the models that look for text."""
    words, draw = _licence_words(), ImageDraw.Draw(photo)
    font = ImageFont.load_default(28)
    for line, top in enumerate(range(8, photo.height - 30, 72)):
        text = " ".join(words[31 * index + 4 * line :][:3])
        draw.rectangle(draw.textbbox((10, top), text, font), "white")
        draw.text((10, top), text, "black", font)


def _picture(name: str, index: int, shape: models.Shape) -> Array:
    planar = shape[3] > 3
    channels, height, width = shape[1:] if planar else (shape[3], *shape[1:3])
    photos = sorted(models.INPUTS.glob("photos/*.jpg"))
    is_variant = index >= len(photos)
    with Image.open(photos[(index - UNSEEN // 2 * is_variant) * 7 % len(photos)]) as file:
        photo = file.convert("RGB" if channels == 3 else "L")
    if is_variant:
        inner = (photo.width // 8, photo.height // 8, photo.width, photo.height)
        photo = photo.crop(inner).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    photo = photo.resize((width, height))
    if name.startswith("ppocr"):
        _write_on(photo, index)
    mean, deviation = SCALES[name] or RAW
    pixels = (np.asarray(photo, np.float32).reshape(1, height, width, channels) - mean) / deviation
    return np.asarray(pixels.transpose(0, 3, 1, 2) if planar else pixels)


def _file_bytes(index: int, shape: models.Shape) -> Array:
    kinds = (
        "docs/*.md",
        "src/base/*.c",
        "bench/*.py",
        "data/devices/*.json",
        "../shared/inputs/*/*",
    )
    files = sorted(CHECKOUT.glob(kinds[index % len(kinds)]))
    file = files[index // len(kinds) * 7 % len(files)]
    return np.resize(np.fromfile(file, np.uint8, shape[-1]), shape)


def _sentences(host: Any) -> Callable[[int], Sample]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(models.from_hub("tokenizer.json"))).compile()

    def sentence(index: int) -> Sample:
        found = tokenizer.encode(" ".join(_licence_words()[36 * index :][:36])).ids
        ids = np.array([[*found, *[0] * models.TOKENS][: models.TOKENS]], np.int64)
        arrays = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
        return [arrays[each.name] for each in host.inputs]

    return sentence


def _sample_maker(name: str, path: Path) -> Callable[[int], Sample]:
    host = hosts.load(path)
    if name == MINILM:
        return _sentences(host)
    (like,) = host.random_inputs(0, models.SHAPES.get(name))

    def make(index: int) -> Sample:
        if SCALES[name]:
            values = _picture(name, index, like.shape)
        elif name.startswith("mnist"):
            values = models.digit(index, like.dtype, like.shape)
        else:
            values = _file_bytes(index, like.shape)
        return [np.ascontiguousarray(values, like.dtype)]

    return make


def named(name: str) -> Model:
    """With its samples written."""
    path = resnet.path() if name == RESNET else Model.named(name).path
    model = Model(name, path, WORK / "quantize" / name)
    if not (model.folder / "held_out" / f"{TUNED + UNSEEN - 1:02}").is_dir():
        make = _sample_maker(name, path)
        for index in range(TUNED + UNSEEN):
            part = "samples" if index < TUNED else "held_out"
            models.write_sample(model.folder / part / f"{index:02}", make(index))
    return model
