"""Under which class an image is listed, which images are audited, and which get a thumbnail first."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import digest, hash_uniform
from autoset.inputs.marks import Mark

AUDIT_SIZE = 200
"""Enough to place a precision near 95% within about three points."""


def with_subjects(decisions: pa.Table, names: Sequence[str], marks: Sequence[Mark] = ()) -> pa.Table:
    """Add `outcome` (the reason, or else the origin), `is_marked` and `subject` (a `label_id`, or -1).

    A dropped image is listed where its user will look for it: under the class that it was marked for, or else
    its best guess if that is a near miss, or else the class that it was clicked for.
    """
    said = {mark.image_id: mark.label for mark in sorted(marks, key=lambda mark: mark.right)}
    rows = columns.rows_of(decisions["image_id"], pa.array(said, pa.string()))
    marked = columns.take(pa.array(said.values(), pa.string()), rows)
    label, reason = decisions["label"], decisions["reason"]
    plausible = pc.and_(
        pc.greater_equal(decisions["confidence"], 0.25), pc.not_equal(reason, "no_class_query")
    )
    dropped = pc.coalesce(marked, pc.if_else(plausible, label, None), decisions["clicked"])
    subject = columns.rows_of(pc.if_else(reason.is_null(), label, dropped), pa.array(names))
    outcome = pc.coalesce(reason, decisions["origin"])
    return columns.with_columns(decisions, subject=subject.astype(int), outcome=outcome, is_marked=rows >= 0)


def audit_sample(table: pa.Table, marks: Sequence[Mark]) -> pa.Table:
    """The sample of the parts' samples is that of the whole."""
    table = table.filter(pc.field("reason").is_null() & (pc.field("outcome") != "marked"))
    # New marks give a new draw: what is left over from an audited sample is no longer random.
    chance = hash_uniform(table["image_id"], f"audit {digest(repr(list(marks)).encode())}")
    return table.take(np.argsort(chance)[:AUDIT_SIZE])


def first_seen(table: pa.Table, rows: np.ndarray) -> np.ndarray:
    """`rows`, the marked ones first. Then the classes take turns, each from the top of its two lists."""
    kept, subject = table["reason"].is_null().to_numpy(), table["subject"].to_numpy()
    is_guess = pc.equal(table["label_id"], table["subject"]).fill_null(False).to_numpy()
    confidence = table["confidence"].fill_null(0).to_numpy() * is_guess
    rows = rows[np.argsort(np.where(kept, confidence, -confidence)[rows], kind="stable")]
    turns = pd.Series(rows).groupby((2 * subject + kept)[rows], sort=False).cumcount().to_numpy()
    return rows[np.lexsort((turns, ~table["is_marked"].to_numpy()[rows]))]
