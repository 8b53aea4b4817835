"""Each image's place, a number from 0 to 1 that gives its split, and a dataset's memory of those places."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoset import storage
from autoset.arrays.hashing import Column, hash_uniform
from autoset.dataset.format import OWN

PLACES = pa.schema({"key": pa.string(), "place": pa.float64()})
"""A key is an image's ID, or a group's `group_keys`."""
FILE = f"{OWN}/places"
_ROWS = 2_000_000


@dataclass(frozen=True)
class Shares:
    test: float
    val: float

    def splits(self, places: np.ndarray) -> np.ndarray:
        """Test comes first, so that it stays the same when the validation share changes."""
        return np.select([places < self.test, places < self.test + self.val], ["test", "val"], "train")


def group_keys(groups: Column) -> Column:
    """No ID starts with a space."""
    return pc.binary_join_element_wise("", groups, " ")


def is_group(keys: Column) -> Column:
    return pc.starts_with(keys, " ")


def drawn(keys: Column) -> np.ndarray:
    """The place of an image or a group that has no other."""
    return hash_uniform(pc.replace_substring_regex(keys, "^ ", ""), "split")


def note(out: str, name: str) -> str | None:
    """One of the notes that the last build left with the places, if they can be read."""
    try:
        with storage.open_file(f"{out}/{FILE}") as file:
            return pq.read_schema(file).metadata[name.encode()].decode()
    except FileNotFoundError, pa.ArrowInvalid:
        return None


def remembered(out: str) -> Iterator[pa.Table]:
    """The place of every image that was ever kept in `out`, some at a time."""
    if note(out, "basis"):
        with storage.open_file(f"{out}/{FILE}") as file:
            yield from (pa.table(batch) for batch in pq.ParquetFile(file).iter_batches(_ROWS))
        return
    try:  # The first release kept no places, and they may be damaged. The last manifest tells enough.
        config = storage.read_json(f"{out}/run.json")["config"]
        manifest = pq.ParquetFile(storage.open_file(f"{out}/manifest.parquet"))
    except FileNotFoundError, ValueError:
        return
    shares = Shares(config["test_share"], config["val_share"])
    middles = {
        "test": shares.test / 2,
        "val": shares.test + shares.val / 2,
        "train": (1 + shares.test + shares.val) / 2,
    }
    for batch in manifest.iter_batches(_ROWS, columns=["image_id", "group", "split"]):
        places, splits = drawn(pc.coalesce(batch["group"], batch["image_id"])), batch["split"].to_pandas()
        places = np.where(shares.splits(places) == splits, places, splits.map(middles))
        yield of(batch["image_id"], batch["group"], places)


def of(ids: Column, groups: Column, places: np.ndarray) -> pa.Table:
    """The rows that remember some images and their groups."""
    return pa.concat_tables(
        pa.table([keys, places], schema=PLACES) for keys in (ids, group_keys(groups))
    ).drop_null()
