"""Marks: a user's own decisions about single images."""

from collections.abc import Sequence
from typing import NamedTuple

from autoset import storage
from autoset.errors import UserError, suggest
from autoset.inputs.classes import class_numbers
from autoset.inputs.tables import ID, frames
from autoset.inputs.tables.columns import usual
from autoset.inputs.tables.fields import read_fields
from autoset.storage import versions

_FIELDS = {"image_id": ID, **{name: usual(name) for name in ("label", "mark", "audit", "format", "term")}}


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


@frames.accepted
def read(path: storage.AnyPath, classes: Sequence[str]) -> list[Mark]:
    """The marks in a table with `image_id`, `label`, `mark` (right or wrong) and perhaps `audit`.

    A row with a `term` and an empty `image_id` answers a question about a word.
    A later row about the same image and label replaces an earlier one.
    """
    table = read_fields(path, _FIELDS, required=("image_id", "label", "mark"))
    marks: dict[tuple[str, str, str], Mark] = {}
    meant = class_numbers(table["label"].unique(), classes)
    for image_id, label, mark, audit, version, term in table.itertuples(index=False):
        versions.check("marks", version or 1, path)  # Only the report writes this column.
        if label not in meant:
            raise UserError(
                f"The marks in {path} name {label!r}, which is no class.{suggest(label, classes)}"
            )
        if mark.lower() not in ("right", "wrong"):
            raise UserError(f"In {path}, {image_id or term!r} is marked {mark!r}. Write right or wrong.")
        name = classes[meant[label]]
        term = "" if image_id else term
        marks.pop((image_id, term, name), None)
        marks[image_id, term, name] = Mark(
            image_id, name, mark.lower() == "right", audit.lower() in ("true", "yes", "1"), term
        )
    return list(marks.values())
