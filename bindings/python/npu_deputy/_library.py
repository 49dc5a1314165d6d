"""libdeputy, and those calls of deputy.h that the package needs."""

import contextlib
import ctypes
import functools
import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_bool, c_char_p, c_double, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Literal

_HERE = Path(__file__).parent
# A wheel's package holds the installation. Any other holds a copy of it, in lib/deputy/startup.
PREFIX = _HERE.parents[3] if _HERE.parent.match("deputy/startup") else _HERE
PATH = PREFIX / "lib" / "libdeputy.so"
_LINK = PREFIX / "lib" / "deputy" / "packages"
PACKAGES = _LINK if PREFIX != _HERE or _LINK.exists() else _HERE.parent  # Where the engines are.

_OK, _INVALID, _TIMEOUT = 0, 1, 7  # deputy_status
_FORMS = {"json": 0, "text": 1, "html": 2}  # deputy_form


class Error(RuntimeError):
    """A failure inside Deputy. A wrong option is a ValueError instead."""


def delegate_path() -> str:
    """The library to give to LiteRT's `load_delegate`, or to ONNX Runtime as one of custom ops."""
    return str(PATH)


@functools.cache
def load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PATH))
    library.deputy_message.restype = library.deputy_options_get.restype = c_char_p
    library.deputy_session_list.restype = c_size_t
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
            _check(load().deputy_options_set(handle, key.encode(), os.fsencode(value)))
        yield handle
    finally:
        load().deputy_options_destroy(handle)


def check_options(options: dict[str, str]) -> None:
    with _native_options(options):
        pass


def resolve(options: dict[str, str], keys: Iterable[str]) -> dict[str, str]:
    """What those of `keys` that have a value come to, with the environment and the config file."""
    in_force = c_void_p()
    with _native_options(options) as given:
        _check(load().deputy_options_resolve(given, byref(in_force)))
    values = {key: load().deputy_options_get(in_force, key.encode()) for key in keys}
    load().deputy_options_destroy(in_force)
    return {key: os.fsdecode(value) for key, value in values.items() if value}


def bind_provider(options: dict[str, str], create: Callable[[], None], idle: bool = False) -> int:
    """Gives `options` to the providers that `create` makes, and returns the last one's session."""
    with _native_options(options) as given:
        load().deputy_provider_bind(given, c_bool(idle))
        try:
            create()
        finally:
            number: int = load().deputy_provider_bind(None, c_bool(False))
    return number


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
        self.number, self._handle = number, c_void_p()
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

    def flush(self, only_exit_line: bool = False) -> None:
        load().deputy_session_flush(self._handle, c_bool(only_exit_line))


def live_numbers() -> list[int]:
    """Those of the sessions whose models are loaded, oldest first."""
    numbers = (c_int * 0)()
    while (count := load().deputy_session_list(numbers, c_size_t(len(numbers)))) > len(numbers):
        numbers = (c_int * count)()
    return sorted(numbers[:count])


def live_sessions(newer_than: int = 0) -> list[NativeSession]:
    found = []
    for number in live_numbers():
        with contextlib.suppress(Error):  # Another thread may free a model meanwhile.
            found += [NativeSession(number)] if number > newer_than else []
    return found
