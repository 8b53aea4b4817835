"""What is done another way once it is large."""

import numpy as np
import pyarrow as pa
import pytest

from autoset.arrays import columns, geometry


@pytest.mark.parametrize(("count", "tolerance"), [(20, 1e-4), (500, 0.1)])
def test_wide_features_are_whitened_like_narrow_ones(monkeypatch, count, tolerance):
    random = np.random.default_rng(0)
    points, others = (random.normal(size=(n, 100)) / np.arange(1, 101) for n in (count, 50))

    def cosines():
        whitened = geometry.unit(others @ geometry.whitening(points.T @ points, count, 0.3))
        return whitened @ whitened.T

    exact = cosines()
    monkeypatch.setattr(geometry, "_WIDEST", 64)
    monkeypatch.setattr(geometry, "_DIRECTIONS", 32)
    assert 0 < np.abs(cosines() - exact).max() < tolerance


def test_a_term_too_rare_to_have_a_meaning_stays_zero():
    assert geometry.unit(np.float16([[0, 0], [0, 300]])).tolist() == [[0, 0], [0, 1]]


def test_rows_are_taken_from_more_text_than_one_array_holds():
    chunk = pa.array([f"{number:04}" + "x" * 2**16 for number in range(1024)])
    table = pa.table({"file": pa.chunked_array([chunk] * 33), "number": np.arange(33 * 1024)})
    assert sum(part.nbytes for part in table["file"].chunks) > 2**31
    rows = np.array([33 * 1024 - 1, 5, 2048, 5])
    taken = columns.take_large(table, rows)
    assert taken.schema == table.schema and taken["number"].to_pylist() == rows.tolist()
    assert [text[:4] for text in taken["file"].to_pylist()] == ["1023", "0005", "0000", "0005"]


def test_a_large_result_comes_in_chunks(monkeypatch):
    monkeypatch.setattr(columns, "_ROWS_PER_CHUNK", 7)
    table = pa.concat_tables(pa.table({"name": [f"{part}-{n}" for n in range(part)]}) for part in range(1, 9))
    for rows in np.random.default_rng(0).permutation(len(table)), np.zeros(0, int):
        taken = columns.take_large(table, rows)
        assert taken == table.take(rows) and all(len(chunk) <= 7 for chunk in taken["name"].chunks)
