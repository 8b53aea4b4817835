"""Rows of small pictures with titles, as one PNG."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from autoset import storage
from autoset.errors import UserError
from autoset.models.zsl.image_gan import SIDE

GAP, LINE = 4, 18
SOFTWARE = "autoset"
"""In a sheet's metadata, which is how a later one knows that it may take its place."""


class Row(NamedTuple):
    title: str
    pictures: Sequence[np.ndarray | None]
    """Each (SIDE, SIDE, 3). None leaves a space."""
    framed: Sequence[int] = ()
    """The places of pictures that get a green frame."""


def check(out: storage.AnyPath) -> str:
    """The full path of `out`, provided that it is new or an earlier sheet."""
    path = storage.absolute(out)
    if not path.lower().endswith(".png"):
        raise UserError(f"The pictures are written as one PNG file, so --out {out} must end in .png.")
    if storage.exists(path):
        try:
            ours = Image.open(io.BytesIO(storage.read_bytes(path)), formats=["PNG"]).info.get("Software")
        except OSError:
            ours = None
        if ours != SOFTWARE:
            raise UserError(f"{path} is there already, and autoset did not draw it. Choose another --out.")
    return path


def write(path: str, rows: Sequence[Row]) -> None:
    font, cell = ImageFont.load_default(12), SIDE + GAP
    titles = [" ".join(row.title.split())[:160] for row in rows]
    width = max(cell * max(len(row.pictures) for row in rows), int(max(map(font.getlength, titles))) + GAP)
    sheet = Image.new("RGB", (GAP + width, len(rows) * (LINE + cell)), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (title, row) in enumerate(zip(titles, rows, strict=True)):
        top = number * (LINE + cell) + LINE
        pen.text((GAP, top - GAP), title, "black", font, anchor="ls")
        for place, picture in enumerate(row.pictures):
            left = GAP + place * cell
            if picture is not None:
                sheet.paste(Image.fromarray(picture), (left, top))
            if place in row.framed:
                pen.rectangle((left - 1, top - 1, left + SIDE, top + SIDE), outline="limegreen", width=3)
    metadata = PngInfo()
    metadata.add_text("Software", SOFTWARE)
    sheet.save(file := io.BytesIO(), "PNG", pnginfo=metadata)
    try:
        storage.write_bytes(path, file.getvalue())
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise UserError(f"Cannot write to {path} ({error}). Choose another --out.") from None
