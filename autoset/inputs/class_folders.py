"""Folders named after classes: writing a name safely, and reading it back."""

import posixpath
import re
from collections.abc import Callable, Sequence

from autoset.arrays.hashing import digest
from autoset.inputs.queries import normalise_one

_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w([\w .,+&'()-]{0,58}[\w)])?", re.IGNORECASE)
_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?![^-._ 0-9])|^(?=__)"
)
_URL = re.compile(r"https?://[^/?#]*([^?#;]*)", re.IGNORECASE)


def safe_name(text: str, mixed_case: bool = False) -> str:
    """`text` as a file name on any system. If it has to change, a digest keeps it distinct."""
    if _PLAIN.fullmatch(text) and (mixed_case or (text.isascii() and text == text.lower())):
        return text
    return f"{re.sub(r'[^0-9A-Za-z]+', '_', text)[-40:].strip('_')}~{digest(text.encode())[:12]}"


def class_folder(name: str) -> str:
    """Hugging Face would take test/train/ for training images, and skip __x/. A tilde stops both."""
    return _SPLIT_WORD.sub(r"\g<0>~", safe_name(name, mixed_case=True))


def public_id(image_id: str) -> str:
    """A URL may hold a token or a password, so only its last part is shown, with a digest of the whole."""
    if not (url := _URL.match(image_id)):
        return image_id
    return f"{posixpath.basename(url[1])[-40:]}~{digest(image_id.encode())[:12]}"


def file_name(image_id: str) -> str:
    """Without an extension. Hugging Face also takes a file called test_1 for a test image."""
    return _SPLIT_WORD.sub(r"\g<0>~", safe_name(public_id(image_id)))


def class_finder(classes: Sequence[str]) -> Callable[[str], int]:
    """From a path that ends in `<class>/<image>` to that class's place in `classes`, or -1."""
    numbers = {
        normalise_one(spelling): number
        for number, name in enumerate(classes)
        for spelling in (safe_name(name, mixed_case=True), name)
    }
    return lambda path: numbers.get(normalise_one(posixpath.basename(posixpath.dirname(path))), -1)
