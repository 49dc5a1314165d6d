"""rknn:PLATFORM: Rockchip's NPU on a board, and Rockchip's simulator of it anywhere else."""

from __future__ import annotations

import functools
import importlib.util
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rknn_edges
import rknn_sdk as sdk
from deputy_backend import Backend, Failure, Settings, Slice, serve

if TYPE_CHECKING:
    from deputy_backend import Arrays, Fields

CORES = {"rk3562": 1, "rk3566": 1, "rk3568": 1, "rk3576": 2, "rk3588": 3, "rv1126b": 1}
OPTIONS = ("python", "run_on")
DEVICE_TREE = Path(sdk.DEVICE_TREE)
PROFILE = Path(__file__).parent.parent / "devices" / "rk3588.json"
NS_PER_CYCLE = 1.0  # These NPUs run at about 1 GHz.
# The runtime changes layouts on the CPU around any model.
LAYOUT_OPS = ("InputOperator", "OutputOperator", "Reshape", "Transpose")


@dataclass(frozen=True)
class Compiled:
    runtime: Any  # The simulator or the board's, which have the same `inference`.
    graph: Fields
    model: bytes = b""  # On a board.
    edges: rknn_edges.Edges = field(default_factory=rknn_edges.Edges)
    build: sdk.Build | None = None  # On the simulator.
    ns: int | None = None


def own_platform() -> str | None:
    names = DEVICE_TREE.read_text(errors="replace") if DEVICE_TREE.exists() else ""
    return next((platform for platform in CORES if f"rockchip,{platform}" in names), None)


def find_node(graph: Fields, layer: sdk.Layer) -> int | None:
    """A layer is named after a node of the written slice, or after a tensor, with endings added."""
    found = re.search(r"(?<![A-Za-z0-9])([nt])(\d+)", layer.name)
    if not found or found[1] == "n":
        return int(found[2]) if found else None
    nodes = graph["nodes"]
    touching = (
        n
        for side in ("outputs", "inputs")
        for n, node in enumerate(nodes)
        if int(found[2]) in node[side]
    )
    return next(touching, None)


def find_refusals(graph: Fields, build: sdk.Build) -> dict[int | None, str]:
    """The nodes that the toolkit quietly leaves to the CPU or the GPU. It gives no reasons."""
    refusals = {}
    for layer in build.layers:
        n = find_node(graph, layer)
        is_users = (
            n is not None and layer.op.upper() == "TRANSPOSE" == graph["nodes"][n]["op"].upper()
        )
        if layer.processor != "NPU" and (layer.op not in LAYOUT_OPS or is_users):
            refusals[n] = f"RKNN would run this {layer.op} on the {layer.processor}"
    return refusals


