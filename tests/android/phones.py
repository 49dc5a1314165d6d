"""Deputy's Android layer, built against glibc, and a folder that plays the phone around it."""

import ctypes
import functools
import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import java_hosts
from hosts import CHECKOUT
from java_hosts import from_debian, kept, run

BUILD = CHECKOUT / "build-android"
STAND_INS = CHECKOUT / "build/fixtures/android"
NATIVE = (
    BUILD / "native/arm64-v8a"
)  # Where the Gradle module builds, so that the two share one build.
INSTALLED = BUILD / "installed"
SDK = Path(__file__).parent / "sdk"
MODULE = CHECKOUT / "bindings/java/android"
# The name that cmake/android/dependencies.cmake has for each, and Debian's.
DEPENDENCIES = {
    "jansson": "jansson",
    "protobuf_c": "protobuf-c",
    "stb": "libstb",
    "xxhash": "xxhash",
    "zlib": "zlib",
}


@kept
def dependencies(folder):
    for name, package in DEPENDENCIES.items():
        from_debian("source", folder / name, "trixie", package)


@kept
def android_jar(folder):
    from_debian("binary", folder, "sid", "libandroid-23-java")
    (folder / "android.jar").symlink_to("usr/share/java/com.android.android-23.jar")


@functools.cache
def installed():
    """Builds and installs as docs/android.md says, with a stand-in for the NDK."""
    dependencies()
    run(
        "cmake", "-S", CHECKOUT, "-B", NATIVE, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release",
        "--toolchain", SDK / "ndk/build/cmake/android.toolchain.cmake",
        "-DANDROID_ABI=arm64-v8a", "-DANDROID_PLATFORM=android-30",
    )  # fmt: skip
    run("cmake", "--build", NATIVE, "--parallel", len(os.sched_getaffinity(0)))
    shutil.rmtree(INSTALLED, ignore_errors=True)
    for component in ("android", "android-licenses"):
        where = ["--component", component, "--prefix", INSTALLED / component]
        run("cmake", "--install", NATIVE, "--strip", *where)
    return INSTALLED / "android"


class Phone:
    """`root` has the system's folders, and those of one application."""

    def __init__(self, root):
        self.root = root
        self.libraries = root / "data/app/lib/arm64"
        self.system = root / "system/lib64"
        self.cache, self.scratch = root / "data/code_cache", root / "data/cache"

    def install(self):
        shutil.copytree(installed(), self.libraries)
        engines = {
            "libLiteRt.so": CHECKOUT / ".venv/packages/ai_edge_litert/libLiteRt.so",
            "libonnxruntime.so": java_hosts.onnxruntime_library(),
        }
        for name, file in engines.items():
            (self.libraries / name).symlink_to(file)
        for name in ("android", "bionic", "log", "nativewindow"):
            self.add(self.system / f"lib{name}.so", STAND_INS / f"lib{name}.so")
        self.scratch.mkdir()
        self.set("headroom", 0.4)
        return self

    def add(self, path, source):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, path)

    def set(self, name, value):
        """Sets a system property, or a reading."""
        (self.root / "draft").write_text(str(value))
        (self.root / "draft").rename(self.root / name)

    def lines(self, name):
        file = self.root / name
        return file.read_text().splitlines() if file.exists() else []

    def start(self, *arguments):
        """Starts Python as an application. Like a linker namespace, its library path is its own:
        a child process does not inherit it."""
        loader = [java_hosts.loader_in(Path("/")), "--preload", self.system / "libbionic.so"]
        command = [*loader, "--library-path", f"{self.libraries}:{self.system}", sys.executable]
        paths = java_hosts.path_of([CHECKOUT / "tests", Path(__file__).parent])
        return subprocess.Popen(
            [*command, *arguments],
            env={**os.environ, "PHONE": str(self.root), "PYTHONPATH": paths},
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def start_function(self, function, *arguments):
        """`function` gets the phone, and then the arguments."""
        module = Path(inspect.getfile(function)).stem
        call = f"{module}.{function.__name__}"
        given = ", ".join(["phones.enter()", *map(repr, arguments)])
        return self.start(
            "-c", f"import inspect, phones, {module}; inspect.unwrap({call})({given})"
        )

    def call(self, function, *arguments):
        """Calls it in an application, which must succeed and print nothing but LiteRT's notes."""
        with self.start_function(function, *arguments) as application:
            try:
                printed = "".join(application.communicate(timeout=600))
            finally:
                application.kill()
        printed = [line for line in printed.splitlines() if not line.startswith("INFO: ")]
        assert (application.returncode, printed) == (0, []), "\n".join(printed)

    # The rest is for use in the application.

    @functools.cached_property
    def deputy(self):
        """The flat folder's library. The Python package uses it too, from then on."""
        import npu_deputy._library

        npu_deputy._library.PATH = self.libraries / "libdeputy.so"
        return npu_deputy._library.load()

    def open(self):
        folders = [bytes(self.cache), bytes(self.scratch)]
        assert self.deputy.deputy_android_set_application(*folders, b"id") == 0
        return self

    def message(self):
        return self.deputy.deputy_message().decode()

    def text_from(self, function, *arguments):
        text = ctypes.c_char_p()
        assert self.deputy[function](*arguments, ctypes.byref(text)) == 0, self.message()
        return text.value.decode()


def enter():
    return Phone(Path(os.environ["PHONE"]))


def in_application(test):
    """Runs the test's body in an application on the phone. Its other arguments must be literals."""

    @functools.wraps(test)
    def outside(phone, **arguments):
        names = list(inspect.signature(test).parameters)[1:]
        phone.call(test, *(arguments[name] for name in names))

    return outside


def children(process):
    lists = Path(f"/proc/{process}/task").glob("*/children")
    found = []
    for file in lists:
        try:
            found += map(int, file.read_text().split())
        except (FileNotFoundError, ProcessLookupError):  # The thread has ended.
            continue
    return found


def proc(process, name):
    return Path(f"/proc/{process}/{name}").read_text()


def is_running(process):
    try:
        return proc(process, "stat").rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
