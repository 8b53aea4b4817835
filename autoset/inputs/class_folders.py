"""Folders named after classes: writing a name safely, and reading it back."""

import posixpath
import re
from collections.abc import Callable, Sequence

from autoset.arrays.hashing import digest
from autoset.inputs.queries import normalise_one

_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w([\w .,+&'()-]{0,58}[\w)])?", re.IGNORECASE)


def safe_name(text: str, mixed_case: bool = False) -> str:
    """`text` as a file name on any system. If it has to change, a digest keeps it distinct."""
    if _PLAIN.fullmatch(text) and (mixed_case or (text.isascii() and text == text.lower())):
        return text
    return f"{re.sub(r'[^0-9A-Za-z]+', '_', text)[-40:].strip('_')}~{digest(text.encode())[:12]}"


def class_finder(classes: Sequence[str]) -> Callable[[str], int]:
    """From a path that ends in `<class>/<image>` to that class's place in `classes`, or -1."""
    numbers = {
        normalise_one(spelling): number
        for number, name in enumerate(classes)
        for spelling in (safe_name(name, mixed_case=True), name)
    }
    return lambda path: numbers.get(normalise_one(posixpath.basename(posixpath.dirname(path))), -1)
