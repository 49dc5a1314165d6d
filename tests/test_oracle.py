"""The tuner rules out the nodes that tests/oracle.py recorded, and no others."""

import json

import pytest

import oracle

QUICK = {"mlperf_kws_int8.tflite", "mnist_cnn_fp32.onnx"}


def recorded_cases():
    for file in sorted(oracle.FOLDER.glob("*.json")):
        for faults, wanted in json.loads(file.read_text()).items():
            marks = [] if file.stem in QUICK and "hang" not in faults else [pytest.mark.slow]
            label = f"{file.stem}: {faults or 'rules'}"
            yield pytest.param(file.stem, faults, wanted, marks=marks, id=label)


@pytest.mark.parametrize(("name", "faults", "wanted"), list(recorded_cases()))
def test_the_same_nodes_are_ruled_out(name, faults, wanted, shared, build_folder, tmp_path):
    samples = oracle.write_samples(name, tmp_path)
    nodes = oracle.tune(build_folder / "bin" / "deputy", name, samples, faults)
    assert oracle.verdicts(nodes) == wanted
