"""Writes timm's ResNet-18 as ONNX, straight from its weights, so that no exporter is needed."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from . import FETCHED

REPOSITORY = "timm/resnet18.a1_in1k"
EPSILON = 1e-5


def _read_safetensors(file: Path) -> dict[str, NDArray[np.float32]]:
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(
            data, np.float32, int(np.prod(entry["shape"])), start + entry["data_offsets"][0]
        ).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


class _Network:
    def __init__(self, weights: dict[str, NDArray[np.float32]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, op: str, *inputs: str | NDArray[np.float32], **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        given = [x if isinstance(x, str) else f"{name}:{i}" for i, x in enumerate(inputs)]
        self.constants += [
            numpy_helper.from_array(x, label)
            for x, label in zip(inputs, given, strict=True)
            if not isinstance(x, str)
        ]
        self.nodes.append(helper.make_node(op, given, [name], name, **attributes))
        return name

    def conv(self, x: str, conv: str, norm: str, stride: int) -> str:
        """With the batch norm after it folded in."""
        w = self.weights
        scale = w[f"{norm}.weight"] / np.sqrt(w[f"{norm}.running_var"] + EPSILON)
        kernel = w[f"{conv}.weight"] * scale[:, None, None, None]
        bias = w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * scale
        return self.op(
            "Conv", x, kernel, bias, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4
        )

    def block(self, x: str, name: str) -> str:
        halves = f"{name}.downsample.0.weight" in self.weights
        y = self.op("Relu", self.conv(x, f"{name}.conv1", f"{name}.bn1", 1 + halves))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2", 1)
        if halves:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return self.op("Relu", self.op("Add", y, x))


def path() -> Path:
    """The model's file, which is made once."""
    file = FETCHED / "resnet18_fp32.onnx"
    if file.exists():
        return file
    from huggingface_hub import hf_hub_download

    net = _Network(_read_safetensors(Path(hf_hub_download(REPOSITORY, "model.safetensors"))))
    x = net.op("Relu", net.conv("image", "conv1", "bn1", 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for name in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        x = net.block(x, name)
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    x = net.op("Gemm", x, net.weights["fc.weight"], net.weights["fc.bias"], transB=1)
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    logits = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(net.nodes, "resnet18", [image], [logits], net.constants)
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(".partial")
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), unfinished, "protobuf")
    return unfinished.replace(file)
