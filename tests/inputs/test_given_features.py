"""Embeddings that the user brings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from autoset.config import Config
from autoset.errors import UserError
from autoset.inputs import embeddings
from autoset.pipeline.sources import Given
from autoset.pipeline.stages import ingest


def rows(*given):
    return pa.table([*zip(*given, strict=True)], ["image_id", "rank", "features"])


def test_an_id_takes_its_closest_spelling_and_may_repeat_it():
    given = rows(
        ("a", 1, b"far"), ("x", 0, b"1"), ("a", 0, b"A"), ("x", 0, b"2"), ("c", 2, b"C"), ("a", 0, b"A")
    )
    assert embeddings.one_each(pa.array(["c", "b", "a"]), given).to_pylist() == [b"C", None, b"A"]


def test_two_embeddings_for_one_spelling_are_refused():
    with pytest.raises(UserError, match="two different embeddings for 'b'"):
        embeddings.one_each(pa.array(["a", "b"]), rows(("a", 0, b"A"), ("b", 1, b"1"), ("b", 1, b"2")))


def test_large_features_get_more_shards_however_small_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_BYTES_PER_SHARD", 20_000)
    log = pd.DataFrame({"image_id": [f"{n}" for n in range(100)], "query": "dog", "clicks": 1})

    def shards(size):
        features = log[["image_id"]].assign(embedding=[*np.random.default_rng(0).random((100, size))])
        return ingest.count_shards(Given.of(log, None, features).plan(str(tmp_path), Config()))

    assert shards(4) == 1 and shards(200) >= 8
