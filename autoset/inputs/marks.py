"""Marks: a user's own decisions about single images, and about words."""

import ntpath
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays.hashing import Column, digest
from autoset.errors import UserError, suggest
from autoset.inputs.class_folders import public_id
from autoset.inputs.classes import class_numbers
from autoset.inputs.tables import ID, frames
from autoset.inputs.tables.columns import usual
from autoset.inputs.tables.fields import read_fields
from autoset.storage import versions

_FIELDS = {"image_id": ID} | {n: usual(n) for n in ("label", "mark", "audit", "format", "term", "skipped")}
_PLACE = r"^([/\\]|[A-Za-z]:[/\\]|\w+://)"
"""An ID that is a URL or an absolute path."""


class Mark(NamedTuple):
    image_id: str
    label: str
    right: bool
    """Whether the image is of `label`, or is not."""
    audit: bool
    """Whether this judges a label in the random audit sample, as the audited build gave it.

    The share of these marks that are right is that build's measured precision, whatever a later build did
    with them. Moving an audited image is two marks: an audited wrong one, and a plain right one.
    """
    term: str = ""
    """In place of `image_id`: the mark says whether this word names a kind of `label`."""
    skipped: int = 0
    """How many images of the audit sample were passed over just before this one."""


@frames.accepted
def read(path: storage.AnyPath, classes: Sequence[str]) -> list[Mark]:
    """The marks in a table with `image_id`, `label`, `mark` (right or wrong) and perhaps `audit`.

    A row with a `term` and an empty `image_id` answers a question about a word.
    A later row about the same image and label replaces an earlier one.
    """
    table = read_fields(path, _FIELDS, required=("image_id", "label", "mark"))
    marks: dict[tuple[str, str, str], Mark] = {}
    meant = class_numbers(table["label"].unique(), classes)
    for image_id, label, mark, audit, version, term, skipped in table.itertuples(index=False):
        # pandas writes 1.0 in a column with gaps, as when a user adds rows to the report's.
        version, skipped = version.removesuffix(".0"), skipped.removesuffix(".0")
        versions.check("marks", version or 1, path)  # Only the report writes this column.
        if label not in meant:
            raise UserError(
                f"The marks in {path} name {label!r}, which is no class.{suggest(label, classes)}"
            )
        if mark.lower() not in ("right", "wrong"):
            raise UserError(f"In {path}, {image_id or term!r} is marked {mark!r}. Write right or wrong.")
        if skipped and not skipped.isdecimal():
            raise UserError(f"In {path}, skipped is {skipped!r}. Write a whole number, or leave it empty.")
        name = classes[meant[label]]
        term = "" if image_id else term
        marks.pop((image_id, term, name), None)
        is_right, is_audit = mark.lower() == "right", audit.lower() in ("true", "yes", "1")
        marks[image_id, term, name] = Mark(image_id, name, is_right, is_audit, term, int(skipped or 0))
    return list(marks.values())


def shown_ids(ids: Column) -> pa.Array:
    """IDs as the report shows and saves them: of a URL or an absolute path, the last part and a digest."""
    ids = pa.chunked_array(ids).combine_chunks()
    is_place = pc.match_substring_regex(ids, _PLACE)
    shown = pa.array(map(_shown, ids.filter(is_place).to_pylist()), pa.string())
    return pc.replace_with_mask(ids, is_place, shown)


def _shown(place: str) -> str:
    if (public := public_id(place)) != place:
        return public
    return f"{ntpath.basename(place.partition('?')[0])[-40:]}~{digest(place.encode())[:12]}"


def logged_ids(shown: Sequence[str], logged: Iterable[Column]) -> list[str]:
    """Undo `shown_ids`. `logged` gives the log's IDs in parts, and is read only if some ID needs it."""
    wanted = pa.array(shown, pa.string())
    found: dict[str, str] = {}
    if pc.match_substring_regex(wanted, "~[0-9a-f]{12}$").true_count:
        for ids in logged:
            is_wanted = pc.is_in(short := shown_ids(ids), wanted)
            found |= dict(zip(*(each.filter(is_wanted).to_pylist() for each in (short, ids)), strict=True))
    return [found.get(image_id, image_id) for image_id in shown]


def as_logged(marks: Sequence[Mark], logged: Iterable[Column]) -> list[Mark]:
    ids = logged_ids([mark.image_id for mark in marks], logged)
    return [mark._replace(image_id=image_id) for mark, image_id in zip(marks, ids, strict=True)]
