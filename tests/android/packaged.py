"""What goes into the AAR, held against what Android would accept, for `make test-android`."""

import csv
import io
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

import java_hosts
import phones
from hosts import CHECKOUT, SHARED
from java_hosts import MULTIARCH, from_debian, kept, run
from phones import MODULE

LOWEST_API = 30
ANDROID = "{http://schemas.android.com/apk/res/android}"
MANIFEST = MODULE / "src/main/AndroidManifest.xml"
GRADLE = CHECKOUT / ".venv/conda-android/bin/gradle"
# It is newer than the android.jar that Debian has.
HARDWARE_BUFFER = Path(__file__).parent / "classes/android/hardware/HardwareBuffer.java"
# Where glibc's headers turn a standard name into one of its own: what Bionic's make of that name.
SPELLINGS = {
    "__assert_fail": "__assert2",
    "__ctype_b_loc": "isalnum",
    "__environ": "environ",
    "__errno_location": "__errno",
    "__isoc99_sscanf": "sscanf",
    "__libc_start_main": "__libc_init",
    "strerror_r": "__gnu_strerror_r",
}


def symbols(file, which):
    """Weak ones are the compiler's own, and may be missing."""
    lines = run("nm", "--dynamic", which, "--portability", file).stdout.splitlines()
    return {line.split()[0].partition("@")[0] for line in lines if line.split()[1] != "w"}


def libraries():
    return sorted(phones.installed().iterdir())


@pytest.fixture
def bionic():
    """The names that an application may import at the lowest API level."""
    table = SHARED / "reference/bionic-symbols.tsv"
    if not table.exists():
        pytest.skip(f"needs Bionic's symbols in {table}, with the columns symbol and api")
    with table.open() as rows:
        listed = csv.DictReader(rows, delimiter="\t")
        return {row["symbol"] for row in listed if int(row["api"]) <= LOWEST_API}


def lacking(file, bionic):
    zlib = symbols(f"/usr/lib/{MULTIARCH}/libz.so.1", "--defined-only")  # The NDK has it too.
    own = symbols(phones.installed() / "libdeputy.so", "--defined-only")
    imported = {SPELLINGS.get(name, name) for name in symbols(file, "--undefined-only")}
    return imported - bionic - zlib - own


def test_bionic_has_every_imported_symbol(bionic):
    missing = {file.name: lacking(file, bionic) for file in libraries()}
    assert {name: names for name, names in missing.items() if names} == {}


def test_that_check_refuses_the_linux_build(bionic):
    assert {"secure_getenv", "versionsort"} <= lacking(CHECKOUT / "build/lib/libdeputy.so", bionic)


def test_the_folder_is_flat_and_needs_nothing_that_a_phone_lacks():
    names = {file.name for file in libraries()}
    assert {"libdeputy.so", "libdeputy_jni.so", "libdeputy_worker.so"} <= names
    # On a phone, what the stand-in and the loader give is in libc.so and libdl.so.
    allowed = {"libdeputy.so", "libc.so.6", "libm.so.6", "libz.so.1", "libbionic.so"}
    allowed.add(java_hosts.loader_in(Path("/")).name)
    for file in libraries():
        assert re.fullmatch(r"libdeputy[\w-]*\.so", file.name) and not file.is_symlink()
        described = run("readelf", "--wide", "--dynamic", "--segments", file).stdout
        assert set(re.findall(r"NEEDED.*\[(.*)\]", described)) <= allowed, file.name
        assert re.findall(r"SONAME.*\[(.*)\]", described) in ([], [file.name])
        assert not re.search("RPATH|RUNPATH|TEXTREL", described)
        assert set(re.findall(r"^ *LOAD .* (\w+)$", described, re.MULTILINE)) == {"0x4000"}


def test_the_licence_of_each_library_that_is_linked_in_goes_along():
    phones.installed()
    names = {file.stem for file in (phones.INSTALLED / "android-licenses/licenses").iterdir()}
    assert names == {"LICENSE", "NOTICE", *phones.DEPENDENCIES}


def test_androids_files_keep_the_rules_on_calls_and_names():
    phones.installed()
    run(sys.executable, "tools/check_calls.py", phones.NATIVE, cwd=CHECKOUT)


@kept
def android_headers(folder):
    parts = ("native/include", "nativewindow/include", "arect/include", "liblog/include")
    patterns = [f"*/{part}/android/*.h" for part in parts]
    from_debian("source", folder, "trixie", "android-platform-tools", *patterns)


