"""Text in the learned space: `autoset words`, and the vectors that search uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from rapidfuzz import process
from rapidfuzz.distance import OSA
from scipy import special

from autoset import storage
from autoset.arrays import geometry
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.inputs.queries import normalise
from autoset.labelling.queries.concepts import DESCRIBES
from autoset.labelling.queries.vocabulary import as_terms, spelled
from autoset.models.text import embed_texts

_STAND_INS = 5


class NearTerm(NamedTuple):
    term: str
    similarity: float
    images: int
    """How many of the images that the build learned from were clicked under it."""
    role: str
    """The class or rival that it means, or "describes" or "vague"."""


def words(dataset: storage.AnyPath, word: str, *, top: int = 15) -> list[NearTerm]:
    """The terms whose images look most like those of `word`, nearest first."""
    built = BuiltDataset(dataset)
    [vector], space, lexicon = text_vectors(built, [word]), built.space, built.lexicon
    if not vector.any():
        raise UserError(f"{word!r} has no letters or digits.")
    seen = np.flatnonzero(space.images)
    similarities, rows = geometry.nearest(
        geometry.index(space.among_terms(space.vectors[seen])),
        space.among_terms(vector[None]),
        min(top, len(seen)),
    )

    def role(concept: int) -> str:
        if concept < 0:
            return "describes" if concept == DESCRIBES else "vague"
        return (
            f"class {built.classes[concept].name}"
            if concept < len(built.classes)
            else f"rival {lexicon.name(concept)}"
        )

    return [
        NearTerm(
            spelled(lexicon.vocabulary.terms[term]),
            float(similarity),
            int(space.images[term]),
            role(lexicon.concepts.of_term[term]),
        )
        for similarity, term in zip(similarities[0], seen[rows[0]], strict=True)
    ]


def text_vectors(dataset: BuiltDataset, texts: Sequence[str]) -> np.ndarray:
    """A unit vector for each text, or zeros for one without words.

    A word that the log lacks is taken for a typo if it is one edit from a known word. Otherwise the terms
    nearest to it in meaning stand in for it.
    """
    vocabulary, space = dataset.lexicon.vocabulary, dataset.space
    queries = as_terms(normalise(pa.array(texts, pa.string())))
    unknown = (
        {w for query in queries for w in query.split()}
        - vocabulary.number.keys()
        - vocabulary.respelled.keys()
    )
    meant = {
        word: near[0]
        for word in unknown
        if len(word) >= 4
        and word.isalpha()
        and (near := process.extractOne(word, vocabulary.words, scorer=OSA.distance, score_cutoff=1))
    }
    queries = [" ".join(meant.get(word, word) for word in query.split()) for query in queries]
    each_once = pa.table(
        {
            "row": np.arange(len(queries)),
            "query": pa.array(queries, pa.string()),
            "clicks": np.ones(len(queries)),
        }
    )
    documents = vocabulary.documents(each_once, len(queries)).sign() * (space.images > 0)
    vectors = documents @ space.vectors
    lacking = [
        row
        for row, query in enumerate(queries)
        if query and (not vectors[row].any() or (unknown - meant.keys()) & set(query.split()))
    ]
    if lacking:
        seen = np.flatnonzero(space.images)
        meanings = embed_texts([spelled(queries[row]) for row in lacking], dataset.config.text_model)
        similarities, rows = geometry.nearest(
            geometry.index(space.meanings[seen].astype(np.float32)), meanings, _STAND_INS
        )
        vectors[lacking] += np.einsum(
            "ik,ikd->id", special.softmax(20 * similarities, axis=1), space.vectors[seen[rows]]
        )
    return geometry.unit(vectors)
