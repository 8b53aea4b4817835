"""Decoded images for many epochs."""

import tempfile

import numpy as np

from autoset.config.images import ImagesConfig
from autoset.features import extract
from autoset.models.backbones.backbone import squeezed


def stack(
    images: extract.Contents, most: int, size: int, config: ImagesConfig, unreadable: list[tuple[str, str]]
) -> tuple[list[str], np.ndarray]:
    """The names of the readable images, and their (images, size, size, 3) bytes.

    These are in a temporary file, so a large set takes disk rather than memory.
    """
    with tempfile.TemporaryFile() as file:
        pixels, names = np.memmap(file, np.uint8, "w+", shape=(most, size, size, 3)), list[str]()
    for batch, pictures in extract.decoded(images, size, config, unreadable, "decode"):
        pixels[len(names) :][: len(batch)] = [np.asarray(squeezed(picture, size)) for picture in pictures]
        names += batch
    return names, pixels[: len(names)]
