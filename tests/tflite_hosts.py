"""LiteRT's hosts with settings of their own, alone or with Deputy attached."""

import ctypes
import json
import math
import warnings

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.options import CpuOptions, Options
from ai_edge_litert.tensor_buffer import TensorBuffer

import hosts
import npu_deputy

NO_XNNPACK = {"experimental_op_resolver_type": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
REFERENCE = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}


class Interpreted(hosts.LiteRTModel):
    """An Interpreter that has not allocated its tensors yet. It has its own copy of the model,
    since set_tensor can write into that. `before` and `after` are other delegates."""

    def __init__(self, model, options=None, before=(), after=(), **settings):
        ours = [] if options is None else [npu_deputy.delegate(**options)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # It warns of preserve_all_tensors.
            self.host = Interpreter(
                model_content=bytes(bytearray(model)),
                experimental_delegates=[*before, *ours, *after],
                **settings,
            )
        self.inputs = [
            hosts.Input(d["name"], np.dtype(d["dtype"]), tuple(map(int, d["shape"])))
            for d in self.host.get_input_details()
        ]

    def bind(self, inputs):
        for detail, array in zip(self.host.get_input_details(), inputs, strict=True):
            self.host.resize_tensor_input(detail["index"], array.shape)
        self.host.allocate_tensors()
        return super().bind(inputs)


class Compiled(hosts.Model):
    """A CompiledModel. `settings` are those of LiteRT's CpuOptions."""

    def __init__(self, model, options=None, **settings):
        host_options = Options(cpu_options=CpuOptions(**settings))
        if options is None:
            self.host = CompiledModel.from_buffer(model, options=host_options)
        else:
            self.host = npu_deputy.compiled_model(model, host_options, **options)

    def run(self, inputs):
        """The outputs come back flat."""
        given, made = self.host.create_input_buffers(0), self.host.create_output_buffers(0)
        for buffer, array in zip(given, inputs, strict=True):
            buffer.write(array)
        self.host.run_by_index(0, given, made)
        details = [buffer.get_tensor_details() for buffer in made]
        return [
            np.asarray(buffer.read(math.prod(each["shape"]), np.dtype(each["dtype"]).type))
            for buffer, each in zip(made, details, strict=True)
        ]

    def run_on(self, inputs, outputs):
        """Runs on the arrays' own memory. Each must be flat, and start at a multiple of 64."""
        given, made = (
            [TensorBuffer.create_from_host_memory(array) for array in arrays]
            for arrays in (inputs, outputs)
        )
        self.host.run_by_index(0, given, made)


def aligned(count, dtype="float32"):
    """Zeros that start at a multiple of 64 bytes, with room after them for XNNPACK to read."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + 192, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype)


def targets(report):
    return [node["target"] for node in report["nodes"]]


def cpu_version(report):
    """The standby's version, which names its kernels. Only a report with a plan has it."""
    return json.dumps([each for each in report["backends"] if each["name"] == "cpu"])


class Meddler:
    """A delegate that takes no node. It calls `meddle` with the address of the main subgraph's
    context, to do what a program in C would do through the host's C API."""

    PREPARE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)

    def __init__(self, meddle):
        self._prepare = self.PREPARE(lambda context, _: meddle(context) or 0)
        address = ctypes.cast(self._prepare, ctypes.c_void_p).value
        self._delegate = (ctypes.c_uint64 * 7)(0, address, 0, 0, 0, 1, 0)

    def _get_native_delegate_pointer(self):
        return ctypes.addressof(self._delegate)
