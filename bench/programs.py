"""Four real applications, used as their own manuals show. Nothing here knows of Deputy.

usage: python programs.py NAME
It answers each line of its input, a JSON request, with a line: the time taken, and the answer.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

Program = Callable[[Any], Any]


def magika() -> Program:
    """Says what kind of file each of some paths is."""
    from magika import Magika

    identifier = Magika()
    return lambda paths: [[r.output.label, r.score] for r in map(identifier.identify_path, paths)]


def fastembed() -> Program:
    """Gives a vector for each of some sentences."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, cache_dir=sys.argv[2])
    return lambda sentences: [vector.tolist() for vector in model.embed(sentences)]


def rapidocr() -> Program:
    """Reads the lines of text in a picture."""
    from rapidocr import RapidOCR

    reader = RapidOCR()

    def read(path: str) -> Any:
        page = reader(path)
        return [[text, float(score)] for text, score in zip(page.txts, page.scores, strict=True)]

    return read


def piper() -> Program:
    """Speaks a sentence, without the voice's noise, so that two answers can be compared."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json")]
    voice, steady = PiperVoice.load(*files), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda text: [piece.audio_float_array for piece in voice.synthesize(text, steady)]


PROGRAMS = {each.__name__: each for each in (magika, fastembed, rapidocr, piper)}


def main() -> None:
    program = PROGRAMS[sys.argv[1]]()
    for line in sys.stdin:
        request, start = json.loads(line), time.perf_counter()
        answer = program(request)
        ms = 1000 * (time.perf_counter() - start)
        print(json.dumps([ms, answer], default=lambda array: array.tolist()), flush=True)


if __name__ == "__main__":
    main()
