"""Inputs whose cost could grow faster than their size. `test_kills` runs these in a process under caps."""

import resource
from itertools import islice

import numpy as np
import pyarrow as pa
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from autoset.arrays import geometry
from autoset.inputs.queries import normalise
from autoset.labelling.queries import spelling
from autoset.labelling.queries.vocabulary import Vocabulary, as_terms

LENGTH = 100_000
"""At this length, a quadratic step takes gigabytes or minutes."""


def within_cpu(seconds, function):
    """Processor time, which a busy machine does not use up."""
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    function()


@settings(
    max_examples=10, derandomize=True, database=None, deadline=None, phases=[Phase.explicit, Phase.generate]
)
@given(st.text("ab1 +#'-é猫ก😀\u0300\u0315\u0f73\u200b", min_size=1, max_size=4))
@example("a")
@example("\u0315\u0300")
def _long_queries(unit):
    long = unit * (LENGTH // len(unit))
    queries = normalise(pa.array([long, f"cat {long}", f"{long}s"] * 2))
    words = list(dict.fromkeys(word for term in as_terms(queries.to_pylist()) for word in term.split()))
    respelled = spelling.respellings(dict.fromkeys(words, 2), {"cat"})
    vocabulary = Vocabulary.of(words, respelled, ["cat"]).with_phrases(queries)
    assert vocabulary.holds(queries)[[1, 4]].sum() >= 2


def long_queries():
    """Hypothesis's wrapper cannot be pickled."""
    _long_queries()


def words_that_are_all_alike():
    letters = (letter for letter in map(chr, range(0x3400, 0x30000)) if letter.isalpha())
    counts = {f"abc{letter}": 9 for letter in islice(letters, spelling.MAX_WORDS)}
    assert spelling.respellings(counts | {"abcz": 1}, ()).keys() == {"abcz"}


def few_embeddings_at_the_widest():
    points = np.random.default_rng(0).standard_normal((45, 8192), np.float32)
    assert np.isfinite(points @ geometry.whitening(points.T @ points, len(points), 1.0)).all()
