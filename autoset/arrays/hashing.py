"""Chance that depends only on an image's ID, so that it is the same in every run, anywhere."""

import hashlib
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa

type Column = pa.Array | pa.ChunkedArray


def hash_uniform(keys: Column | np.ndarray, purpose: str) -> np.ndarray:
    """A number in [0, 1) for each key, text or whole number. Different purposes are independent."""
    values = keys if isinstance(keys, np.ndarray) else keys.to_numpy(zero_copy_only=False)
    hashes = pd.util.hash_array(values, categorize=False) ^ np.uint64(zlib.crc32(purpose.encode()))
    return (pd.util.hash_array(hashes) >> np.uint64(11)) / 2.0**53


def shard_of(keys: Column | np.ndarray, shards: int) -> np.ndarray:
    """Each shard is a range of hashes, so with twice as many shards, each one splits in two."""
    return (hash_uniform(keys, "shard") * shards).astype(np.int32)


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def table_digest(table: pa.Table) -> str:
    return digest(pd.util.hash_pandas_object(table.to_pandas(), index=False).to_numpy().tobytes())
