"""How much a log's clicks weigh, given who made them and how often the images were shown.

A table of clicks has an image's ID or `row`, `query` and `clicks`. From a log with people it also has
`weight`, and the lowest and highest of their hashes. From one with impressions it has `expected`: the clicks
that an average image would have had in the same places.
"""

import numpy as np
import pyarrow as pa

from autoset.arrays import columns

CLICKS = pa.schema({"image_id": pa.string(), "query": pa.string(), "clicks": pa.int64()})
_POOLING = {"clicks": "sum", "weight": "sum", "expected": "sum", "first_person": "min", "last_person": "max"}
_MOST_ACTIVE = 1000
_BUSY = 4
"""A person counts for less from this many times the clicks of the upper quartile."""
_PRIOR_SHOWINGS = 20


def pooled(rows: pa.Table, by: str) -> pa.Table:
    """One row for each `by` and query."""
    sums = [(name, how) for name, how in _POOLING.items() if name in rows.column_names]
    summed = rows.group_by([by, "query"], use_threads=False).aggregate(sums)
    return summed.rename_columns([by, "query", *(name for name, _ in sums)])


def weights(clicks: pa.Table) -> np.ndarray:
    return clicks["weight" if "weight" in clicks.column_names else "clicks"].to_numpy()


def rates(clicks: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Clicks per showing at each position, the last being none. Zeros if showings tell nothing."""
    if not 0 < clicks.sum() < shown.sum():
        return np.zeros(len(shown))
    overall = clicks.sum() / shown.sum()
    if abs(clicks[-1] / clicks.sum() - shown[-1] / shown.sum()) > 0.5:  # Only one of the two has positions.
        return np.full(len(shown), overall)
    return np.minimum((clicks + _PRIOR_SHOWINGS * overall) / (shown + _PRIOR_SHOWINGS), 1)


def per_person(rows: pa.Table) -> tuple[pa.Table, list[int]]:
    """Rows in which a person has one click to give each image, and a histogram of people's `activity`.

    `rows` must hold all of a person's events. Those of person 0, who is anyone, stay as they are.
    """
    sums = [(name, "sum") for name in ("clicks", "expected") if name in rows.column_names]
    keys = ["person", "image_id", "query"]
    rows = rows.group_by(keys, use_threads=False).aggregate(sums).rename_columns(keys + [n for n, _ in sums])
    hashes = rows["person"].to_numpy()
    person, image = (rows[key].combine_chunks().dictionary_encode().indices.to_numpy() for key in keys[:2])
    most = np.where(hashes > 0, 1, np.inf)
    capped = {name: np.minimum(rows[name].to_numpy(), most) for name, _ in sums}
    clicks = capped.pop("clicks")
    pair = pa.array(person.astype(np.int64) << 32 | image).dictionary_encode().indices.to_numpy()
    weight = clicks / np.where(hashes > 0, np.maximum(np.bincount(pair, clicks)[pair], 1), 1)
    activity = np.bincount(person, weight * (hashes > 0)).round().astype(np.int32)
    typed = pa.array(hashes, mask=(hashes == 0) | (clicks == 0))
    found = {
        "clicks": clicks.astype(np.int64),
        "weight": weight,
        "activity": activity[person],
        "first_person": typed,
    }
    table = columns.with_columns(rows.drop_columns("person"), **capped, **found)
    return table, np.bincount(np.minimum(activity, _MOST_ACTIVE), minlength=_MOST_ACTIVE + 1).tolist()


def without_bots(rows: pa.Table, histogram: list[int]) -> pa.Table:
    """The rows of `per_person`, with a weight of (usual / activity)² on those of unusually busy people."""
    people = np.cumsum(histogram[1:])
    quartile = np.searchsorted(people, 0.75 * people[-1]) + 1
    usual = _BUSY * quartile if quartile < _MOST_ACTIVE else np.inf
    trust = np.minimum(usual / np.maximum(rows["activity"].to_numpy(), 1), 1) ** 2
    scaled = {
        name: rows[name].to_numpy() * trust for name in ("weight", "expected") if name in rows.column_names
    }
    return columns.with_columns(rows.drop_columns("activity"), **scaled, last_person=rows["first_person"])
