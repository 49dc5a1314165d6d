"""Attaching Deputy to onnxruntime-genai, which makes its sessions in an ONNX Runtime of its own."""

import contextlib
import functools
import os
from types import ModuleType
from typing import Any

from . import _automatic, _library
from ._onnxruntime import PROVIDER

MODULE = "onnxruntime_genai"


def register(host: ModuleType) -> None:
    with contextlib.suppress(RuntimeError):  # It cannot be asked whether this has been done.
        host.register_execution_provider_library(PROVIDER, _library.delegate_path())


def hook(host: ModuleType) -> None:
    _automatic.offer_packages(host)
    plain = host.Model.__init__

    @functools.wraps(plain)
    def initialize(model: Any, *arguments: Any, **named: Any) -> None:
        if named or len(arguments) != 1 or not isinstance(arguments[0], str | host.Config):
            plain(model, *arguments, **named)
            return
        (source,) = arguments
        is_folder = isinstance(source, str)

        def attached() -> None:
            register(host)
            config = host.Config(source) if is_folder else source
            config.append_provider(PROVIDER)
            _library.bind_provider(_automatic.options_for(""), lambda: plain(model, config))

        def alone() -> None:  # A provider cannot be taken out of the program's config again.
            _library.bind_provider({}, lambda: plain(model, source), idle=True)

        name = os.path.basename(os.path.abspath(source)) if is_folder else MODULE
        _automatic.load(name, attached, alone)

    host.Model.__init__ = initialize