def test_what_deputy_declares_of_the_ndk_is_what_androids_headers_do(tmp_path):
    declared = (CHECKOUT / "src/os/android/ndk.h").read_text()
    functions = re.findall(r"^typedef .*\bndk_(\w+)\(", declared, re.MULTILINE)
    assert len(functions) >= 11
    facts = [f"__builtin_types_compatible_p(ndk_{name}, __typeof__({name}))" for name in functions]
    facts += [f"(int)NDK_LOG_{n} == ANDROID_LOG_{n}" for n in ("DEBUG", "INFO", "WARN", "ERROR")]
    facts += [f"NDK_USAGE_CPU_{n} == AHARDWAREBUFFER_USAGE_CPU_{n}_MASK" for n in ("READ", "WRITE")]
    facts += [
        f"offsetof(ndk_buffer_description, {name}) == offsetof(AHardwareBuffer_Desc, {name})"
        for name in ("width", "format", "usage")
    ]
    facts += [
        "sizeof(ndk_buffer_description) == sizeof(AHardwareBuffer_Desc)",
        "NDK_FORMAT_BLOB == AHARDWAREBUFFER_FORMAT_BLOB",
        "ATHERMAL_STATUS_ERROR < 0 && ATHERMAL_STATUS_NONE == 0 && ATHERMAL_STATUS_SEVERE == 3",
    ]
    lines = ["typedef enum AThermalStatus AThermalStatus;"]  # Its header assumes C++.
    lines += [f"#include <android/{name}.h>" for name in ("hardware_buffer", "log", "thermal")]
    lines += ['#include "os/android/ndk.h"', *(f'_Static_assert({f}, "{f}");' for f in facts)]
    (tmp_path / "facts.c").write_text("\n".join(lines))
    folders = [each.parent for each in android_headers().glob("**/include/android")]
    blanks = ["-D_Nonnull=", "-D_Nullable=", "-D__INTRODUCED_IN(level)="]
    includes = [f"-I{folder}" for folder in [*folders, CHECKOUT / "src"]]
    run("gcc", "-fsyntax-only", *blanks, *includes, tmp_path / "facts.c")


def test_the_java_library_compiles_against_android_jar_and_matches_its_native_side(tmp_path):
    apis = [java_hosts.host_named(name).classes for name in ("Lite", "Ort")]
    files = java_hosts.sources(java_hosts.LIBRARY, MODULE / "src/main/java")
    files.append(HARDWARE_BUFFER)
    java_hosts.javac(
        tmp_path, files, apis, "-source", "8", "-target", "8", "-h", tmp_path, "-Werror",
        "-Xlint:all,-classfile,-options", "-bootclasspath", phones.android_jar() / "android.jar",
    )  # fmt: skip
    # The compiler refuses a definition that differs from the prototype that javac has written.
    header = tmp_path / "dev_deputy_Native.h"
    includes = [f"-I{CHECKOUT}/include", f"-I{CHECKOUT}/build/generated/onnxruntime"]
    jni = CHECKOUT.glob("bindings/java/jni/*.c")
    run(
        "gcc",
        "-fsyntax-only",
        "-D_GNU_SOURCE",
        *java_hosts.JNI,
        *includes,
        "-include",
        header,
        *jni,
    )
    exported = symbols(phones.installed() / "libdeputy_jni.so", "--defined-only")
    assert exported == set(re.findall(r"Java_\w+", header.read_text()))


@kept
def aapt2(folder):
    """That of older suites does not know <uses-native-library>."""
    parts = ("aapt", "androidfw", "backtrace", "base", "cutils", "log", "utils", "ziparchive")
    from_debian(
        "binary", folder, "trixie", "aapt", "android-framework-res",
        *(f"android-lib{part}" for part in parts), "libc6", "libgcc-s1", "libstdc++6", "libexpat1",
        "libpng16-16t64", "libprotobuf32t64", "zlib1g", "libbsd0", "libmd0", "7zip",
    )  # fmt: skip


def link_manifest(text, folder):
    """Has aapt2 link it, once Gradle's part is done, and gives what aapt2 then reads back."""
    text = text.replace("<manifest ", '<manifest package="com.example" ')
    (folder / "AndroidManifest.xml").write_text(text.replace("${applicationId}", "com.example"))
    root = aapt2()
    libraries = f"{root}/usr/lib/{MULTIARCH}"
    folders = [libraries, f"{libraries}/android", root / "usr/lib/7zip"]
    tool = [java_hosts.loader_in(root), "--library-path", java_hosts.path_of(folders)]
    tool.append(root / "usr/lib/android-sdk/build-tools/debian/aapt2")
    framework = root / "usr/share/android-framework-res/framework-res.apk"
    run(
        *tool, "link", "--manifest", "AndroidManifest.xml", "-I", framework, "-o", "a.apk",
        "--min-sdk-version", LOWEST_API, "--target-sdk-version", LOWEST_API, cwd=folder,
    )  # fmt: skip
    return run(*tool, "dump", "badging", folder / "a.apk").stdout


