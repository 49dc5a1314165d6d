"""TFLite's and ONNX Runtime's own Java APIs, built from Debian's sources, and a way to run them.

What is fetched or built is kept in .venv/java. If a package cannot be had, the test is skipped.
"""

import functools
import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from hosts import CHECKOUT
from small_models import chain

BUILD = CHECKOUT / "build"
KEPT = CHECKOUT / ".venv" / "java"
JDK = Path("/usr/lib/jvm/default-java")
JNI = [f"-I{JDK}/include", f"-I{JDK}/include/linux"]
MULTIARCH = sysconfig.get_config_var("MULTIARCH")
LIBRARY = CHECKOUT / "bindings/java/src/main/java"
PROGRAMS = CHECKOUT / "tests/java/programs"


def run(*command, **more):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **more
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done


def from_debian(*arguments):
    command = [CHECKOUT / "tools/from_debian", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(done.stderr.splitlines()[-1])


def kept(make):
    """Has `make` fill a folder of its name, unless that was done before, and gives the folder."""

    @functools.wraps(make)
    def once():
        folder = KEPT / make.__name__
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            (folder / "ready").touch()
        return folder

    return once


def sources(*folders):
    return [file for folder in folders for file in sorted(folder.rglob("*.java"))]


def path_of(folders):
    return ":".join(map(str, folders))


def javac(out, files, class_path=(), *more):
    run(
        JDK / "bin/javac",
        "-encoding",
        "UTF-8",
        "-d",
        out,
        "-cp",
        path_of(class_path),
        *more,
        *files,
    )
    return out


def loader_in(root):
    """The start of a command line that runs a program on the C library that is under `root`."""
    return next((root / "usr/lib" / MULTIARCH).glob("ld-linux*"))


@kept
def tflite(folder):
    """Only Debian's unstable suite has it, so the JVM then runs on that suite's C library."""
    from_debian(
        "binary", folder / "root", "sid",
        "?name(^libtensorflow-lite[0-9.]+$)", "libtensorflow-lite-dev", "libflatbuffers-dev",
        "?name(^libabsl[0-9]+$)", "libabsl-dev", "libcpuinfo0", "libfarmhash0", "libpthreadpool0",
        "libc6", "libstdc++6", "libgcc-s1",
    )  # fmt: skip
    source = folder / "source"
    parts = ("*.h", "java/src/main/*", "delegates/nnapi/java/*")
    from_debian("source", source, "sid", "tensorflow", *(f"*/tensorflow/lite/{p}" for p in parts))
    # The one function that Debian's library lacks. It is for a runtime that loads late.
    (folder / "late.cc").write_text(
        'extern "C" bool TfLiteCheckInitializedOrThrow(void *) { return true; }\n'
    )
    run(
        "g++", "-std=c++17", "-shared", "-fPIC", "-w", f"-I{source}", *JNI,
        f"-I{folder}/root/usr/include", folder / "late.cc",
        *source.glob("tensorflow/lite/java/src/main/native/*.cc"),
        next(folder.glob(f"root/usr/lib/{MULTIARCH}/libtensorflow-lite.so.*")),
        "-o", folder / "libtensorflowlite_jni.so",
    )  # fmt: skip
    annotations = ["/usr/share/java/checker-qual.jar"]
    javac(folder / "classes", sources(source), annotations, "--release", "8", "-nowarn")


@kept
def onnxruntime(folder):
    """The Java API is older than the runtime that it drives, which is the one in .venv."""
    source = folder / "source"
    parts = ("java/src/main/*", "include/onnxruntime/core/*", "onnxruntime_training_c_api.h")
    from_debian("source", source, "trixie", "onnxruntime", *(f"*/{part}" for part in parts))
    main = source / "java/src/main"
    files = sources(main / "java", main / "jvm")
    javac(folder / "classes", files, (), "--release", "8", "-nowarn", "-h", folder)
    (folder / "onnxruntime_config.h").write_text('#define ORT_VERSION "from Debian"\n')
    public = source / "include"
    includes = [folder, public, public / "onnxruntime", public / "onnxruntime/core/session"]
    includes += source.glob("orttraining/**/include")
    run(
        "gcc", "-shared", "-fPIC", "-w", *(f"-I{each}" for each in includes), *JNI,
        *main.glob("native/*.c"), onnxruntime_library(), "-o", folder / "libonnxruntime4j_jni.so",
    )  # fmt: skip


def onnxruntime_library():
    return next((CHECKOUT / ".venv/packages/onnxruntime/capi").glob("libonnxruntime.so.*"))


@dataclass
class Host:
    """One of the two Java APIs. `name` is also that of its Subject in tests/java/programs."""

    name: str
    classes: Path
    natives: Path  # For java.library.path.
    root: Path | None  # It has the C library that the JVM must run on.

    def java(self, class_path, library_path, *arguments, preload=None, **more):
        """Runs a JVM. It does not get LD_LIBRARY_PATH, which the workers would inherit."""
        root = self.root or Path("/")
        folders = [*library_path, JDK / "lib", root / "usr/lib" / MULTIARCH]
        done = run(
            loader_in(root), "--library-path", path_of(folders),
            *(["--preload", preload] if preload else []),
            JDK.resolve() / "bin/java", "-Xcheck:jni", "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8",
            f"-Djava.library.path={path_of([*library_path, self.natives])}",
            f"-Donnxruntime.native.path={self.natives}",
            "-cp", path_of([*class_path, self.classes]), *arguments,
            env={**os.environ, "LC_ALL": "C.UTF-8", **more.pop("env", {})}, timeout=300, **more,
        )  # fmt: skip
        # -Xcheck:jni also complains of the hosts' own JNI code.
        assert "\n\tat dev.deputy.Native" not in done.stdout, done.stdout
        return done


def host_named(name):
    if name == "Lite":
        return Host(name, tflite() / "classes", tflite(), tflite() / "root")
    folder = onnxruntime()
    link = folder / "libonnxruntime.so"
    link.unlink(missing_ok=True)
    link.symlink_to(onnxruntime_library())
    return Host(name, folder / "classes", folder, None)


def files_for(host):
    """The Java library and the test programs, without what needs the other host."""
    others = {"Lite": ("DeputyProvider", "Ort"), "Ort": ("DeputyDelegate", "Lite")}[host.name]
    return [file for file in sources(LIBRARY, PROGRAMS) if file.stem not in others]


def small_model(host, folder):
    suffix = {"Lite": "tflite", "Ort": "onnx"}[host.name]
    path = folder / f"model.{suffix}"
    path.write_bytes(chain(suffix))
    return path
