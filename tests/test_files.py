"""Files as people save them give what a clean one gives, or a message that names the cause."""

import gzip
import io
import pickle
import struct
import tarfile
import wave
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import onnx_models
import tflite_models

HEIGHT, WIDTH = 24, 32


def saved(save, *arguments, **more):
    stream = io.BytesIO()
    save(stream, *arguments, **more)
    return stream.getvalue()


@pytest.fixture
def through(cli, tmp_path):
    """What a model's input receives from a file with this content, or else the refusal."""

    def run(content, shape, dtype="float32", *flags, refused=False, **quantization):
        if quantization:
            m = tflite_models.Builder()
            x = m.input(shape, dtype, **quantization)
            y = m.tensor(shape, dtype, **quantization)
            m.op("RESHAPE", [x, m.constant(np.int32(shape))], [y])
            model = m.finish(y)
        else:
            m = onnx_models.Builder()
            model = m.finish(m.op("Identity", m.input(shape, np.dtype(dtype), "x")))
            model = model.SerializeToString()
        (tmp_path / "modèle à tester").write_bytes(model)
        (tmp_path / "entrée n=1.jpg").write_bytes(content)
        done = cli(
            *("run", "modèle à tester", "--input", "entrée n=1.jpg", "--output", "résultat 1"),
            *("--policy", "cpu", *flags),
            status=2 if refused else 0,
            cwd=tmp_path,
        )
        if not refused:
            return np.load(tmp_path / "résultat 1/output_0.npy")
        assert done.stderr.count("\n") == 1 and "entrée n=1.jpg" in done.stderr
        return done.stderr

    return run


# ---- Arrays ----

VALUES = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4) / 8
ARRAYS = {
    "version 2": saved(np.lib.format.write_array, VALUES, (2, 0)),
    "version 3": saved(np.lib.format.write_array, VALUES, (3, 0)),
    "big-endian Fortran doubles": saved(np.save, np.asfortranarray(VALUES.astype(">f8"))),
    "halves without the batch axis": saved(np.save, VALUES[0].astype(np.float16)),
    "npz": saved(np.savez, anything=VALUES),
    "compressed npz": saved(np.savez_compressed, VALUES * 2, x=VALUES),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(through, name):
    np.testing.assert_array_equal(through(ARRAYS[name], VALUES.shape), VALUES, strict=True)


def test_an_array_settles_open_dimensions(through):
    assert through(saved(np.save, VALUES[0]), ("n", 2, "h", "w")).shape == VALUES.shape


def test_integers_are_narrowed_only_if_they_fit(through):
    assert through(saved(np.save, np.int64([7, -9])), (1, 2), "int32").tolist() == [[7, -9]]
    assert "do not fit" in through(saved(np.save, [7, 2**40]), (1, 2), "int32", refused=True)


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header)


