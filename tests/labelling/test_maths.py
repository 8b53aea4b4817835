"""Properties of the plain functions behind the labels."""

import io

import numpy as np
import pyarrow as pa
import pytest
import worlds
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageEnhance
from scipy import sparse

from autoset.arrays import geometry, halves, matrices
from autoset.arrays.columns import from_matrix, to_matrix
from autoset.arrays.hashing import hash_uniform, shard_of
from autoset.labelling import copies
from autoset.labelling.noise import thresholds
from autoset.labelling.queries import spelling
from autoset.labelling.queries.vocabulary import Vocabulary

small_tables = arrays(np.float32, (6, 5), elements=st.sampled_from([0.0, 0.0, 1.0, 2.0, 3.5]))
phrases = st.lists(st.sampled_from(["hot", "dog", "red", "fox"]), min_size=1, max_size=4).map(" ".join)


@given(small_tables)
def test_top_columns_are_the_largest_and_scatter_undoes_gather(table):
    matrix = sparse.csr_array(table)
    columns = matrices.top_columns(matrix, 5)
    values = matrices.gather(matrix, columns)
    assert (values == -np.sort(-table)).all()
    assert (matrices.scatter(values, columns, 5).toarray() == table).all()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40), st.floats(0.5, 0.999))
def test_the_cut_keeps_as_much_as_the_precision_allows(values, precision):
    values = thresholds.rounded(np.array(values))
    cut = thresholds.cut_for(precision, thresholds.histogram_of(values))
    kept, left = values[values >= cut], values[(values < cut) & (values >= 0.5)]
    assert not len(kept) or thresholds.cautious(kept.mean()) >= precision - 1e-6
    assert not len(left) or thresholds.cautious(values[values >= left.max()].mean()) < precision


@given(st.lists(phrases, max_size=3), st.lists(phrases, min_size=1, max_size=4))
def test_every_word_of_a_query_belongs_to_exactly_one_term(names, queries):
    vocabulary = Vocabulary.of(["hot", "dog", "red", "fox"], {}, names)
    terms, owners = vocabulary.tokens(pa.array(queries))
    for number, query in enumerate(queries):
        own = [vocabulary.terms[term] for term in terms[owners == number]]
        assert " ".join(own) == query
        assert query not in names or own == [query]


def test_typos_and_plurals_are_respelled_but_names_and_codes_are_not():
    counts = {
        "horse": 90,
        "cat": 80,
        "pony": 50,
        "house": 9,
        "hrose": 3,
        "ponies": 2,
        "cot": 2,
        "a380": 9,
        "a330": 1,
    }
    assert {
        word: meant
        for word, meant in spelling.respellings(counts, {"horse", "house", "cat"}).items()
        if word in counts
    } == {"hrose": "horse", "ponies": "pony"}


def test_copies_are_found_and_look_alikes_are_not():
    random = np.random.default_rng(0)
    originals = [worlds.picture(0.3, random, 128) for _ in range(30)]
    originals[2].save(file := io.BytesIO(), "JPEG", quality=60)
    changed = [
        originals[0].resize((70, 70)),
        ImageEnhance.Brightness(originals[1]).enhance(1.05),
        Image.open(file),
    ]
    signatures = copies.signatures(originals + changed)
    rows = np.repeat(np.arange(33), copies.BANDS)
    links = rows[copies.pairs(copies.keys(signatures).ravel(), signatures[rows], strict=False)]
    assert copies.originals(links, 33).tolist() == [*range(30), 0, 1, 2]


@pytest.mark.parametrize("exact_up_to", [10_000, 100])
def test_both_indexes_find_a_vector_itself(monkeypatch, exact_up_to):
    monkeypatch.setattr(geometry, "EXACT_UP_TO", exact_up_to)
    vectors = geometry.unit(np.random.default_rng(0).standard_normal((2000, 16)))
    assert (geometry.nearest(geometry.index(vectors), vectors, 1)[1][:, 0] == np.arange(2000)).all()


