"""Everything that a build learns from its sample, and the order in which it learns it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import pyarrow as pa

from autoset import cores
from autoset.arrays import geometry
from autoset.arrays.matrices import row_argmax
from autoset.config.labels import LabelsConfig
from autoset.config.network import NetworkConfig
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.labelling import paper
from autoset.labelling.noise import label_model, neighbours
from autoset.labelling.noise.label_model import LabelModel
from autoset.labelling.queries import concepts, lexicon, senses, taxonomy
from autoset.labelling.queries.lexicon import ClickedImages, Lexicon
from autoset.labelling.queries.privacy import shareable
from autoset.labelling.queries.visual_stats import TermVisualStats
from autoset.labelling.queries.vocabulary import spelled
from autoset.labelling.space import Space
from autoset.models import bow
from autoset.models.text import embed_texts, whole_words

_MOST_MEANINGS, _TEXTS_AT_ONCE = 5000, 256


@dataclass(frozen=True)
class Model:
    lexicon: Lexicon
    space: Space
    rule: LabelModel | paper.CosineRule

    def terms(self, clicks: pa.Table, rare_below: int) -> pa.Table:
        """Each term that means a concept and may be shared: `term` and `concept`, a concept's head first."""
        of_term, heads = self.lexicon.concepts.of_term, self.lexicon.concepts.heads
        terms = np.flatnonzero(
            (of_term >= 0) & shareable(self.lexicon.vocabulary, clicks, self.space.images, rare_below)
        )
        terms = terms[np.lexsort((-self.space.images[terms], terms != heads[of_term[terms]], of_term[terms]))]
        names = pa.array([spelled(self.lexicon.vocabulary.terms[term]) for term in terms], pa.string())
        return pa.table({"term": names, "concept": of_term[terms]})


def fit(
    sample: ClickedImages,
    specs: Sequence[ClassSpec],
    denied: Sequence[tuple[str, int]],
    named: Lexicon,
    text_model: str,
    network: NetworkConfig,
    labels: LabelsConfig,
    ask: senses.Ask,
) -> Model:
    """`denied` has words, each with a class that it is no kind of. `named` chose the sample."""
    real = cores.start(lambda: whole_words(list(named.vocabulary.respelled), text_model))
    mean, whitening, whitened = geometry.whitened(sample.features)
    respelled = lexicon.confirmed_spellings(named.vocabulary, whitened, sample.clicks, real.result())
    words = [*(word for word in named.vocabulary.respelled if word not in respelled), *named.vocabulary.words]
    known = lexicon.with_spellings(specs, words, respelled, sample.clicks["query"].combine_chunks())
    documents = as_clicked = known.documents(sample)
    if specs and labels.rule == "judge":
        known = replace(known, senses=_senses(sample, specs, row_argmax(known.named(documents)), ask))
        # In its other sense, a name must teach neither the network nor the class's synonyms.
        names = known.concepts.members.T
        documents = documents - documents * (known.other_sense(sample, documents) @ names).sign()
    stats = TermVisualStats(whitened, documents)
    meanings = _meanings(known.vocabulary.terms, stats.images, text_model)
    # Now, since training the network leaves cores idle.
    near = neighbours.within(whitened, sample.folds) if labels.rule == "judge" else None
    start = _starting_vectors(meanings, stats.images, network.size)
    tower, vectors = bow.train(whitened, bow.tf_idf(documents), start, network)
    tower = whitening @ tower
    space = Space(
        mean,
        tower,
        vectors,
        bow.spread(geometry.projected(sample.features, mean, tower)),
        meanings.astype(np.float16),
        stats.images,
    )
    if near is None:
        expanded = paper.expand(known.concepts, space.among_terms(vectors), labels.word_similarity)
        return Model(
            replace(known, concepts=expanded), space, paper.CosineRule(mean, tower, vectors[expanded.heads])
        )

    def judged(found: concepts.Concepts) -> Model:
        formed = replace(known, concepts=found).without(denied)
        observed = formed.observe(sample, as_clicked)
        return Model(formed, space, label_model.fit(observed, near, len(specs), labels, known.ancestors))

    found = known.concepts
    if labels.form_queries:
        queries = known.vocabulary.holds(sample.clicks["query"].combine_chunks())
        found = concepts.form(known.vocabulary, found, documents, queries, stats, space.among_terms(vectors))
    if not len(found.heads):
        raise UserError("Found no classes: under no term do enough images look alike.")
    if specs:
        found, ancestors = taxonomy.form(specs, found, documents, stats, meanings)
        known = replace(known, ancestors=ancestors if ancestors.nnz else None)
    model = judged(found)
    assert isinstance(model.rule, LabelModel)
    with_kinds = concepts.adopt_kinds(found, model.rule.flows(), stats)
    return model if len(with_kinds.heads) == len(found.heads) else judged(with_kinds)


def _senses(
    sample: ClickedImages, specs: Sequence[ClassSpec], clicked: np.ndarray, ask: senses.Ask
) -> senses.Senses:
    found = senses.find(sample.features, clicked, len(specs))
    found = found.settled_by_marks(sample.features, sample.right, sample.wrong)
    return found.settled_by_descriptions([spec.description for spec in specs], ask, len(clicked))


def _meanings(terms: Sequence[str], images: np.ndarray, text_model: str) -> np.ndarray:
    """Zeros for all but the commonest terms: encoding a long tail costs more than all other learning."""
    common = np.argsort(-images, kind="stable")[:_MOST_MEANINGS]
    texts = batched((spelled(terms[term]) for term in common), _TEXTS_AT_ONCE, strict=False)
    encoded = np.concatenate(cores.parallel_map(lambda some: embed_texts(some, text_model), texts))
    meanings = np.zeros((len(terms), encoded.shape[1]), np.float32)
    meanings[common] = encoded
    return meanings


def _starting_vectors(meanings: np.ndarray, images: np.ndarray, size: int) -> np.ndarray:
    """A random projection keeps the angles between meanings. A term without images starts at nothing."""
    random, encoded = np.random.default_rng(0), meanings.any(1)
    projection = random.standard_normal((meanings.shape[1], size), np.float32)
    start = random.standard_normal((len(meanings), size), np.float32)
    start[encoded] = (meanings[encoded] - meanings[encoded].mean(0)) @ projection
    return geometry.unit(start) * (images > 0)[:, None]
