"""Photos in whatever form a program has them."""

import io
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from autoset import storage
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs.images import Unreadable, decode, load_all

type Photo = storage.AnyPath | bytes | bytearray | memoryview | Image.Image | np.ndarray
type Content = bytes | Image.Image | Unreadable
"""A file's bytes, or upright RGB pixels."""


def named(photos: Photo | Iterable[Photo], config: ImagesConfig) -> Iterator[tuple[str | int, Content]]:
    """A file is named by the path that leads to it, and any other photo by its place in `photos`."""
    for place, photo in enumerate(_each(photos)):
        if isinstance(photo, str | os.PathLike):
            source = storage.absolute(photo)
            for name, content in load_all(source, config):
                is_file = source.endswith(name) and not os.path.isdir(source)
                yield source if is_file else f"{source.rstrip('/')}/{name}", content
        elif isinstance(photo, bytes | bytearray | memoryview):
            yield place, bytes(photo)
        else:
            yield place, _content(photo if isinstance(photo, Image.Image) else _from_array(photo), config)


def picture(content: Content, size: int, config: ImagesConfig) -> Image.Image | Unreadable:
    try:
        return content if isinstance(content, Image.Image) else decode(content, size, config).image
    except Unreadable as error:
        return error


def _each(photos: Any) -> Iterable[Any]:
    if hasattr(photos, "__array__") and (array := np.asarray(photos)).dtype.kind not in "OSTU":
        return array if array.ndim == 4 or not len(np.atleast_1d(array)) else [array]
    is_one = isinstance(photos, str | bytes | bytearray | memoryview) or not isinstance(photos, Iterable)
    return [photos] if is_one else photos


def _from_array(given: Any) -> Image.Image:
    pixels = np.asarray(given)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    # Floats may run to 1 or to 255, or be normalised, and a wrong guess would give wrong labels in silence.
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        found = f"{pixels.dtype} of shape {pixels.shape}" if pixels.ndim else type(given).__name__
        raise UserError(
            "A photo is a path, a file's bytes, a PIL image, or a uint8 array of height × width × 3 (RGB), "
            f"not {found}."
        )
    return Image.fromarray(pixels)


def _content(image: Image.Image, config: ImagesConfig) -> Content:
    if not 0 < image.width * image.height <= config.max_pixels:
        reason = "too_large" if min(image.size) else "empty"
        return Unreadable(reason, f"{image.width}x{image.height} pixels")
    try:
        image = ImageOps.exif_transpose(image)  # Also a copy, so the caller may close or change its own.
        if image.mode == "RGB" and not image.has_transparency_data:
            return image
        # `decode` knows what to do about transparency and deep pixels.
        image = image.convert("RGBA") if image.has_transparency_data and image.mode != "I;16" else image
        image.save(file := io.BytesIO(), "TIFF", compression="raw")
    except (
        OSError,
        ValueError,
        SyntaxError,
    ) as error:  # Pillow reads a file only when its pixels are needed.
        return Unreadable("corrupt", str(error))
    return file.getvalue()