def test_an_inverted_index_finds_the_neighbours_of_an_exact_search(monkeypatch):
    monkeypatch.setattr(geometry, "_FOUND_AT_ONCE", 200)
    random = np.random.default_rng(0)
    centres = random.standard_normal((100, 16)).repeat(geometry.EXACT_UP_TO // 100 + 1, 0)
    vectors = geometry.unit(centres + 0.3 * random.standard_normal(centres.shape))
    index, asked = geometry.index(vectors), vectors[::100]
    similarities, rows = geometry.nearest(index, asked, 10)
    assert isinstance(index, geometry.InvertedIndex)
    assert (rows == np.argsort(-asked @ vectors.T)[:, :10]).mean() > 0.99
    assert np.allclose(similarities, geometry.cosines(asked, vectors, rows), atol=1e-5)
    assert geometry.nearest(index, vectors[:0], 10)[1].shape == (0, 10)


def test_an_inverted_index_of_equal_vectors_pads_what_it_cannot_find():
    vectors = np.eye(2, dtype=np.float32)[np.arange(geometry.EXACT_UP_TO + 1).clip(max=1)]
    similarities, rows = geometry.nearest(geometry.index(vectors), vectors[1:3], len(vectors) + 1)
    assert (similarities[:, :8000] == 1).all() and (rows[:, -1] == -1).all()
    assert set(similarities[rows < 0]) == {-1} and len(set(rows[0, :8000])) == 8000


@given(small_tables, small_tables, arrays(int, (6, 3), elements=st.integers(-1, 5)))
def test_some_cells_of_a_product_are_those_of_the_whole(left, right, columns):
    left, right = sparse.csr_array(left), sparse.csr_array(right.T)
    assert np.allclose(matrices.product_at(left, right, columns), matrices.gather(left @ right, columns))


def test_a_missing_neighbour_is_least_similar():
    vectors = np.eye(2, dtype=np.float32)
    similarities, rows = geometry.nearest(geometry.index(vectors), vectors[:1], 3)
    assert (similarities.tolist(), rows.tolist()) == ([[1, 0, -1]], [[0, 1, -1]])


def test_draws_never_change_because_users_splits_rest_on_them():
    ids = pa.array(["007", "7", "猫/1"])
    assert hash_uniform(ids, "split").round(6).tolist() == [0.898648, 0.62776, 0.773846]


@given(st.lists(st.text(), min_size=1, max_size=8), st.integers(1, 50))
def test_an_ids_shard_does_not_depend_on_its_company(ids, shards):
    together = shard_of(pa.array(ids), shards).tolist()
    assert together == [shard_of(pa.array([one]), shards)[0] for one in ids]
    assert all(0 <= shard < shards for shard in together)


@given(arrays(np.float32, (6, 5), elements=st.floats(-1, 1, width=32)), st.integers(0, 5), st.integers(0, 6))
def test_features_come_back_from_any_slice_of_any_chunks_as_numpy_rounds_them(vectors, first, cut):
    stored = from_matrix(halves.narrowed(vectors))
    for column in stored, pa.chunked_array([stored[:cut], stored[cut:]]):
        assert (halves.read(column[first:]) == vectors[first:].astype(np.float16)).all()


@given(st.lists(st.tuples(st.integers(0, 1), phrases, st.integers(1, 999)), min_size=1), st.randoms())
def test_the_order_of_clicks_does_not_show_in_documents(rows, random):
    vocabulary = Vocabulary.of(["hot", "dog", "red", "fox"], {}, ["hot dog"])
    first, second = (
        vocabulary.documents(pa.table([*zip(*order, strict=True)], ["row", "query", "clicks"]), 2).toarray()
        for order in (rows, random.sample(rows, len(rows)))
    )
    assert (first == second).all()


def test_rows_of_unequal_length_make_no_matrix_even_if_their_total_would():
    with pytest.raises(ValueError, match="one length"):
        to_matrix(pa.array([b"a", b"bcd"]), np.uint8)


@given(arrays(int, (4, 3), elements=st.integers(-1, 4)))
def test_groups_hold_the_places_of_each_key_in_order(keys):
    found = [places.tolist() for places in matrices.groups(keys, 5)]
    assert found == [np.flatnonzero(keys == key).tolist() for key in range(5)]


@pytest.mark.parametrize("count", [0, 1, 2500])
def test_working_in_blocks_changes_no_projection_or_cosine(count):
    random = np.random.default_rng(0)
    features, matrix = random.random((count, 6), np.float32), random.random((6, 4), np.float32)
    points, others = geometry.projected(features, matrix[:, 0], matrix), geometry.unit(matrix)
    assert np.allclose(points, geometry.unit((features - matrix[:, 0]) @ matrix), atol=1e-5)
    chosen = random.integers(6, size=(count, 3))
    exact = np.take_along_axis(points @ others.T, chosen, 1)
    assert np.allclose(geometry.cosines(points, others, chosen), exact, atol=1e-5)