class Rockchip(Backend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        for key in settings.options.keys() - OPTIONS:
            raise Failure(
                f"there is no option {settings.name}.{key}, only {' and '.join(OPTIONS)}", "invalid"
            )
        here = own_platform()
        self.platform = settings.argument.lower() or here or ""
        if not self.platform:
            raise Failure(
                "this is no Rockchip board; for the simulator name a platform, as in rknn:rk3588",
                "unavailable",
            )
        if self.platform not in CORES:
            raise Failure(
                f'there is no platform "{self.platform}": name one of {", ".join(CORES)}', "invalid"
            )
        run_on = settings.options.get("run_on", "board" if self.platform == here else "simulator")
        if run_on not in ("board", "simulator"):
            raise Failure(f'run_on is "{run_on}": give board or simulator', "invalid")
        self.is_board = run_on == "board"
        self.version = self.check_sdk()
        self.formats = self.check_formats()
        profile = {} if self.is_board else json.loads(PROFILE.read_text())
        self.hints = {key: profile.get(key, 0) for key in ("launch_us", "transfer_ns_per_kb")}
        # A slice is often judged, estimated, and compiled for each number of cores in a row.
        self.build_of = functools.lru_cache(maxsize=4)(functools.partial(sdk.Build, self.platform))

    def check_sdk(self) -> str:
        if not self.is_board:
            return f"{sdk.TOOLKIT} {sdk.find_version(sdk.TOOLKIT)}"
        lite = sdk.find_version(sdk.LITE)
        # Lite alone serves the slices that the toolkit of its release has made.
        toolkit = sdk.find_version(sdk.TOOLKIT) if sdk.is_installed(sdk.TOOLKIT) else lite
        if sdk.release_of(lite) != sdk.release_of(toolkit):
            raise Failure(
                f"{sdk.LITE} {lite} does not match {sdk.TOOLKIT} {toolkit}; "
                f"run `pip install {sdk.LITE}=={toolkit}`",
                "unavailable",
            )
        sdk.check_runtime()
        return f"{sdk.TOOLKIT} {toolkit}, {sdk.LITE} {lite}"

    def check_formats(self) -> list[str]:
        """On a board, Deputy translates what the toolkit cannot read."""
        if self.is_board and (
            not importlib.util.find_spec("tensorflow")
            or sdk.release_of(sdk.find_version(sdk.LITE)) < sdk.OLDEST_WITH_TFLITE_ON_ARM
        ):
            return ["onnx"]
        if importlib.util.find_spec("tensorflow"):
            return ["tflite", "onnx"]
        if "onnx" in self.settings.formats:
            return ["onnx"]
        raise Failure(
            f"{self.version} reads TFLite through TensorFlow, which it lacks; "
            f"run `{sys.executable} -m pip install 'tensorflow<=2.14'`",
            "unavailable",
        )

    def capabilities(self) -> Fields:
        cores = CORES[self.platform] if self.is_board else 1
        names = ["", *(f"{count}-cores" for count in range(2, cores + 1))]
        return {
            "device": f"Rockchip {self.platform.upper()}{'' if self.is_board else ' (simulator)'}",
            "version": self.version,
            "device_kind": "npu",
            "source": "measured" if self.is_board else "simulated",
            # The simulator cannot load a saved model.
            "features": ["runs", "estimates", *(["saves"] if self.is_board else [])],
            "formats": self.formats,
            "types": ["float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"],
            "modes": [{"name": name, "precision": "float16"} for name in names],
            "extension": {"cores": CORES[self.platform]},
            **self.hints,
        }

    def build(self, part: Slice) -> sdk.Build:
        return self.build_of(part.model.read_bytes(), part.model.suffix)

    def build_whole(self, part: Slice) -> sdk.Build:
        build = self.build(part)
        for reason in find_refusals(part.graph, build).values():
            raise Failure(reason, "unsupported")
        return build

    def accept(self, part: Slice) -> list[Fields]:
        nodes = part.graph["nodes"]
        try:
            refusals = find_refusals(part.graph, self.build(part))
        except Failure as failure:
            if failure.code == "unavailable":
                raise
            refusals = {None: str(failure)}
        if None in refusals:
            if sum("quantize" not in node["op"].lower() for node in nodes) > 1:
                raise Failure(refusals[None], "unsupported")  # Deputy then bisects.
            refusals = dict.fromkeys(range(len(nodes)), refusals[None])
        return [
            {"support": "no", "reason": refusals[n]} if n in refusals else {"support": "yes"}
            for n in range(len(nodes))
        ]

    def estimate(self, part: Slice) -> tuple[Fields, list[Fields]]:
        graph = part.graph
        cycles = [0] * len(graph["nodes"])
        owner = 0
        for layer in self.build_whole(part).layers:
            n = find_node(graph, layer)
            owner = owner if n is None else n
            cycles[owner] += layer.cycles
        whole = {"cycles": sum(cycles), "ns": sum(cycles) * NS_PER_CYCLE + self.hand_over_ns(graph)}
        return whole, [{"cycles": each, "ns": each * NS_PER_CYCLE} for each in cycles]

    def hand_over_ns(self, graph: Fields) -> float:
        import numpy as np

        edges = (graph["tensors"][t] for t in graph["inputs"] + graph["outputs"])
        size = sum(np.prod(each["shape"]) * np.dtype(each["type"]).itemsize for each in edges)
        return float(1e3 * self.hints["launch_us"] + size / 1024 * self.hints["transfer_ns_per_kb"])

    def compile(self, part: Slice) -> Compiled:
        build = self.build_whole(part)
        if self.is_board:
            model = build.export()
            board = sdk.start_on_board(model, cores=part.mode + 1)
            return Compiled(board, part.graph, model, rknn_edges.learn(board, build, part.graph))
        ns = round(self.estimate(part)[0]["ns"])
        return Compiled(build.simulator(), part.graph, build=build, ns=ns)

    def save(self, compiled: Compiled, path: Path) -> None:
        path.write_bytes(rknn_edges.pack(compiled.model, compiled.edges))

    def load(self, part: Slice, path: Path) -> Compiled:
        model, edges = rknn_edges.unpack(path.read_bytes())
        return Compiled(sdk.start_on_board(model, cores=part.mode + 1), part.graph, model, edges)

    def run(self, compiled: Compiled, inputs: Arrays, outputs: Arrays) -> int | None:
        rknn_edges.infer(compiled.runtime, compiled.graph, compiled.edges, inputs, outputs)
        return compiled.ns

    def release(self, compiled: Compiled) -> None:
        if self.is_board:
            compiled.runtime.release()


if __name__ == "__main__":
    serve(Rockchip)
