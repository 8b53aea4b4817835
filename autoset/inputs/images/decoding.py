"""From an image file's bytes to upright RGB pixels."""

import io
import re
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin
from pillow_heif import register_heif_opener

from autoset.config.images import ImagesConfig
from autoset.inputs.images.records import Unreadable

# Size is for `images.max_pixels` to judge, and remarks on metadata do not even name their file.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
# Editors write colour profiles and XMP beyond Pillow's 1 MiB a chunk. Its limit on their total stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
register_heif_opener()

# Only these reach Pillow, some of whose other decoders run outside programs.
_FORMATS = {
    ".jpg": ("JPEG", rb"\xff\xd8\xff"),
    ".png": ("PNG", rb"\x89PNG\r\n\x1a\n"),
    ".webp": ("WEBP", rb"RIFF.{4}WEBP"),
    ".gif": ("GIF", rb"GIF8[79]a"),
    ".bmp": ("BMP", rb"BM.{13}\0\0\0"),
    ".tiff": ("TIFF", rb"II[*+]\0|MM\0[*+]"),
    ".avif": ("AVIF", rb".{4}ftyp(.{4}){0,8}avi[fs]"),
    ".heic": ("HEIF", rb".{4}ftyp(hei[cxms]|hev[cxms]|m[is]f1)"),
}
_OTHERS = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "JPEG XR": rb"II\xbc",
    "SVG": rb"(\xef\xbb\xbf)?\s*(?=<)(?!.*<(?i:html|body)).*<svg[\s>]",
    "PDF": rb"%PDF-",
    "PostScript": rb"%!PS|\xc5\xd0\xd3\xc6",
    "Photoshop": rb"8BPS",
    "ICO": rb"\0\0\x01\0",
    "Netpbm": rb"P[1-7]\s",
    "OpenEXR": rb"v/1\x01",
    "QOI": rb"qoif",
    "DICOM": rb".{128}DICM",
    "camera raw": rb".{4}ftypcrx |FUJIFILMCCD|IIR[OS]|IIU\0",
    "video": rb".{4}ftyp|\x1aE\xdf\xa3|RIFF.{4}AVI ",
}
SIGNATURE_BYTES, HEAD_BYTES = 48, 1024
"""Enough of a file to know a supported format, and to name another."""
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Decoded:
    image: Image.Image
    """RGB and upright, and perhaps smaller than the original."""
    width: int
    height: int
    """Of the upright original."""
    extension: str


def extension(data: bytes) -> str:
    """The extension that fits the content, such as ".jpg", or "" if it is in no supported format."""
    return next((name for name, (_, start) in _FORMATS.items() if re.match(start, data, re.DOTALL)), "")


def not_an_image(data: bytes) -> Unreadable:
    if not data:
        return Unreadable("empty", "0 bytes")
    for name, start in _OTHERS.items():
        if re.match(start, data[:HEAD_BYTES], re.DOTALL):
            return Unreadable("unsupported", f"{name} files cannot be read; convert it to JPEG or PNG")
    if data.startswith(b"version https://git-lfs"):
        return Unreadable("not_an_image", "a Git LFS pointer; `git lfs pull` fetches the image")
    return Unreadable("not_an_image", f"in no known image format; starts {data[:6]!r}")


def decode(data: bytes | Unreadable, size: int, config: ImagesConfig) -> Decoded:
    """The first frame, shrunk by a whole factor that leaves its shorter side at least `size`.

    Raises Unreadable, also if `data` already is.
    """
    if isinstance(data, Unreadable):
        raise data
    suffix = extension(data)
    if not suffix:
        raise not_an_image(data)
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=[_FORMATS[suffix][0]])
        width, height = image.size
        if width * height > config.max_pixels:
            raise Image.DecompressionBombError(f"{width}x{height} pixels")
        image.draft(None, (size, size))
        image.load()
        if suffix == ".png" and "transparency" in image.info:
            _scale_transparency(image, depth=data[24])
        orientation = _orientation(image)
        image = _eight_bit(image)
        if (factor := min(image.size) // size) > 1:
            image = image.reduce(factor)
        image = _on_white(image)
    except Image.DecompressionBombError as error:
        raise Unreadable("too_large", f"over images.max_pixels={config.max_pixels}: {error}") from None
    except Image.UnidentifiedImageError:
        raise Unreadable("corrupt", f"the {suffix} header is damaged") from None
    except MemoryError:
        raise  # The machine's fault: a reject would make the dataset depend on where it was built.
    except Exception as error:  # Decoders raise nearly every type on damaged input.
        if "MAX_TEXT" in str(error):
            raise Unreadable(
                "too_large", f"over {PngImagePlugin.MAX_TEXT_MEMORY} bytes of metadata"
            ) from None
        raise Unreadable(
            "truncated" if "truncated" in str(error).lower() else "corrupt", str(error)
        ) from None
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        if orientation >= 5:
            width, height = height, width
    return Decoded(image, width, height, suffix)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show a photo whose metadata is damaged, and so do we.
        return 1


def _scale_transparency(image: Image.Image, depth: int) -> None:
    """Pillow scales a PNG's pixels to 8 bits, but not its transparent colour."""
    colour = image.info["transparency"]
    if image.mode == "L" and colour < 2**depth:
        image.info["transparency"] = colour * 255 // (2**depth - 1)
    elif image.mode == "RGB" and depth == 16:
        image.info["transparency"] = tuple(channel >> 8 for channel in colour)


def _eight_bit(image: Image.Image) -> Image.Image:
    """`image` as L, RGB or RGBA."""
    if image.mode.startswith("I;16"):  # `convert` would clip these to white, not scale them.
        pixels = np.asarray(image)
        grey = (pixels >> 8).astype(np.uint8)
        if "transparency" in image.info:
            grey[pixels == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.mode in ("I", "F"):  # These have no agreed range, so the image's own is used.
        pixels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
        pixels -= pixels.min()
        pixels *= 255 / (pixels.max() or 1)
        return Image.fromarray(pixels.round(out=pixels).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _on_white(image: Image.Image) -> Image.Image:
    """A new RGB image, with none of the file's metadata to be applied a second time."""
    canvas = Image.new("RGB", image.size, "white")
    canvas.paste(image, mask=image if image.mode == "RGBA" else None)
    return canvas
