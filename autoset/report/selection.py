"""Choosing the few images that the report shows, a shard at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import digest, hash_uniform
from autoset.inputs.marks import Mark

AUDIT_SIZE = 200
"""Enough to place a precision near 95% within about three points."""
_LATEST_MARKS = 200
_FEWEST, _MOST, _MOST_SURE = 2, 24, 8
"""Images of one class in one gallery. The surest are all alike, so one row of them will do."""
_LINKS = 8000
"""Exported files in one gallery, over all classes."""
_THUMBNAILS = 640, 4000
"""The least and the most to embed. Between them they follow the size of the build, and so does their cost."""


@dataclass(frozen=True)
class Selection:
    """Galleries of images. Each is drawn per `subject`: the class under which an image is listed."""

    kept_depth: int
    dropped_depth: int
    """How many images of a class one gallery holds."""
    marks: Sequence[Mark]

    @classmethod
    def sized(cls, classes: int, images: int, linked: bool, marks: Sequence[Mark]) -> Selection:
        """`linked` says that kept images need no thumbnail."""
        thumbnails = np.clip(images // 50, *_THUMBNAILS)
        shares = (_LINKS, thumbnails) if linked else (thumbnails // 4, thumbnails // 4)
        kept, dropped = np.clip(np.array(shares) // classes, _FEWEST, _MOST).tolist()
        return cls(kept, dropped, marks)

    def narrow(self, table: pa.Table) -> pa.Table:
        """The rows that some gallery shows. Narrowing the parts first leaves the same rows of the whole."""
        return table.take(np.unique(np.concatenate(list(self.galleries(table).values()))))

    def galleries(self, table: pa.Table) -> dict[str, np.ndarray]:
        """The rows of each gallery, in order within a class."""
        subject, outcome = table["subject"].to_numpy(), table["outcome"]
        confidence, similarity = (
            table[name].fill_null(0).to_numpy() for name in ("confidence", "similarity")
        )
        kept = table["reason"].is_null().to_numpy()
        unmarked = kept & pc.not_equal(outcome, "marked").to_numpy()
        moved = unmarked & pc.not_equal(outcome, "clicked").to_numpy()
        # New marks give a new draw: what is left over from an audited sample is no longer random.
        chance = hash_uniform(table["image_id"], f"audit {digest(repr(list(self.marks)).encode())}")
        surest, together = np.lexsort((chance, -similarity, -confidence)), np.zeros(len(table), int)
        latest = pa.array([mark.image_id for mark in self.marks[-_LATEST_MARKS:]], pa.string())
        kinds = pc.dictionary_encode(outcome.combine_chunks()).indices.to_numpy()

        def first(order: np.ndarray, wanted: np.ndarray, among: np.ndarray, depth: int) -> np.ndarray:
            rows = order[wanted[order]]
            return rows[_turns(among[rows]) < depth]

        def varied(wanted: np.ndarray, depth: int) -> np.ndarray:
            """Outcomes take turns, so that a common one does not crowd out the others."""
            rows = surest[wanted[surest]]
            turns = _turns(subject[rows] * len(table) + kinds[rows])
            return first(rows[np.argsort(turns, kind="stable")], wanted, subject, depth)

        return {
            "surest": first(surest, unmarked, subject, min(self.kept_depth, _MOST_SURE)),
            "near": first(surest[::-1], unmarked, subject, self.kept_depth),
            "relabelled": varied(moved, self.kept_depth),
            "dropped": varied(~kept & (subject >= 0), self.dropped_depth),
            "audit": first(np.argsort(chance), unmarked, together, AUDIT_SIZE),
            "marked": np.flatnonzero(columns.rows_of(table["image_id"], latest) >= 0),
        }


def with_subjects(decisions: pa.Table, names: Sequence[str]) -> pa.Table:
    """Add `outcome` (the reason, or else the origin) and `subject` (a `label_id`, or -1).

    A dropped image is listed under its best guess if that is a near miss, and otherwise under the class that
    it was clicked for. One that has nothing to do with any class stays out of the report.
    """
    plausible = pc.and_(
        pc.greater_equal(decisions["confidence"], 0.25), pc.not_equal(decisions["reason"], "no_class_query")
    )
    guessed = pc.or_(decisions["reason"].is_null(), plausible.fill_null(False))
    subject = columns.rows_of(pc.if_else(guessed, decisions["label"], decisions["clicked"]), pa.array(names))
    outcome = pc.coalesce(decisions["reason"], decisions["origin"])
    return columns.with_columns(decisions, subject=subject.astype(int), outcome=outcome)


def _turns(keys: np.ndarray) -> np.ndarray:
    """How many times each key has come before."""
    return pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()
