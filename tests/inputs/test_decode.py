import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from autoset.config.images import ImagesConfig
from autoset.inputs.images import Unreadable, decode, extension

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")

CONFIG = ImagesConfig()
FORMATS = {
    "JPEG": ".jpg",
    "PNG": ".png",
    "WEBP": ".webp",
    "GIF": ".gif",
    "BMP": ".bmp",
    "TIFF": ".tiff",
    "AVIF": ".avif",
    "HEIF": ".heic",
}
RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def flag(width=96, height=64):
    """Four quarters in four colours, so that every turn and flip shows."""
    return Image.fromarray(np.uint8([[RED, GREEN], [BLUE, WHITE]])).resize((width, height), Image.NEAREST)


def assert_is_flag(image):
    quarters = image.resize((2, 2), Image.NEAREST)
    np.testing.assert_allclose(np.asarray(quarters), [[RED, GREEN], [BLUE, WHITE]], atol=8)


def png(width, height, depth, colour, row, transparent=None):
    """What Pillow cannot write."""
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, depth, colour),
        b"tRNS": transparent,
        b"IDAT": zlib.compress(b"\0" + row),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
        if body is not None
    )


def reason(data, config=CONFIG):
    with pytest.raises(Unreadable) as caught:
        decode(data, 32, config)
    return caught.value.reason


@pytest.mark.parametrize("kind", FORMATS)
def test_formats_are_known_by_content(kind):
    data = encode(flag(), kind)
    decoded = decode(data, 224, CONFIG)
    assert (decoded.width, decoded.height, decoded.image.size) == (96, 64, (96, 64))
    assert decoded.extension == extension(data) == FORMATS[kind]
    assert_is_flag(decoded.image)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotation(kind, orientation):
    upright = np.asarray(flag())
    turned = upright.swapaxes(0, 1) if orientation >= 5 else upright
    rows, columns = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}.get(
        orientation, (1, 1)
    )
    exif = Image.Exif()
    exif[0x0112] = orientation
    decoded = decode(
        encode(Image.fromarray(turned[::rows, ::columns]), kind, exif=exif.tobytes()), 32, CONFIG
    )
    assert (decoded.width, decoded.height, decoded.image.size) == (96, 64, (48, 32))
    assert not decoded.image.getexif()
    assert_is_flag(decoded.image)


def test_damaged_metadata_is_ignored():
    assert_is_flag(decode(encode(flag(), "JPEG", exif=b"Exif\0\0nonsense"), 32, CONFIG).image)


@pytest.mark.parametrize("kind", ["MPO", "GIF", "PNG", "WEBP", "TIFF"])
def test_first_frame(kind):
    data = encode(flag(), kind, save_all=True, append_images=[Image.new("RGB", (96, 64))])
    assert_is_flag(decode(data, 32, CONFIG).image)


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "options", "expected"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", {}, WHITE),
        ("RGBA", (255, 0, 0, 128), "WEBP", {"lossless": True}, (255, 127, 127)),
        ("RGBA", (0, 0, 0, 0), "AVIF", {}, WHITE),
        ("LA", (0, 128), "PNG", {}, (127, 127, 127)),
        ("P", RED, "PNG", {}, RED),
        ("P", RED, "GIF", {"transparency": 0}, WHITE),
        ("RGB", RED, "PNG", {"transparency": RED}, WHITE),
        ("1", 1, "PNG", {}, WHITE),
        ("CMYK", (0, 255, 255, 0), "JPEG", {}, RED),
        ("CMYK", (255, 0, 255, 0), "TIFF", {}, GREEN),
        ("I;16", 0x4000, "PNG", {}, (64, 64, 64)),
        ("I;16", 0x4000, "PNG", {"transparency": 0x4000}, WHITE),
        ("I;16B", 0x4000, "TIFF", {}, (64, 64, 64)),
    ],
)
def test_colours(mode, colour, kind, options, expected):
    image = decode(encode(Image.new(mode, (16, 16), colour), kind, **options), 8, CONFIG).image
    assert image.mode == "RGB"
    np.testing.assert_allclose(image.getpixel((4, 4)), expected, atol=2)