def with_flipped_bit(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


BAD_ARRAYS = {
    'float32[1,4,3,2], but the input "x" is float32[1,2,3,4]': saved(
        np.save, VALUES.T[None, ..., 0]
    ),
    "uint8[1,2,3,4], but": saved(np.save, VALUES.astype(np.uint8)),
    "Python objects": saved(np.save, np.array([{}])),
    "is truncated": saved(np.save, VALUES)[:-1],
    "too few": npy_header((10**11, 10**11)),
    "truncated or damaged": with_flipped_bit(saved(np.savez, VALUES), 220),
    "it holds a, b": saved(np.savez, a=VALUES, b=VALUES),
    "is empty": b"",
    "is text": b"1,2,3\n",
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_bad_arrays(through, message):
    assert message in through(BAD_ARRAYS[message], VALUES.shape, refused=True)


def test_an_archive_that_would_swell_is_refused_unread(through):
    archive = bytearray(saved(np.savez_compressed, VALUES))
    struct.pack_into("<I", archive, archive.rindex(b"PK\1\2") + 24, 3 << 30)
    assert "too large" in through(archive, VALUES.shape, refused=True)


# ---- Images ----


def gradient(height=HEIGHT, width=WIDTH):
    y, x = np.mgrid[:height, :width]
    return np.stack([20 + 200 * x // width, 30 + 180 * y // height, 200 - x - y], -1).astype("u1")


PIXELS = gradient()
PHOTO = Image.fromarray(PIXELS)
GREY = np.array(PHOTO.convert("L"))
PALETTE = PHOTO.quantize(64)
WIDE = (PIXELS.astype(np.uint16) * 257).astype(">u2")


def png(width, height, depth, colour, rows):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    body = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", body) + chunk(b"IEND", b"")


def jpeg(image, **more):
    return saved(image.save, "JPEG", quality=100, subsampling=0, **more)


def as_rgb(grey):
    return np.stack([grey] * 3, -1)


# The file, the pixels that it stands for, and how far lossy coding may move them.
IMAGES = {
    "progressive": (jpeg(PHOTO, progressive=True), PIXELS, 4),
    "CMYK": (jpeg(PHOTO.convert("CMYK")), PIXELS, 4),
    "grey JPEG": (jpeg(PHOTO.convert("L")), as_rgb(GREY), 2),
    "alpha": (saved(PHOTO.convert("RGBA").save, "PNG"), PIXELS, 0),
    "grey with alpha": (saved(PHOTO.convert("LA").save, "PNG"), as_rgb(GREY), 0),
    "palette": (saved(PALETTE.save, "PNG", transparency=3), np.array(PALETTE.convert("RGB")), 0),
    "16-bit PNG": (png(WIDTH, HEIGHT, 16, 2, WIDE), PIXELS, 0),
    "BMP": (saved(PHOTO.save, "BMP"), PIXELS, 0),
    "PPM with a comment": (b"P6\r\n# made here\r\n32 24\r\n255\r\n" + PIXELS.tobytes(), PIXELS, 0),
    "16-bit PPM": (b"P6 32 24 65535\n" + WIDE.tobytes(), PIXELS, 0),
    "10-bit PGM": (
        b"P5 32 24 1020\n" + (GREY * np.uint16(4)).astype(">u2").tobytes(),
        as_rgb(GREY),
        0,
    ),
    "plain PPM": (b"P3 32 24 255\n" + " ".join(map(str, PIXELS.flat)).encode(), PIXELS, 0),
}


@pytest.mark.parametrize("name", IMAGES)
def test_images(through, name):
    content, wanted, tolerance = IMAGES[name]
    got = through(content, (1, HEIGHT, WIDTH, 3), "uint8")
    np.testing.assert_allclose(got[0].astype(int), wanted, atol=tolerance)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation(through, orientation):
    from PIL import ImageOps

    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation // 4 % 2]
    content = (
        jpeg(PHOTO, exif=exif) if orientation % 2 == 0 else saved(PHOTO.save, "PNG", exif=exif)
    )
    wanted = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    np.testing.assert_allclose(
        through(content, (1, "h", "w", 3), "uint8")[0].astype(int), wanted, atol=4
    )


def test_images_are_fitted_to_the_layout_and_the_type(through):
    content, last = saved(PHOTO.save, "PNG"), (1, HEIGHT, WIDTH, 3)
    close = np.testing.assert_allclose
    close(through(content, last)[0], PIXELS / 127.5 - 1, atol=1e-6)
    close(through(content, (HEIGHT, WIDTH), "float32", "--std", 255), GREY / 255, atol=0.004)
    first = through(content, (2, 3, HEIGHT, WIDTH), "float32", "--mean=1,2,3", "--std=2,4,8")
    close(first, [((PIXELS - [1, 2, 3]) / [2, 4, 8]).transpose(2, 0, 1)] * 2)
    quantized = {"scale": 0.5, "zero_point": -100}
    close(through(content, last, "int8", **quantized)[0], PIXELS.astype(int) - 128)
    close(through(content, last, "int8", "--std=2", **quantized)[0], PIXELS.astype(int) - 100)


@pytest.mark.parametrize("size", [(7, 9), (50, 70)])
def test_images_are_stretched_as_pillow_does(through, size):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, PIXELS.shape, np.uint8))
    got = through(saved(noise.save, "PNG"), (1, *size, 3), "uint8")[0].astype(int)
    wanted = np.array(noise.resize(size[::-1], Image.Resampling.BILINEAR))
    np.testing.assert_allclose(got[1:-1, 1:-1], wanted[1:-1, 1:-1], atol=2)


BAD_IMAGES = {
    "JPEG image that is truncated": jpeg(PHOTO)[:-200],
    "PNG image that is truncated": saved(PHOTO.save, "PNG")[:-40],
    "BMP image that is truncated": saved(PHOTO.save, "BMP")[:-40],
    "image is truncated": saved(PHOTO.save, "PPM")[:-1],
    "16000x16000 is too large": png(16000, 16000, 8, 2, []),
    "truncated or damaged": png(8, 8, 8, 2, [np.zeros(1 << 23, np.uint8)]),  # It swells.
    "a GIF image": saved(PHOTO.save, "GIF"),
    "a HEIC image": b"\0\0\0\x18ftypheic" + bytes(20),
}


@pytest.mark.parametrize("message", BAD_IMAGES)
def test_bad_images(through, message):
    assert message in through(BAD_IMAGES[message], (1, 8, 8, 3), refused=True)


def test_an_image_is_no_vector(through):
    assert "it is an image, but" in through(jpeg(PHOTO), ("n", 640), refused=True)


# ---- Sounds ----

TONE = np.round(np.sin(np.arange(50) / 3) * 100) / 128


def wav(encoding, bits, body, channels=1, order="<", length=None, extension=b"", block=None):
    block = block or channels * bits // 8
    fmt = struct.pack(order + "HHIIHH", encoding, channels, 16000, 16000 * block, block, bits)
    chunks = [(b"LIST", b"odd"), (b"fmt ", fmt + extension)]
    head = b"".join(k + struct.pack(order + "I", len(c)) + c + bytes(len(c) % 2) for k, c in chunks)
    data = b"data" + struct.pack(order + "I", len(body) if length is None else length) + body
    return (b"RIFF" if order == "<" else b"RIFX") + bytes(4) + b"WAVE" + head + data


def pcm(dtype):
    return (TONE * 2 ** (8 * np.dtype(dtype).itemsize - 1)).astype(dtype)


def by_the_wave_module(stream):
    with wave.open(stream, "wb") as out:
        out.setparams((1, 2, 16000, 0, "NONE", ""))
        out.writeframes(pcm("<i2").tobytes())


FLOAT_EXTENSION = struct.pack("<HHII", 22, 32, 4, 3) + bytes.fromhex("00001000800000aa00389b71")
SOUNDS = {
    "16-bit": saved(by_the_wave_module),
    "8-bit": wav(1, 8, (TONE * 128 + 128).astype("u1").tobytes()),
    "24-bit": wav(1, 24, pcm("<i4").view("u1").reshape(-1, 4)[:, 1:].tobytes()),
    "32-bit big-endian": wav(1, 32, pcm(">i4").tobytes(), order=">"),
    "stereo doubles": wav(3, 64, np.stack([TONE + 0.125, TONE - 0.125], 1).tobytes(), channels=2),
    "extensible floats": wav(0xFFFE, 32, TONE.astype("<f4").tobytes(), extension=FLOAT_EXTENSION),
    "from a pipe": wav(1, 16, pcm("<i2").tobytes(), length=0xFFFFFFFF),
    "from a pipe, of no length": wav(1, 16, pcm("<i2").tobytes(), length=0),
    "24 bits in the top of 4 bytes": wav(1, 24, pcm("<i4").tobytes(), block=4),
    "24 bits in 4 bytes, stereo": wav(1, 24, pcm("<i4").repeat(2).tobytes(), channels=2, block=8),
}


@pytest.mark.parametrize("name", SOUNDS)
def test_sounds(through, name):
    np.testing.assert_array_equal(through(SOUNDS[name], (1, 60))[0], np.pad(TONE, (0, 10)))


@pytest.mark.parametrize("frames", [50, 5000])  # libsndfile guesses otherwise at a long one.
@pytest.mark.parametrize("padding", ["low", "sign", "zeros"])
def test_24_bits_in_4_byte_blocks(through, padding, frames):
    values = np.random.default_rng(0).integers(-(2**23), 2**23, frames)
    words = {"low": values << 8, "sign": values, "zeros": values & 0xFFFFFF}[padding]
    sound = wav(1, 24, words.astype("<i4").tobytes(), block=4) + b"LIST\4\0\0\0INFO"
    np.testing.assert_array_equal(through(sound, ("n",)), values / 2**23)


def test_companded_sounds(through):
    """The ends of G.711's tables."""
    assert through(wav(7, 8, b"\x00\x80\xff\xfe"), (4,), "int16").tolist() == [-32124, 32124, 0, 8]
    assert through(wav(6, 8, b"\x2a\xaa\x55\xd5"), ("n",), "int16").tolist() == [
        -32256,
        32256,
        -8,
        8,
    ]


def test_bad_sounds(through):
    assert "truncated" in through(SOUNDS["16-bit"][:-10], (1, 60), refused=True)
    assert "16-bit PCM" in through(wav(0x161, 4, bytes(64)), (1, 60), refused=True)
    assert "no waveform" in through(SOUNDS["16-bit"], (1, 49, 10, 1), refused=True)


# ---- Models ----


def tflite_model():
    m = tflite_models.Builder()
    return m.finish(m.conv(m.input((1, 8, 8, 3)), 8))


def zipped(stream, name):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, b"x")


def tarred(stream):
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


ONNX = onnx_models.convnet().SerializeToString()
NOT_MODELS = {
    "is empty": b"",
    "truncated TFLite": tflite_model()[:900],
    "truncated ONNX": ONNX[:900],
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "an HTML page": b"\n\n<!DOCTYPE html>\n<html lang=en>",
    "a zip archive": saved(zipped, "model.tflite"),
    "a gzip archive": gzip.compress(ONNX),
    "a tar archive": saved(tarred),
    "a PyTorch checkpoint": saved(zipped, "archive/data.pkl"),
    "a Python pickle": pickle.dumps({}, 2),
    "Keras (HDF5)": b"\x89HDF\r\n\x1a\n" + bytes(64),
    "safetensors": struct.pack("<Q", 2) + b"{}",
    "TensorFlow SavedModel": b"\x08\x01\x12\x04\x0a\x02\x2a\x00",
    "TensorFlow graph": b"\x0a\x03\x0a\x01x\x22\x00",
    "a JPEG image": jpeg(PHOTO),
    "is not a TFLite or ONNX model": bytes(range(255, 0, -1)),
}


@pytest.mark.parametrize("message", NOT_MODELS)
def test_what_is_not_a_model_is_named(cli, tmp_path, message):
    (tmp_path / "model.onnx").write_bytes(NOT_MODELS[message])
    error = cli("run", tmp_path / "model.onnx", status=2).stderr
    assert message in error and "model.onnx" in error and error.count("\n") == 1


def test_real_models_are_known_when_cut_short(cli, shared, tmp_path):
    for path in shared.glob("models/*/*"):
        content = path.read_bytes()
        (tmp_path / "model").write_bytes(content[: len(content) * 2 // 3])
        assert "truncated" in cli("inspect", tmp_path / "model", status=2).stderr, path


# ---- Labels ----

LABELS = {
    "BOM and CRLF": "\ufeffant\r\nbee\r\ncrème, fraîche\r\n".encode(),
    "UTF-16": "ant\r\nbee\r\ncrème, fraîche".encode("utf-16"),
    "blank lines": "\nant\n\nbee\n \ncrème, fraîche\n\n".encode(),
    "a blank for an unused class": "ant\n\ncrème, fraîche\n".encode(),
    "numbered with a gap": "2:  crème, fraîche\n0\tant\n".encode(),
    "numbered from 1": "1 ant\r2 bee\r3 crème, fraîche\r".encode(),
    "a background class": "background\nant\nbee\ncrème, fraîche\n".encode(),
}


@pytest.fixture
def classify(cli, tmp_path):
    def run(labels, status=0):
        m = onnx_models.Builder()
        (tmp_path / "m").write_bytes(m.finish(m.op("Relu", m.input((1, 3)))).SerializeToString())
        (tmp_path / "labels").write_bytes(labels)
        np.save(tmp_path / "x.npy", [0.25, 0, 0.75])
        words = "run m --input x.npy --labels labels --policy cpu".split()
        return cli(*words, cwd=tmp_path, status=status)

    return run


@pytest.mark.parametrize("name", LABELS)
def test_labels(classify, name):
    lines = classify(LABELS[name]).stdout.splitlines()
    assert lines[1:3] == ["   0.7500  crème, fraîche (class 2)", "   0.2500  ant (class 0)"]


def test_labels_that_start_with_numbers_keep_them(classify):
    assert "0.7500  50 km/h (class 2)" in classify(b"20 km/h\n30 km/h\n50 km/h\n").stdout


def test_labels_for_another_model_are_refused(classify):
    assert "2 labels, but the model has 3 classes" in classify(b"ant\nbee\n", 2).stderr
