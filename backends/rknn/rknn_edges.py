"""How tensors pass into and out of a model that RKNN has compiled."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

from deputy_backend import Failure, log

if TYPE_CHECKING:
    from deputy_backend import Arrays, Fields
    from numpy.typing import NDArray
    from rknn_sdk import Build

_MARK = b"\0deputy-edges"


class Edges(NamedTuple):
    """What a runtime may do in either way, and does not say. The defaults are the simulator's."""

    takes_real_values: bool = False  # It would quantise a quantised input again.
    gives_nchw_cubes: bool = False  # For any other output, the shape tells the layout.


def pack(model: bytes, edges: Edges) -> bytes:
    return model if edges == Edges() else model + _MARK + bytes(edges)


def unpack(blob: bytes) -> tuple[bytes, Edges]:
    count = len(Edges._fields)
    if not blob[:-count].endswith(_MARK):
        return blob, Edges()
    return blob[: -count - len(_MARK)], Edges(*map(bool, blob[-count:]))


def _ports(graph: Fields, side: str) -> list[Fields]:
    return [graph["tensors"][t] for t in graph[side]]


def _to_device(graph: Fields, tensor: Fields, array: NDArray[Any], edges: Edges) -> NDArray[Any]:
    """The packages take every 4-D input as NHWC, and an ONNX model's to have been NCHW."""
    if edges.takes_real_values and tensor["scales"]:
        array = (array.astype("float32") - tensor["zero_points"][0]) * tensor["scales"][0]
    is_nchw = array.ndim == 4 and graph["format"] == "onnx"
    return (array.transpose(0, 2, 3, 1) if is_nchw else array).copy()


def _from_device(tensor: Fields, result: NDArray[Any], output: NDArray[Any], edges: Edges) -> None:
    """A result may come as NCHW where NHWC is wanted, and dequantised."""
    import numpy as np

    if result.ndim == 4 and (edges.gives_nchw_cubes or result.shape != output.shape):
        turned = result.transpose(0, 2, 3, 1)
        result = turned if turned.shape == output.shape else result
    if result.size != output.size:
        raise Failure(f"RKNN gave {tensor['name']} the shape {result.shape}, not {output.shape}")
    if result.dtype.kind == "f" and output.dtype.kind in "iu":
        if tensor["scales"]:
            result = result / tensor["scales"][0] + tensor["zero_points"][0]
        limits = np.iinfo(output.dtype)
        result = np.rint(result).clip(limits.min, limits.max)
    output[...] = result.reshape(output.shape)


def infer(runtime: Any, graph: Fields, edges: Edges, inputs: Arrays, outputs: Arrays) -> None:
    given = zip(_ports(graph, "inputs"), inputs, strict=True)
    results = runtime.inference([_to_device(graph, port, array, edges) for port, array in given])
    if results is None or len(results) != len(outputs):
        raise Failure(f"RKNN gave {len(results or ())} of the slice's {len(outputs)} outputs")
    for port, result, output in zip(_ports(graph, "outputs"), results, outputs, strict=True):
        _from_device(port, result, output, edges)


def _answer_to_noise(runtime: Any, graph: Fields, edges: Edges) -> NDArray[Any]:
    """Every call has the same inputs. Plain integers may be indices, so they are zeros."""
    import numpy as np

    random = np.random.default_rng(0)
    inputs = []
    for port in _ports(graph, "inputs"):
        noise: Any = random.normal(size=port["shape"])
        if port["scales"]:
            limits = np.iinfo(port["type"])
            noise = random.integers(limits.min, limits.max, port["shape"])
        elif np.dtype(port["type"]).kind != "f":
            noise = np.zeros(port["shape"])
        inputs.append(noise.astype(port["type"]))
    outputs = [np.empty(port["shape"], port["type"]) for port in _ports(graph, "outputs")]
    infer(runtime, graph, edges, inputs, outputs)
    answer: NDArray[Any] = np.nan_to_num(np.concatenate([each.ravel() for each in outputs]))
    return answer.astype("float64")


def learn(board: Any, build: Build, graph: Fields) -> Edges:
    """Those under which the board's answer is nearest to the simulator's."""
    is_quantised = any(port["scales"] for port in _ports(graph, "inputs"))
    has_cube = graph["format"] == "tflite" and any(
        len(port["shape"]) == 4 and port["shape"][1] == port["shape"][2] == port["shape"][3] > 1
        for port in _ports(graph, "outputs")
    )
    if not is_quantised and not has_cube:
        return Edges()
    try:
        expected = _answer_to_noise(build.simulator(), graph, Edges())
    except Exception as error:
        log("info", f"RKNN's simulator cannot show how the board takes this slice: {error}")
        return Edges()

    def distance(edges: Edges) -> float:
        try:
            return float(abs(_answer_to_noise(board, graph, edges) - expected).sum())
        except Exception:  # The runtime refuses inputs of that type.
            return math.inf

    choices = itertools.product(sorted({False, is_quantised}), sorted({False, has_cube}))
    return min(map(Edges._make, choices), key=distance)
