"""The models, and real inputs for them wherever ../shared has the right kind."""

import math
import wave
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import hosts

from . import CHECKOUT, WORK

Array = NDArray[Any]
Sample = list[Array]
Shape = tuple[int, ...]

INPUTS: Path = hosts.SHARED / "inputs"
SAMPLES = 8  # For the tuner. As many again, which it never sees, judge the answers.

MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_FILES = {
    "minilm_l6_fp32.onnx": "onnx/model.onnx",
    "minilm_l6_int8.onnx": "onnx/model_quantized.onnx",
}
TOKENS = 64

# For models with open dimensions, other than a batch size.
SHAPES: dict[str, list[Shape]] = {
    "ppocr_v2_cls_dynamic_fp32.onnx": [(1, 3, 48, 192)],
    "ppocr_v3_det_dynamic_fp32.onnx": [(1, 3, 320, 320)],
    "yunet_n_dynamic_fp32.onnx": [(1, 3, 320, 320)],
    "silero_vad_fp32.onnx": [(1, 512), (2, 1, 128), ()],
}


def names(wanted: str = "") -> list[str]:
    """The models whose names hold one of the comma-separated words in `wanted`."""
    found = [path.name for path in hosts.SHARED.glob("models/*/*")] + list(MINILM_FILES)
    return sorted(name for name in found if any(word in name for word in wanted.split(",")))


def from_hub(file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    return Path(try_to_load_from_cache(MINILM, file) or hf_hub_download(MINILM, file))


def _photo(index: int, dtype: np.dtype[Any], shape: Shape) -> Array:
    planar = shape[3] > 3
    channels, height, width = shape[1:] if planar else (shape[3], *shape[1:3])
    photos = sorted(INPUTS.glob("photos/*.jpg"))
    with Image.open(photos[index * 7 % len(photos)]) as photo:  # Neighbours look alike.
        fitted = photo.convert("RGB" if channels == 3 else "L").resize((width, height))
    pixels = np.asarray(fitted, np.float32).reshape(1, height, width, channels)
    scaled = {"f": pixels / 127.5 - 1, "i": pixels - 128, "u": pixels}[dtype.kind]
    return scaled.transpose(0, 3, 1, 2) if planar else scaled


def digit(index: int, dtype: np.dtype[Any], shape: Shape) -> Array:
    file = INPUTS / "mnist" / "images-1000.idx3-ubyte"
    pixels = np.fromfile(file, np.uint8, 784, offset=16 + 784 * index).astype(np.float32)
    return (pixels / 255 if dtype.kind == "f" else pixels - 128).reshape(shape)


def _sound(index: int, dtype: np.dtype[Any], shape: Shape) -> Array:
    with wave.open(str(INPUTS / "audio" / f"{('yes', 'no', 'noise')[index % 3]}_1000ms.wav")) as f:
        sound = np.frombuffer(f.readframes(f.getnframes()), np.int16) / 32768
    return np.roll(sound, -4000 - 300 * index)[: math.prod(shape)].reshape(shape)


def _file_bytes(index: int, dtype: np.dtype[Any], shape: Shape) -> Array:
    """Tuning and the held-out samples take turns, so that both get each kind of file."""
    kinds = ("labels", "audio", "photos")
    files = [file for kind in kinds for file in sorted((INPUTS / kind).iterdir())]
    file = files[2 * (index % SAMPLES) + index // SAMPLES]
    return np.resize(np.fromfile(file, np.uint8, math.prod(shape)), shape)


def _features(index: int, like: Array, host: Any) -> Array:
    """Stand-ins for spectrograms. Noise over a quantised type's whole range would saturate."""
    real = np.random.default_rng(index).normal(0, 4, like.shape)
    if like.dtype.kind == "f":
        return real
    scale, zero = host.get_input_details()[0]["quantization"]
    limits = np.iinfo(like.dtype)
    return np.clip(np.round(real / scale) + zero, limits.min, limits.max) if scale else like


def _source(name: str, shape: Shape) -> Callable[[int, np.dtype[Any], Shape], Array] | None:
    """Where a model's first input comes from, if ../shared has its kind."""
    if name.startswith("mnist"):
        return digit
    if name.startswith(("yamnet", "silero", "dtln")):
        return _sound
    if name.startswith("magika"):
        return _file_bytes
    if len(shape) == 4 and {shape[1], shape[3]} & {1, 3} and "kws" not in name:
        return _photo
    return None


def _sentences(host: Any) -> list[Sample]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(from_hub("tokenizer.json"))).compile()
    text = (CHECKOUT / "LICENSE").read_text()
    paragraphs = [part for part in text.split("\n\n") if len(part.split()) > 25]
    samples = []
    for paragraph in paragraphs[: 2 * SAMPLES]:
        ids = np.array([[*tokenizer.encode(paragraph).ids, *[0] * TOKENS][:TOKENS]], np.int64)
        arrays = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
        samples.append([arrays[each.name] for each in host.inputs])
    return samples


def _make_samples(name: str, host: Any) -> list[Sample]:
    if name in MINILM_FILES:
        return _sentences(host)
    samples: list[Sample] = []
    for index in range(2 * SAMPLES):
        first, *others = host.random_inputs(index, SHAPES.get(name))
        source = _source(name, first.shape)
        values = (
            source(index, first.dtype, first.shape)
            if source
            else _features(index, first, host.host)
        )
        first = np.ascontiguousarray(values, first.dtype)
        # The other inputs are states and styles, which are small, and one sampling rate.
        others = [x / 10 if x.dtype.kind == "f" else np.full_like(x, 16000) for x in others]
        samples.append([first, *others])
    return samples


def write_sample(folder: Path, sample: Sample) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for position, array in enumerate(sample):
        np.save(folder / f"input_{position}.npy", array)


@dataclass
class Model:
    name: str
    path: Path
    folder: Path  # Of what has been worked out about it.

    @classmethod
    def named(cls, name: str) -> "Model":
        if name in MINILM_FILES:
            path = from_hub(MINILM_FILES[name])
        else:
            path = hosts.SHARED / "models" / name.rpartition(".")[2] / name
        return cls(name, path, WORK / name)

    def write_samples(self) -> None:
        """Once. The held-out ones come last, so that they mark the work as done."""
        if (self.folder / "held_out" / str(SAMPLES - 1)).is_dir():
            return
        for index, sample in enumerate(_make_samples(self.name, hosts.load(self.path))):
            part = ("samples", "held_out")[index // SAMPLES]
            write_sample(self.folder / part / str(index % SAMPLES), sample)

    def held_out(self) -> list[Sample]:
        folders = sorted((self.folder / "held_out").iterdir())
        return [[np.load(file) for file in sorted(folder.iterdir())] for folder in folders]

    def options(self, threads: int = 1, **more: object) -> dict[str, object]:
        """Deputy's defaults, but for real samples and a cache of the benchmarks' own."""
        samples, cache = self.folder / "samples", WORK / "cache"
        return {"threads": threads, "samples": samples, "cache_dir": cache, **more}
