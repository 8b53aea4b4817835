"""A bounded, repeatable sample of each class, from tables too many to hold at once."""

from collections.abc import Iterable
from functools import reduce

import pyarrow as pa

from autoset.arrays.hashing import hash_uniform


def per_class(parts: Iterable[pa.Table], column: str, limit: int) -> pa.Table:
    """At most `limit` rows for each value of `column`, drawn by `image_id` and in the order of the draw."""

    def trim(table: pa.Table) -> pa.Table:
        table = table.take(hash_uniform(table["image_id"], "per class").argsort(kind="stable"))
        labels = table[column].to_pandas()
        return table.filter((labels.groupby(labels).cumcount() < limit).to_numpy())

    return reduce(lambda kept, part: trim(pa.concat_tables([kept, part])), map(trim, parts))
