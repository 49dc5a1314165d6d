"""Attaching Deputy to ONNX Runtime's InferenceSession.

Session options can be neither copied nor cleared, and a program may use them again. So Deputy is
put into the list of providers where it can be, and its options travel beside them (binding.h).
"""

import atexit
import ctypes
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from . import _automatic, _exit_lines, _imports, _library
from ._options import Value, as_text

MODULE = "onnxruntime"
PROVIDER = "Deputy"
_CPU = "CPUExecutionProvider"
_UNKNOWN = "?"  # Providers that were added unseen, or a policy that chooses them.
_APPENDED_KEY = "deputy.appended"  # As RegisterCustomOps marks the options that have Deputy.

Providers = list[tuple[str, dict[Any, Any]]]

_registering = threading.RLock()
# The host shows nobody which providers session options have.
_added: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()


def _tell_disabled_optimizers(out: int, size: int) -> None:
    """InferenceSession shows `disabled_optimizers` to no provider, but it is this call's caller."""
    # A variable that held this frame would make a cycle, and keep the caller's session alive.
    caller = getattr(inspect.currentframe(), "f_back", None)
    if caller and caller.f_globals.get("__name__", "").startswith("onnxruntime."):
        names = ";".join(sorted(caller.f_locals.get("disabled_optimizers") or ())).encode()
        ctypes.memmove(out, names, min(len(names), size - 1))


@functools.cache
def _watch_disabled_optimizers() -> object:
    """Returns the callback, which the cache keeps alive."""
    query = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(_tell_disabled_optimizers)
    set_query = _library.load().deputy_provider_set_optimizer_query
    set_query(query)
    atexit.register(set_query, None)
    return query


def find_device(host: ModuleType) -> Any:
    """Registers the provider, unless that has been done."""
    if tuple(map(int, host.__version__.split(".")[:2])) < (1, 24):
        raise ImportError(
            f"Deputy needs onnxruntime 1.24 or later, and this is {host.__version__}: "
            "pip install --upgrade onnxruntime"
        )

    def devices() -> list[Any]:
        return [device for device in host.get_ep_devices() if device.ep_name == PROVIDER]

    with _registering:
        _watch_disabled_optimizers()
        if not devices():
            host.register_execution_provider_library(PROVIDER, _library.delegate_path())
    return devices()[0]


def import_host() -> ModuleType:
    host = _imports.engine("onnxruntime", MODULE)
    _imports.when_imported(MODULE, hook)
    return host


def session_number(session: Any) -> int:
    """Deputy's number for the session behind an InferenceSession, or 0 if there is none."""
    if PROVIDER not in session.get_providers():
        return 0
    if not getattr(session, "_deputy_session", 0):  # Another provider may refuse this question.
        session.set_ep_dynamic_options({"deputy.identify": "1"})
        return int(_library.load().deputy_provider_session())
    return int(session._deputy_session)


# ---- Session options


def _entry(settings: Any, key: str) -> str | None:
    try:
        return None if settings is None else str(settings.get_session_config_entry(key))
    except RuntimeError:
        return None


def _forbids_cpu(settings: Any) -> bool:
    return _entry(settings, "session.disable_cpu_ep_fallback") == "1"


def _providers_of(settings: Any) -> list[str]:
    if settings is None or not settings.has_providers():
        return []
    known = _added.get(settings, [_UNKNOWN])
    is_unseen = PROVIDER not in known and _entry(settings, _APPENDED_KEY)
    return [*known, _UNKNOWN, PROVIDER] if is_unseen else known


def _noting(plain: Any, name_of: Callable[[Any], str]) -> Any:
    @functools.wraps(plain)
    def add(settings: Any, *arguments: Any, **named: Any) -> None:
        before = _providers_of(settings)
        plain(settings, *arguments, **named)
        _added[settings] = [*before, name_of(arguments[0]) if arguments else _UNKNOWN]

    return add


def _append(host: ModuleType, settings: Any) -> None:
    with _registering:
        if PROVIDER not in _providers_of(settings):
            settings.add_provider_for_devices([find_device(host)], {})
        if not _entry(settings, _APPENDED_KEY):
            settings.add_session_config_entry(_APPENDED_KEY, "1")


