"""ONNX Runtime sessions with settings of a test's own choosing, alone or with Deputy attached."""

import json
import os

import onnxruntime

import npu_deputy

CPU = {"policy": "cpu"}
SIM = {"backends": "sim:ideal", "policy": "coverage", "planning": "wait"}
OPENVINO = {**SIM, "backends": "openvino", "max_error": 1e-4}  # Never bf16.


def create(model, configure=None, disabled_optimizers=None, **options):
    """`model` is a path or an onnx.ModelProto. Without Deputy's `options`, the host is alone."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    if options:
        npu_deputy.add_to(settings, **options)
    if configure:
        configure(settings)
    source = model if isinstance(model, os.PathLike) else model.SerializeToString()
    # With the fallback on, a failure in Deputy would pass for a right answer.
    session = onnxruntime.InferenceSession(
        source, settings, enable_fallback=False, disabled_optimizers=disabled_optimizers
    )
    session.configure = configure  # It owns whatever it has supplied.
    return session


def supply(**weights):
    """Returns a `configure` that calls add_initializer with these arrays."""
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(w) for name, w in weights.items()}
    return lambda settings: [settings.add_initializer(*each) for each in values.items()]


def load_adapter(folder, **weights):
    """A LoRA adapter with these arrays, which must outlive any run that it is active in."""
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(w) for name, w in weights.items()}
    stored, adapter = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter()
    stored.set_parameters(values)
    stored.export_adapter(str(folder / "adapter"))
    adapter.Load(str(folder / "adapter"))
    return adapter


def report_of(session):
    return json.loads(npu_deputy.Session(session)._native.report())


def faults_of(session):
    """The kinds of its fallbacks, except for those that rounding or a busy machine causes."""
    events = report_of(session)["events"]
    kinds = {event["kind"] for event in events if "answered from cpu" in event["text"]}
    return kinds - {"over_budget", "timeout"}


def left_to_host(session):
    """The reason for each op that stays with the host."""
    nodes = report_of(session)["nodes"]
    return {node["op"]: node["reason"]["text"] for node in nodes if node["target"] == "host"}


def ops_off_cpu(session):
    nodes = report_of(session)["nodes"]
    return {node["op"] for node in nodes if node["target"] not in ("host", "cpu")}
