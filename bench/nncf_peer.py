"""Quantises a model with NNCF's defaults. It runs in .venv/nncf: MODEL SAMPLES OUTPUT.xml."""

import os
import sys
from pathlib import Path

os.environ["NNCF_CI"] = "1"  # No telemetry.

import nncf
import numpy as np
import openvino


def main(path: str, folder: str, output: str) -> None:
    samples = [
        [np.load(file) for file in sorted(each.iterdir())]
        for each in sorted(Path(folder).iterdir())
    ]
    model = openvino.Core().read_model(path)
    model.reshape({i: openvino.PartialShape(list(x.shape)) for i, x in enumerate(samples[0])})
    has_tokens = len(samples[0]) > 1
    quantized = nncf.quantize(
        model,
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if has_tokens else None,
    )
    openvino.save_model(quantized, output, compress_to_fp16=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