def test_aapt2_accepts_the_manifest_and_it_requires_nothing_of_a_phone(tmp_path):
    read_back = link_manifest(MANIFEST.read_text(), tmp_path)
    assert "uses-native-library-not-required:'libcdsprpc.so'" in read_back
    assert "uses-native-library:" not in read_back and "uses-permission" not in read_back
    with pytest.raises(AssertionError, match="exportd"):
        link_manifest(MANIFEST.read_text().replace(":exported", ":exportd"), tmp_path)


def test_the_manifest_names_a_private_provider_and_each_library_that_neuron_tries():
    application = ElementTree.parse(MANIFEST).find("application")
    [provider] = application.iter("provider")
    source = MODULE / "src/main/java" / f"{provider.get(ANDROID + 'name').replace('.', '/')}.java"
    assert "extends ContentProvider" in source.read_text()
    assert provider.get(ANDROID + "exported") == "false"
    assert provider.get(ANDROID + "authorities").startswith("${applicationId}.")
    named = {each.get(ANDROID + "name") for each in application.iter("uses-native-library")}
    tried = set(re.findall(r'"(lib\S+\.so)"', (CHECKOUT / "backends/neuron/neuron.c").read_text()))
    assert tried and tried <= named


def publish(classes, repository, group, name, version):
    jar = repository / group.replace(".", "/") / name / version / f"{name}-{version}.jar"
    Path(shutil.make_archive(jar, "zip", classes)).rename(jar)


def fill_repository(folder):
    """Gives each name that the module asks Maven for to what there is here. Returns the URL."""
    script, repository = (MODULE / "build.gradle").read_text(), folder / "maven"
    for group, name, version in re.findall(r"compileOnly '(.*):(.*):(.*)'", script):
        host = java_hosts.host_named("Ort" if "onnxruntime" in name else "Lite")
        publish(host.classes, repository, group, name, version)
    [(plugin, version)] = re.findall(r"id '(.*)' version '(.*)'", script)
    api = (GRADLE.resolve().parents[1] / "lib").glob("**/*.jar")
    classes = java_hosts.javac(
        folder / "plugin", [phones.SDK / "LibraryPlugin.java"], api, "-proc:none"
    )
    index = classes / "META-INF/gradle-plugins"
    index.mkdir(parents=True)
    (index / f"{plugin}.properties").write_text("implementation-class=LibraryPlugin")
    publish(classes, repository, plugin, f"{plugin}.gradle.plugin", version)
    return repository.as_uri()


def assemble(folder):
    """Runs Gradle itself, offline, with stand-ins for Android's plug-in and for the NDK."""
    (folder / "init.gradle").write_text(
        "beforeSettings { [it.pluginManagement, it.dependencyResolutionManagement].each {"
        f" it.repositories.maven {{ url = '{fill_repository(folder)}';"
        " metadataSources { artifact() } } } }"
    )
    given = {
        "build": phones.BUILD,
        "ndk": phones.SDK / "ndk",
        "androidJar": phones.android_jar() / "android.jar",
        "newerClasses": java_hosts.javac(folder / "newer", [HARDWARE_BUFFER], (), "--release", "8"),
    }
    run(
        GRADLE, ":deputy:assembleRelease", "--offline", "--no-daemon", "--no-watch-fs",
        "--init-script", folder / "init.gradle", "--project-cache-dir", folder / "cache",
        "--gradle-user-home", java_hosts.KEPT / "gradle",
        "-Dorg.gradle.jvmargs=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        *(f"-PstandIn.{name}={value}" for name, value in given.items()),
        cwd=MODULE.parent, env={**os.environ, "JAVA_HOME": str(java_hosts.JDK)},
    )  # fmt: skip
    return zipfile.Path(phones.BUILD / "outputs/aar/deputy-release.aar")


def test_gradle_packs_the_libraries_that_were_tested_with_the_classes_and_licences(tmp_path):
    tested = {file.name: file.read_bytes() for file in libraries()}
    for made in ("outputs", "native/libraries", "native/resources"):
        shutil.rmtree(phones.BUILD / made, ignore_errors=True)
    aar = assemble(tmp_path)
    packed = {file.name: file.read_bytes() for file in (aar / "jni/arm64-v8a").iterdir()}
    assert packed.keys() == tested.keys()
    assert [name for name in tested if packed[name] != tested[name]] == []
    assert (aar / "proguard.txt").read_text() == (MODULE / "consumer-rules.pro").read_text()
    names = set(zipfile.ZipFile(io.BytesIO((aar / "classes.jar").read_bytes())).namelist())
    sources = java_hosts.sources(java_hosts.LIBRARY, MODULE / "src/main/java")
    assert {f"dev/deputy/{file.stem}.class" for file in sources} <= names
    assert {f"META-INF/deputy/licenses/{name}.txt" for name in phones.DEPENDENCIES} <= names
