"""Image IDs, and the other spellings that they take on their way through spreadsheets and shells."""

import unicodedata
from collections.abc import Callable, Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays.hashing import Column


def as_text(column: Column) -> Column:
    """Null stays null, and so does a fraction."""
    if pa.types.is_floating(column.type):
        # pandas turns whole numbers into floats when one is missing, and Arrow would spell them 1e+10.
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less_equal(pc.abs(column), 2.0**53))
        column = pc.if_else(whole, column, None).cast(pa.int64())
    return column.cast(pa.string())


def _accents(form: str) -> Callable[[pa.Array], pa.Array]:
    def respell(ids: pa.Array) -> pa.Array:
        accented = pc.invert(pc.string_is_ascii(ids)).fill_null(False)
        texts = [unicodedata.normalize(form, text) for text in ids.filter(accented).to_pylist()]  # type: ignore[arg-type]
        return pc.replace_with_mask(ids, accented, pa.array(texts, pa.string()))

    return respell


def _replacing(pattern: str, replacement: str) -> Callable[[pa.Array], pa.Array]:
    return lambda ids: pc.replace_substring_regex(ids, pattern, replacement)


_TOUCHES = {
    "float": (r"^\d+\.0$", _replacing(r"^(\d+)$", r"\1.0")),
    "dot": (r"^\./", _replacing(r"^(.)", r"./\1")),
    "backslash": (r"\\", _replacing("/", r"\\")),
    "decomposed": (r"[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}]", _accents("NFD")),
}
"""How to recognise each, and how to do the same to an ID."""


def touches(ids: pa.Array) -> tuple[str, ...]:
    """What seems to have been done to some of a log's `ids`."""
    return tuple(
        name for name, (sign, _) in _TOUCHES.items() if pc.match_substring_regex(ids, sign).true_count
    )


def spellings(ids: Column, touched: Collection[str]) -> Iterator[pa.Array]:
    """`ids`, and then each other way in which the log may spell them, with null where that is no other."""
    yield (ids := pa.chunked_array(ids).combine_chunks())
    others = [_accents("NFC")(pc.replace_substring_regex(ids, r"^\./|^(\d+)\.0$", r"\1"))]
    for name in sorted(set(touched)):
        others += [_TOUCHES[name][1](each) for each in others]
    yield from (pc.if_else(pc.equal(each, ids), None, each) for each in others)
