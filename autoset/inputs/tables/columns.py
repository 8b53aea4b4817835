"""Find columns by their usual names."""

import re
import unicodedata
from collections.abc import Sequence

from autoset.errors import UserError, suggest

Names = tuple[frozenset[str], ...]
"""Usual names as `key` spells them, in groups from the surest to the vaguest."""


def key(name: str) -> str:
    """The same for "Image ID", "image_id" and "imageId"."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def usual(*groups: str) -> Names:
    return tuple(frozenset(map(key, group.split())) for group in groups)


def _of_image(*endings: str) -> str:
    return " ".join(
        f"{image}_{end}" for image in ("image", "img", "photo", "picture", "pic") for end in endings
    )


ID = usual(
    _of_image("id", "key"),
    _of_image("", "name", "hash") + " asset_id media_id",
    "item_id product_id doc_id document_id sku object_id clicked_doc_id clicked_item_id result_id",
    "id key",
)
LOCATION = usual(
    "photo_image_url",  # Beside it, Unsplash's photo_url is a web page.
    _of_image("url", "uri", "path", "file", "file_name", "link", "src", "location") + " murl media_url",
    "path file_path file file_name",
    "url uri",
    "link src thumbnail thumbnail_url",
)


def find(columns: Sequence[str], names: Names, path: str, setting: str | None = None) -> str | None:
    """The column of `path` with the surest of `names`, if any. A tie is for the user to settle."""
    for group in names:
        # A repeated name was made distinct by `name_columns`, and is a tie all the same.
        found = [column for column in columns if key(re.sub(r" \(column \d+\)$", "", column)) in group]
        if len(found) > 1:
            advice = f"Choose one with --set {setting}=NAME." if setting else "Rename all but one."
            raise UserError(f"In {path}, the columns {found} could mean the same. {advice}")
        if found:
            return found[0]
    return None


def pick(columns: Sequence[str], given: str, path: str, setting: str) -> str:
    """The column of `path` that `setting` gives by name, in any letter case, or by position from 1."""
    if given in columns:
        return given
    if given.isdecimal() and 1 <= int(given) <= len(columns):
        return columns[int(given) - 1]
    if found := find(columns, (frozenset([key(given)]),), path, setting):
        return found
    raise UserError(f"{setting} is {given!r}, but {path} has {list(columns)}.{suggest(given, columns)}")


def name_columns(header: Sequence[str]) -> tuple[str, ...]:
    """A distinct name for each cell of a header."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip() or str(position)
        names[f"{name} (column {position})" if name in names else name] = None
    return tuple(names)