def add_to(session_options: Any, /, **options: Value) -> None:
    """Makes Deputy the next provider of the sessions that are created with `session_options`."""
    host = import_host()
    find_device(host)
    texts = as_text(options)
    # Python's InferenceSession answers a provider's error by quietly trying again without it.
    _library.check_options(texts)
    _append(host, session_options)
    for key, text in texts.items():
        if _entry(session_options, f"ep.deputy.{key}") != text:
            session_options.add_session_config_entry(f"ep.deputy.{key}", text)


# ---- Creating a session


def _read_providers(providers: Any, provider_options: Any) -> Providers | None:
    """None for arguments that are wrong, of which the host should complain in its own words."""
    if providers is None:
        return []
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        return None
    pairs: list[Any]
    if provider_options is None:
        pairs = [(each, {}) if isinstance(each, str) else each for each in providers]
    elif isinstance(provider_options, Sequence) and len(provider_options) == len(providers):
        pairs = list(zip(providers, provider_options, strict=True))
    else:
        return None
    for pair in pairs:
        is_pair = isinstance(pair, tuple) and len(pair) == 2
        if not (is_pair and isinstance(pair[0], str) and isinstance(pair[1], dict)):
            return None
    return pairs


def _names(providers: Providers) -> list[str]:
    return [name for name, _ in providers]


def _before_cpu(chosen: Providers) -> Providers:
    """The program's own providers in their order, with Deputy no later than just before the CPU."""
    names = _names(chosen)
    cpu = names.index(_CPU) if _CPU in names else len(names)
    if PROVIDER in names[:cpu]:
        return chosen
    return [*chosen[:cpu], (PROVIDER, {}), *(each for each in chosen[cpu:] if each[0] != PROVIDER)]


