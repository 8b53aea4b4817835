"""A picture of where attention selected."""

import io
from collections.abc import Iterable, Sequence
from math import ceil

import torch
from PIL import Image, ImageDraw

from autoset import storage
from autoset.models.backbones.backbone import squeezed
from autoset.training.attention.patches import Patches

MOST, COLUMNS, SIDE, CAPTION = 24, 6, 224, 18
PART_COLOURS = "#e69f00", "#56b4e9", "#cc79a7", "#009e73", "#f0e442", "#d55e00"
"""Okabe and Ito's, which colour-blind readers can tell apart."""


def draw(path: str, pictures: Iterable[Image.Image], patches: Patches, captions: Sequence[str]) -> None:
    """Write the first `pictures` as a PNG, with objects boxed in white and each part in its colour."""
    count = min(len(captions), MOST)
    sheet = Image.new("RGB", (min(count, COLUMNS) * SIDE, ceil(count / COLUMNS) * (SIDE + CAPTION)), "white")
    for row, picture in zip(range(count), pictures, strict=False):
        tile = Image.new("RGB", (SIDE, SIDE + CAPTION), "white")
        tile.paste(squeezed(picture, SIDE))
        pen = ImageDraw.Draw(tile)
        for box in _pixels(patches.object_boxes[row, patches.kept[row]]):
            pen.rectangle(box, outline="black", width=4)
            pen.rectangle(box, outline="white", width=3)
        for part, box in enumerate(_pixels(patches.part_boxes[row])):
            pen.rectangle(box, outline=PART_COLOURS[part % len(PART_COLOURS)], width=2)
        pen.text((3, SIDE + 2), captions[row], "black", font_size=12)
        sheet.paste(tile, (row % COLUMNS * tile.width, row // COLUMNS * tile.height))
    sheet.save(file := io.BytesIO(), "PNG")
    storage.write_bytes(path, file.getvalue())


def _pixels(boxes: torch.Tensor) -> list[list[float]]:
    return (boxes * (SIDE - 1)).round().tolist()
