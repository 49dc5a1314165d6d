"""onnxruntime-genai, which makes its sessions itself, decodes with Deputy attached."""

import json
import os
import subprocess

import onnx
import pytest

import decoders
from hosts import CHECKOUT

pytestmark = pytest.mark.vendors

PYTHON = CHECKOUT / ".venv" / "applications" / "bin" / "python"
SIM = {"backends": "sim:ideal", "policy": "coverage", "planning": "wait"}
DECODE = """
parameters = genai.GeneratorParams(model)
parameters.set_search_options(max_length=40)
generator = genai.Generator(model, parameters)
generator.append_tokens([5, 17, 3, 9])
while not generator.is_done():
    generator.generate_next_token()
print(*generator.get_sequence(0))
"""
UNCHANGED = "import onnxruntime_genai as genai\nmodel = genai.Model('.')" + DECODE


@pytest.fixture
def folder(tmp_path):
    if not PYTHON.exists():
        pytest.skip("needs onnxruntime-genai: run tools/setup applications")
    model = decoders.decoder()
    logits, *presents = (output.name for output in model.graph.output)
    named = {
        name: f"present_{('keys', 'values')[at % 2]}_{at // 2}" for at, name in enumerate(presents)
    }
    for node in model.graph.node:
        node.output[:] = [named.get(name, name) for name in node.output]
    for output in model.graph.output:
        output.name = named.get(output.name, output.name)
    onnx.save(model, tmp_path / "decoder.onnx")
    decoder = {
        "filename": "decoder.onnx",
        "session_options": {"intra_op_num_threads": 1, "provider_options": []},
        "head_size": decoders.HEAD,
        "hidden_size": decoders.WIDTH,
        "num_attention_heads": decoders.HEADS,
        "num_key_value_heads": decoders.KV_HEADS,
        "num_hidden_layers": 2,
        "inputs": {
            "input_ids": "ids",
            "attention_mask": "mask",
            "past_key_names": "past_keys_%d",
            "past_value_names": "past_values_%d",
        },
        "outputs": {
            "logits": logits,
            "present_key_names": "present_keys_%d",
            "present_value_names": "present_values_%d",
        },
    }
    sizes = {"context_length": decoders.POSITIONS, "vocab_size": decoders.WORDS}
    config = {
        "model": {
            "type": "llama",
            "eos_token_id": 0,
            "pad_token_id": 0,
            "decoder": decoder,
            **sizes,
        },
        "search": {"max_length": decoders.POSITIONS, "past_present_share_buffer": True},
    }
    (tmp_path / "genai_config.json").write_text(json.dumps(config))
    return tmp_path


def run(folder, program, **env):
    command = [PYTHON, "-c", program]
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_an_unchanged_program(folder, cli):
    flags = [f"--{key}={value}" for key, value in SIM.items()]
    done = cli("exec", *flags, "--", PYTHON, "-c", UNCHANGED, cwd=folder)
    assert done.stdout == run(folder, UNCHANGED)
    assert len(done.stdout.split()) > 10
    (line,) = done.stderr.splitlines()
    assert line.startswith("deputy: decoder.onnx: ") and "run on sim" in line


def test_a_program_that_names_the_provider(folder, build_folder):
    program = f"""
import npu_deputy, onnxruntime_genai as genai
npu_deputy.register()
config = genai.Config(".")
config.append_provider("Deputy")
for key, value in {SIM}.items():
    config.set_provider_option("Deputy", key, value)
model = genai.Model(config)
{DECODE}
(session,) = npu_deputy.sessions()
assert session.report().counters.planned_runs > 0
"""
    (folder / "npu_deputy").symlink_to(build_folder / "lib/deputy/packages/npu_deputy")
    assert run(folder, program) == run(folder, UNCHANGED)
