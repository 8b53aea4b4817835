"""A vocabulary together with what its terms mean."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from autoset.arrays.matrices import one_hot, padded, row_argmax
from autoset.inputs.classes import ClassSpec
from autoset.inputs.logs.cells import plain_queries
from autoset.inputs.queries import normalise, normalise_one
from autoset.labelling.clicks import weights
from autoset.labelling.observations import Observations
from autoset.labelling.queries import spelling
from autoset.labelling.queries.concepts import DESCRIBES, Concepts
from autoset.labelling.queries.senses import Senses
from autoset.labelling.queries.visual_stats import TermVisualStats
from autoset.labelling.queries.vocabulary import Vocabulary, as_terms, spelled, split
from autoset.labelling.space import Space

_SELDOM, _AGAINST = 1.0, 4.0


@dataclass(frozen=True)
class ClickedImages:
    """Images with their clicks and any marks, a row each."""

    features: np.ndarray
    folds: np.ndarray
    clicks: pa.Table
    """`row`, `query` and `clicks`."""
    right: np.ndarray
    wrong: sparse.csr_array
    """The class that a user marked as right, or -1, and those marked as wrong."""


@dataclass(frozen=True)
class Lexicon:
    vocabulary: Vocabulary
    concepts: Concepts
    excluded: sparse.csr_array
    """Terms by classes: 1 where the class list says that the term rules the class out."""
    senses: Senses | None = None
    ancestors: sparse.csr_array | None = None
    """Classes by classes: 1 for each broader class. None if no class has one."""
    denied: sparse.csr_array | None = None
    """Terms by classes: 1 where a term seemed to mean the class, and the user says that it does not."""

    def without(self, denied: Sequence[tuple[str, int]]) -> Lexicon:
        """With each word of `denied` no longer meaning the class beside it. A class keeps its own name."""
        of_term, heads = self.concepts.of_term.copy(), self.concepts.heads
        terms = [
            t for t, label in numbered(self.vocabulary, denied) if of_term[t] == label and t != heads[label]
        ]
        if not terms:
            return self
        was = one_hot(np.where(np.isin(np.arange(len(of_term)), terms), of_term, -1), self.concepts.classes)
        of_term[terms] = DESCRIBES
        return replace(self, concepts=replace(self.concepts, of_term=of_term), denied=was)

    def name(self, concept: int) -> str:
        return spelled(self.vocabulary.terms[self.concepts.heads[concept]])

    def parents(self) -> np.ndarray:
        """The narrowest class above each class, or -1."""
        if self.ancestors is None:
            return np.full(self.concepts.classes, -1)
        return row_argmax((self.ancestors * (1 + self.ancestors.sum(axis=1))).tocsr())

    def clicked_class(self, clicks: pa.Table, count: int) -> np.ndarray:
        """The class with the most click weight for each of `count` images, or -1."""
        return row_argmax(self.named(self.vocabulary.documents(clicks, count)))

    def named(self, documents: sparse.csr_array) -> sparse.csr_array:
        """(images, classes): click weight."""
        return documents @ self.concepts.members[:, : self.concepts.classes]

    def other_sense(self, images: ClickedImages, documents: sparse.csr_array) -> sparse.csr_array:
        """(images, classes): above 0 where a name was clicked in a sense that the user does not mean."""
        named = self.named(documents)
        return named * (self.senses.unmeant(images.features, named.shape[1]) if self.senses else 0)

    def meaning(self, documents: sparse.csr_array, space: Space) -> np.ndarray:
        """(images, classes): how near each image's text is to each class's name, by what the words mean."""
        return space.meaning(documents, self.concepts.heads[: self.concepts.classes])

    def documents(self, images: ClickedImages) -> sparse.csr_array:
        return self.vocabulary.documents(images.clicks, len(images.features))

    def observe(self, images: ClickedImages, documents: sparse.csr_array) -> Observations:
        evidence = documents @ self.concepts.members
        barred = (documents @ self.excluded + images.wrong + self.other_sense(images, documents)).sign()
        if self.denied is not None:
            refused = (documents @ self.denied).sign()
            barred = barred.maximum(refused - refused * evidence[:, : refused.shape[1]].sign())
        barred.resize(evidence.shape)
        evidence = evidence - evidence * barred
        if self.ancestors is not None:  # Beside "tiger", a click for "animal" says nothing more.
            ancestors = padded(self.ancestors, evidence.shape[1])
            evidence = evidence - evidence * (4 * evidence @ ancestors > evidence)
        evidence = evidence.maximum(one_hot(images.right, evidence.shape[1]))
        says_more = (documents @ (self.concepts.of_term == DESCRIBES) > 0) | (
            documents @ self.excluded.sum(axis=1) > 0
        )
        described = says_more & (evidence.sum(axis=1) == 0)
        return Observations(
            images.features, images.folds, evidence, self._skipped(images), described, barred, images.right
        )

    def _skipped(self, images: ClickedImages) -> sparse.csr_array:
        """max(0, -log(r / SELDOM)), where r = (clicks + 1) / (expected + 1) is 1 for an average image."""
        table, count = images.clicks, len(images.features)
        if "expected" not in table.column_names:
            return sparse.csr_array((count, len(self.concepts.heads)), dtype=np.float32)
        got, due = (
            (self.vocabulary.sums(table, values, count) @ self.concepts.members).log1p()
            for values in (weights(table), table["expected"].to_numpy())
        )
        return _AGAINST * (due - got + np.log(_SELDOM) * due.sign()).maximum(0).astype(np.float32)


def count_words(queries: pa.Array) -> dict[str, int]:
    """The commonest words and their counts, commonest first."""
    counted = pa.Table.from_struct_array(pc.value_counts(split(queries).flatten()))
    top = counted.filter(pc.field("values") != "").sort_by(
        [("counts", "descending"), ("values", "ascending")]
    )
    top = top[: 8 * spelling.MAX_WORDS]
    return dict(zip(top["values"].to_pylist(), top["counts"].to_pylist(), strict=True))


def from_names(specs: Sequence[ClassSpec], counts: Mapping[str, int]) -> Lexicon:
    """What can be known before looking at any image: the names, their plurals and their likely typos."""
    terms = (term for spec in specs for term in _names(spec, counts) + _terms(spec.exclude))
    named = {word for term in terms for word in term.split()}
    return with_spellings(specs, list(counts), spelling.respellings(counts, named))


def with_spellings(
    specs: Sequence[ClassSpec],
    words: Sequence[str],
    respelled: Mapping[str, str],
    queries: pa.Array | None = None,
) -> Lexicon:
    """The lexicon of the class list. With `queries`, it also knows the phrases in them."""
    typed = {*words, *respelled}
    names, exclusions = [_names(spec, typed) for spec in specs], [_terms(spec.exclude) for spec in specs]
    common = [word for word in words if word not in respelled][: spelling.MAX_WORDS]
    phrases = [term for terms in names + exclusions for term in terms]
    vocabulary = Vocabulary.of([*common, *respelled.values()], respelled, phrases)
    vocabulary = vocabulary if queries is None else vocabulary.with_phrases(queries)
    number, size = vocabulary.number, len(vocabulary.terms)
    excluded = sparse.dok_array((size, len(specs)), dtype=np.float32)
    for label, terms in enumerate(exclusions):
        for term in terms:
            holders = [n for n, other in enumerate(vocabulary.terms) if f" {term} " in f" {other} "]
            excluded[holders, label] = 1
    return Lexicon(
        vocabulary, Concepts.given([[number[t] for t in terms] for terms in names], size), excluded.tocsr()
    )


def confirmed_spellings(
    vocabulary: Vocabulary, whitened: np.ndarray, clicks: pa.Table, real: Container[str]
) -> dict[str, str]:
    """The respellings that the images do not contradict: "hourse" is "horse", but "house" is not.

    A word that is `real` is a typo only if the images say so: one "cable" is no "table".
    """
    pairs = vocabulary.respelled
    plain = Vocabulary.of([*vocabulary.words, *pairs], {}, [])
    stats = TermVisualStats(whitened, plain.documents(clicks, len(whitened)))
    typed, meant = (np.array([plain.number[w] for w in words], int) for words in (pairs, pairs.values()))
    can_tell = stats.is_visual[meant] & (stats.is_visual[typed] | (stats.images[typed] >= 10))
    refuted = can_tell & (stats.among(typed, meant) < 0.3)
    # Nor is a word that shows something, such as "tree", a typo of one that does not, such as "free".
    common = np.minimum(stats.images[typed], stats.images[meant]) >= 10
    refuted |= common & stats.is_visual[typed] & (stats.among(meant, typed) < 0.3)
    doubted = np.array(
        [word in real and pairs[word] not in spelling.other_numbers(word) for word in pairs], bool
    )
    refuted |= doubted & ~(can_tell & (stats.among(typed, meant) > 0.6))
    return {word: pairs[word] for word, wrong in zip(pairs, refuted, strict=True) if not wrong}


def given_terms(vocabulary: Vocabulary, specs: Sequence[ClassSpec]) -> list[int]:
    """The terms that the class list names its classes by."""
    return [
        vocabulary.number[t] for s in specs for t in _names(s, vocabulary.number) if t in vocabulary.number
    ]


def numbered(vocabulary: Vocabulary, pairs: Sequence[tuple[str, int]]) -> list[tuple[int, int]]:
    """(phrase, class) pairs as (term, class), without those that the log lacks."""
    terms = (
        (vocabulary.respelled.get(term, term), label) for phrase, label in pairs for term in _terms([phrase])
    )
    return [(vocabulary.number[term], label) for term, label in terms if term in vocabulary.number]


def _terms(phrases: Sequence[str]) -> list[str]:
    """A phrase is read as a query is, so that it matches one that is spelled the same."""
    return [term for term in as_terms(normalise(plain_queries(pa.array(phrases, pa.string())))) if term]


def _names(spec: ClassSpec, typed: Container[str]) -> list[str]:
    given = _terms([spec.name, *spec.synonyms]) or as_terms([normalise_one(spec.name)])
    return given + [form for term in given for form in spelling.other_spacings(term, typed)]