class _Creation:
    """One call of InferenceSession._create_inference_session, to which `plain` gives providers."""

    def __init__(
        self, host: ModuleType, session: Any, chosen: Providers, plain: Callable[..., None]
    ) -> None:
        self.host, self.session, self.chosen, self.plain = host, session, chosen, plain
        self.settings = session._sess_options
        self.name = _automatic.name_of(session._model_path)
        self.own_options = as_text(dict(chosen).get(PROVIDER, {}))

    def run(self, create: Callable[[], None], options: dict[str, str], idle: bool = False) -> None:
        self.session._deputy_session = _library.bind_provider(options, create, idle)

    def from_settings(self) -> None:
        # The host warns of nodes that run on the CPU, unless that has been asked for by name.
        with _registering:
            if _providers_of(self.settings) == [PROVIDER] and not _forbids_cpu(self.settings):
                self.settings.add_provider(_CPU, {})
        self.plain(None)

    def from_list(self, providers: Providers) -> None:
        providers = [(name, {} if name == PROVIDER else more) for name, more in providers]
        if _CPU not in _names(providers) and not _forbids_cpu(self.settings):
            providers.append((_CPU, {}))
        if self.settings_say_the_same(providers):
            self.from_settings()
        elif PROVIDER in self.host.get_available_providers():
            if self.settings is not None:  # This only shows Deputy their custom ops.
                self.settings.register_custom_ops_library(_library.delegate_path())
            self.plain(providers)
        else:
            self.move_into_settings(providers)

    def settings_say_the_same(self, providers: Providers) -> bool:
        """A list would replace the options' own providers, and the host would warn of that."""
        ours = {PROVIDER, _CPU}
        held = _providers_of(self.settings)
        return PROVIDER in held and ours.issuperset(held) and ours.issuperset(_names(providers))

    def move_into_settings(self, providers: Providers) -> None:
        """For a release that cannot choose a plug-in by its name."""
        host = self.host
        available = [*host.get_available_providers(), *(d.ep_name for d in host.get_ep_devices())]
        usable = [each for each in providers if each[0] in available]
        if self.settings is None:
            self.session._sess_options = host.SessionOptions()
        elif self.settings.has_providers() or not {PROVIDER, _CPU}.issuperset(_names(usable)):
            raise _automatic.Unattachable(
                f"onnxruntime {host.__version__} cannot put it beside the program's own providers"
            )
        # The host's own check gives its usual warnings.
        collection = host.capi.onnxruntime_inference_collection
        names, options = collection.check_and_normalize_provider_args(providers, None, available)
        settings = self.session._sess_options
        self.session._register_ep_custom_ops(settings, names, options, available)
        for name, more in zip(names, options, strict=True):
            if name == PROVIDER:
                _append(host, settings)
            elif name in available:
                settings.add_provider(name, more)
        self.plain(None)

    def automatically(self) -> None:
        held = _providers_of(self.settings)
        if _forbids_cpu(self.settings) and PROVIDER not in held + _names(self.chosen):
            raise _automatic.Unattachable("the program wants every node on its own providers")
        if self.chosen or not held:
            self.from_list(_before_cpu(self.chosen))
            return
        if PROVIDER not in held and _CPU in held:
            raise _automatic.Unattachable("the session options already end with the CPU")
        if _UNKNOWN not in held:  # A policy would be overruled. It may choose Deputy by itself.
            _append(self.host, self.settings)
        self.from_settings()

    def under_install(self, alone: Callable[[], None]) -> None:
        def attached() -> None:
            find_device(self.host)
            options = _automatic.options_for(self.name) | self.own_options
            # Workers must have the same kernels as the program.
            folder = _automatic.foreign_folder(self.host)
            library = next(folder.glob("capi/libonnxruntime.so*"), None) if folder else None
            if library and not _library.resolve(options, ["onnxruntime_library"]):
                options["onnxruntime_library"] = str(library)
            self.run(self.automatically, options)
            if not self.session._deputy_session:
                _exit_lines.leave_alone(self.name, "the session options choose the providers")

        def without() -> None:
            self.session._sess_options = self.settings
            has_ours = PROVIDER in _names(self.chosen) or _entry(self.settings, _APPENDED_KEY)
            if has_ours:
                self.run(alone, {}, idle=True)
            else:
                alone()

        try:
            _automatic.load(self.name, attached, without)
        except Exception:
            if _automatic.is_strict(self.name):
                self.session.disable_fallback()  # The host would print the error, and try again.
            raise

    def as_asked(self, alone: Callable[[], None]) -> None:
        """Without install(), Deputy is attached only where the program has named it."""
        wanted = [*self.chosen, (PROVIDER, {})]
        is_again = hasattr(self.session, "_fallback_providers")  # Then the list is meant as it is.
        is_left_to_settings = not self.chosen and PROVIDER in _providers_of(self.settings)
        if PROVIDER in _names(self.chosen):
            try:
                _library.check_options(self.own_options)
            except ValueError:
                self.session.disable_fallback()  # The host would try again without Deputy.
                raise
            try:
                self.run(lambda: self.from_list(self.chosen), self.own_options)
            except _automatic.Unattachable as error:
                self.plain([each for each in self.chosen if each[0] != PROVIDER])
                _exit_lines.leave_alone(self.name, str(error))
        elif is_left_to_settings or (not is_again and self.settings_say_the_same(wanted)):
            self.run(self.from_settings, {})
        else:
            alone()


def hook(host: ModuleType) -> None:
    """Changes the host's own classes, so that every name for them and every subclass follows."""
    plain = host.InferenceSession._create_inference_session

    @functools.wraps(plain)
    def create(session: Any, providers: Any, provider_options: Any, *more: Any) -> None:
        def alone() -> None:
            plain(session, providers, provider_options, *more)

        chosen = _read_providers(providers, provider_options)
        if chosen is None:
            alone()
            return
        creation = _Creation(host, session, chosen, lambda ours: plain(session, ours, None, *more))
        (creation.as_asked if _automatic.options is None else creation.under_install)(alone)

    host.InferenceSession._create_inference_session = create
    for method, name_of in {
        "add_provider": str,
        "add_provider_for_devices": lambda devices: devices[0].ep_name,
    }.items():
        if hasattr(host.SessionOptions, method):
            setattr(
                host.SessionOptions, method, _noting(getattr(host.SessionOptions, method), name_of)
            )
