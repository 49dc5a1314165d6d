"""Random models, settings, resizes and overlaps: Deputy answers as the host alone does.

A failure names its seed, and `-k "[SEED]"` runs it again.
"""

import numpy as np
import pytest
from ai_edge_litert.options import CpuKernelMode

from tflite_hosts import NO_XNNPACK, REFERENCE, Compiled, Interpreted, aligned, targets
from tflite_random import RandomModel

QUICK, ALL = 16, 400
SEEDS = [
    seed if seed < QUICK else pytest.param(seed, marks=pytest.mark.slow) for seed in range(ALL)
]

PLANNED = {"policy": "coverage", "planning": "wait", "spot_check_share": 1, "tune_seconds": 2}
SERVERS = [
    {"policy": "cpu"},
    {"backends": "sim:generic", **PLANNED},
    {"policy": "cpu", "cpu.kernels": "builtin"},
    {"backends": "openvino", **PLANNED},
]
RESOLVERS = [{}, {}, {}, NO_XNNPACK, NO_XNNPACK, NO_XNNPACK, REFERENCE]
FLAGS = {  # Each with its chance.
    "preserve_all_tensors": 0.05,
    "disable_delegate_clustering": 0.3,
    "default_delegate_latest_features": 0.05,
    "compress_quantization_zero_points": 0.3,
    "disable_delegate_node_fusion": 0.05,
}


def random_options(model, seed):
    options = dict(SERVERS[seed % len(SERVERS)])
    if model.random.random() < 0.4:
        options["exclude_ops"] = f"index:{model.random.integers(model.node_count)}"
    return options


def difference(got, wanted):
    """The worst relative error. An output of almost nothing is measured against a few steps, or
    against a tenth, for each value."""
    errors = []
    for a, b in zip(got, wanted, strict=True):
        if a.shape != b.shape:
            return np.inf
        a, b, least = a.astype(float), b.astype(float), 0.1 if b.dtype.kind == "f" else 32
        errors.append(np.linalg.norm(a - b) / max(np.linalg.norm(b), least * np.sqrt(b.size)))
    return np.nan_to_num(np.max(errors), nan=np.inf)


def tolerance(model, options):
    """Kernel sets round differently, and a plan may use its accuracy budget."""
    if model.kind in ("int8", "dynamic"):
        return 0.1
    return 0.03 if "backends" in options else 1e-4


def assert_untroubled(report):
    assert report["counters"]["worker_restarts"] == 0
    assert [region["problem"] for region in report["regions"] if region.get("problem")] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_an_interpreter(seed):
    model = RandomModel(seed)
    options = random_options(model, seed)
    settings = {"num_threads": model.pick([1, 1, 2]), **model.pick(RESOLVERS)}
    for flag, chance in FLAGS.items():
        settings[f"experimental_{flag}"] = model.random.random() < chance
    # The host's XNNPACK believes wrong declarations, and may crash. So it must never see any.
    has_first_choice = settings["experimental_default_delegate_latest_features"]
    ours = Interpreted(
        model.truthful if has_first_choice else model.misdeclared, options, **settings
    )
    if "experimental_op_resolver_type" not in settings and "host" in targets(ours.report()):
        ours = Interpreted(model.truthful, options, **settings)
    alone = Interpreted(model.truthful, **settings)
    other = model.other_input_shape()
    for call, shape in enumerate([model.shape, model.shape, other, other, other, model.shape]):
        inputs = alone.random_inputs(call, [shape])
        error = difference(ours.run(inputs), alone.run(inputs))
        assert error < tolerance(model, options), (call, options, settings)
    assert_untroubled(ours.report())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_compiled_model_whose_output_overlaps_its_input(seed):
    model = RandomModel(seed, flat=True)
    options = random_options(model, seed)
    mode = model.pick([None, CpuKernelMode.BUILTIN])
    truth = Interpreted(model.truthful, **NO_XNNPACK)
    # With true shapes for the nodes that the host's XNNPACK may get.
    given = model.misdeclared if mode else model.truthful
    ours, alone = (Compiled(given, each, kernel_mode=mode) for each in (options, None))
    shift = model.pick([0, 0, 16])
    for call in range(6):
        (x,) = truth.random_inputs(call)
        wanted = truth.run([x])

        def run(host, x=x, wanted=wanted):
            memory = aligned(max(x.size, shift + wanted[0].size))
            memory[: x.size] = x
            made = [memory[shift:][: wanted[0].size], *(aligned(y.size) for y in wanted[1:])]
            host.run_on([memory[: x.size]], made)
            return made

        # The host's own nodes may overwrite an input that they have yet to read.
        if "host" not in targets(ours.report()) or difference(run(alone), wanted) < tolerance(
            model, {}
        ):
            assert difference(run(ours), wanted) < tolerance(model, options), (call, options)
    assert_untroubled(ours.report())
