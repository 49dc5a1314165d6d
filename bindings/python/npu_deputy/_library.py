"""libdeputy, and those calls of deputy.h that the package needs."""

import contextlib
import ctypes
import functools
import math
import weakref
from collections.abc import Iterator
from ctypes import byref, c_bool, c_char_p, c_double, c_void_p
from pathlib import Path
from typing import Literal

PREFIX = Path(__file__).parent
PATH = PREFIX / "lib" / "libdeputy.so"

_OK, _INVALID, _TIMEOUT = 0, 1, 7  # deputy_status
_FORMS = {"json": 0, "text": 1, "html": 2}  # deputy_form


class Error(RuntimeError):
    """A failure inside Deputy. A wrong option is a ValueError instead."""


@functools.cache
def load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PATH))
    library.deputy_message.restype = c_char_p
    return library


def _check(status: int) -> None:
    if status != _OK:
        message = load().deputy_message().decode(errors="replace")
        raise ValueError(message) if status == _INVALID else Error(message)


def _text_from(function: str, *arguments: object) -> str:
    text = c_void_p()
    _check(load()[function](*arguments, byref(text)))
    try:
        return ctypes.string_at(text).decode(errors="replace")
    finally:
        load().deputy_free(text)


@contextlib.contextmanager
def _native_options(options: dict[str, str]) -> Iterator[c_void_p]:
    handle = c_void_p()
    _check(load().deputy_options_create(byref(handle)))
    try:
        for key, value in options.items():
            _check(load().deputy_options_set(handle, key.encode(), value.encode()))
        yield handle
    finally:
        load().deputy_options_destroy(handle)


def check_options(options: dict[str, str]) -> None:
    with _native_options(options):
        pass


def follow_host(delegate: int, settings: str) -> None:
    """Tells a LiteRT delegate those settings of its host that it cannot see for itself."""
    _check(load().deputy_delegate_follow_host(c_void_p(delegate), settings.encode()))


def render(report_json: str, form: Literal["json", "text", "html"]) -> str:
    return _text_from("deputy_report_render", report_json.encode(), _FORMS[form])


def push_temperature(zone: str, celsius: float | None) -> None:
    """Gives every session's governor a reading. None takes it back."""
    value = c_double(math.nan if celsius is None else celsius)
    _check(load().deputy_push_temperature(zone.encode(), value))


def push_battery(percent: float | None, charging: bool = False) -> None:
    """Gives every session's governor the battery's level. None takes it back."""
    value = c_double(math.nan if percent is None else percent)
    _check(load().deputy_push_battery(value, c_bool(charging)))


def push_thermal_headroom(headroom: float | None) -> None:
    """Gives every session's governor the whole device's heat: 1 is severe. None takes it back."""
    value = c_double(math.nan if headroom is None else headroom)
    _check(load().deputy_push_thermal_headroom(value))


class NativeSession:
    """One reference to a deputy_session."""

    def __init__(self, number: int) -> None:
        self._handle = c_void_p()
        _check(load().deputy_session_find(number, byref(self._handle)))
        weakref.finalize(self, load().deputy_session_release, self._handle)

    def wait(self, milliseconds: int) -> bool:
        status = load().deputy_session_wait(self._handle, milliseconds)
        if status == _TIMEOUT:
            return False
        _check(status)
        return True

    def report(self) -> str:
        return _text_from("deputy_session_report", self._handle, _FORMS["json"])

    def metrics(self) -> str:
        return _text_from("deputy_session_metrics", self._handle)

    def reconfigure(self, options: dict[str, str]) -> None:
        with _native_options(options) as changes:
            _check(load().deputy_session_reconfigure(self._handle, changes))