@pytest.mark.parametrize(
    ("depth", "colour", "row", "transparent", "other"),
    [
        (2, 0, bytes([0b01_10_0000]), b"\0\1", (170, 170, 170)),
        (4, 0, b"\x15", b"\0\1", (85, 85, 85)),
        (16, 2, bytes.fromhex("102030405060 2020 4040 6060"), bytes.fromhex("102030405060"), (32, 64, 96)),
    ],
)
def test_a_transparent_colour_at_any_depth(depth, colour, row, transparent, other):
    image = decode(png(2, 1, depth, colour, row, transparent), 8, CONFIG).image
    assert [image.getpixel((0, 0)), image.getpixel((1, 0))] == [WHITE, other]


@pytest.mark.parametrize("values", [np.float32([[0, 0.2, 1]]), np.int32([[-1000, 1000, 9000]])])
def test_numbers_without_a_range_are_stretched(values):
    image = decode(encode(Image.fromarray(values), "TIFF"), 8, CONFIG).image
    assert np.asarray(image)[0, :, 0].tolist() == [0, 51, 255]


@given(st.sampled_from(["JPEG", "BMP"]), st.integers(1, 600), st.integers(1, 600), st.integers(8, 100))
def test_shrinks_as_far_as_size_allows(kind, width, height, size):
    decoded = decode(encode(flag(width, height), kind), size, CONFIG)
    assert (decoded.width, decoded.height) == (width, height)
    assert min(width, height, size) <= min(decoded.image.size) <= 2 * size


def test_reasons():
    noise = Image.effect_noise((200, 200), 50)
    assert reason(b"") == "empty"
    assert reason(b"<html>Not found</html>") == reason(b"<html><svg >") == "not_an_image"
    assert reason(encode(noise, "JPEG")[:-2000]) == reason(encode(noise, "PNG")[:-2000]) == "truncated"
    assert reason(b"\x89PNG\r\n\x1a\n" + bytes(50)) == "corrupt"
    assert reason(encode(noise, "PNG"), ImagesConfig(max_pixels=39_999)) == "too_large"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("PostScript", encode(flag(), "EPS")),
        ("JPEG 2000", encode(flag(), "JPEG2000")),
        ("PDF", encode(flag(), "PDF")),
        ("ICO", encode(flag(), "ICO")),
        ("Netpbm", encode(flag(), "PPM")),
        ("QOI", encode(flag(), "QOI")),
        ("JPEG XL", b"\xff\x0a" + bytes(50)),
        ("SVG", b'<?xml version="1.0"?>\n<!-- A flag -->\n<svg width="9"/>'),
        ("video", b"\0\0\0\x18ftypmp42" + bytes(50)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(name, data):
    with pytest.raises(Unreadable, match=f"unsupported: {name} files"):
        decode(data, 32, CONFIG)


@pytest.mark.parametrize("chunk", ["iCCP", "iTXt", "zTXt"])
def test_a_png_with_large_metadata(chunk):
    def with_metadata(size):
        if chunk == "iCCP":
            return encode(flag(), "PNG", icc_profile=bytes(size))
        info = PngImagePlugin.PngInfo()
        (info.add_itxt if chunk == "iTXt" else info.add_text)("XML:com.adobe.xmp", " " * size, zip=True)
        return encode(flag(), "PNG", pnginfo=info)

    assert_is_flag(decode(with_metadata(1_500_000), 32, CONFIG).image)
    assert reason(with_metadata(PngImagePlugin.MAX_TEXT_MEMORY + 10**5)) == "too_large"


@pytest.mark.parametrize("side", [11_000, 1_000_000])
def test_a_bomb_is_refused_by_its_header(side):
    assert reason(png(side, side, 8, 2, b"")) == "too_large"


@pytest.mark.parametrize("kind", FORMATS)
def test_half_a_file_is_never_an_image(kind):
    data = encode(Image.effect_noise((100, 100), 50), kind)
    assert reason(data[: len(data) // 2]) in ("truncated", "corrupt")


@pytest.mark.parametrize("kind", FORMATS)
def test_damage_never_crashes(kind):
    whole = encode(flag(), kind)

    @given(st.dictionaries(st.integers(0, min(len(whole), 400) - 1), st.integers(0, 255), max_size=4))
    def check(changes):
        data = bytes(changes.get(position, byte) for position, byte in enumerate(whole))
        try:
            assert decode(data, 32, ImagesConfig(max_pixels=10**6)).image.mode == "RGB"
        except Unreadable as error:
            assert error.reason in ("truncated", "corrupt", "too_large", "not_an_image", "unsupported")

    check()
