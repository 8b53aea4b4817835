"""Ask: the questions for the report, from a fair and bounded part of the scored pictures."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns, geometry
from autoset.dataset.format import Question
from autoset.inputs.classes import ClassSpec
from autoset.labelling import questions
from autoset.labelling.queries import lexicon
from autoset.labelling.queries.concepts import VAGUE
from autoset.labelling.queries.privacy import shareable
from autoset.labelling.queries.vocabulary import spelled
from autoset.pipeline.stages import embedded_shards, fit
from autoset.pipeline.stages.embedded_shards import EmbeddedShards, Marks
from autoset.pipeline.stages.score import Scored
from autoset.workdir.stage import Receipt, Stage, Task

_PICTURES = 20_000


class Questions(Receipt, frozen=True):
    questions: tuple[Question, ...]


def ask(
    task: Task,
    source: EmbeddedShards,
    scored: Stage[Scored],
    learned: Stage[fit.Fitted],
    specs: Sequence[ClassSpec],
    answers: Marks,
    cut: float,
    rare_below: int,
) -> Questions:
    """`answers` are the marks that are about words."""
    table, clicks = fit.in_order(_first_shards(source, scored))
    confidence, passed = table["confidence"].to_numpy(), table["veto"].is_null().to_numpy()
    judged = questions.Judged(
        embedded_shards.features(table, None),
        table["label_id"].to_numpy(),
        confidence,
        table["listed"].to_numpy(),
        kept=passed & (confidence >= cut),
        is_open=~table["marked"].to_numpy()
        & (passed | pc.equal(table["veto"], "no_class_query").fill_null(False).to_numpy()),
    )
    known, ids = fit.lexicon(learned), table["image_id"]
    terms, words = _words(learned, clicks, len(table), specs, answers, rare_below)
    stakes = sum(scored.total.histogram) / max(passed.sum(), 1)
    return Questions(
        questions=(
            *_senses(learned, specs, judged),
            *(
                Question(
                    kind=asked.kind,
                    label=specs[asked.label].name,
                    term=spelled(known.vocabulary.terms[terms[asked.term]]) if asked.kind == "word" else None,
                    examples=ids.take(asked.rows).to_pylist(),
                    stake=round(asked.stake * (stakes if asked.kind == "word" else 1)),
                )
                for asked in questions.choose(judged, words)
            ),
        )
    )


def _first_shards(source: EmbeddedShards, scored: Stage[Scored]) -> Iterator[tuple[pa.Table, pa.Table]]:
    left = _PICTURES
    for shard in range(len(scored)):
        if left > 0:
            table, clicks = source.read(shard)
            table = columns.with_columns(table, **columns.by_name(scored.read(shard, "predictions")))
            yield embedded_shards.part(table, clicks, np.arange(min(left, len(table))))
            left -= len(table)


def _words(
    learned: Stage[fit.Fitted],
    clicks: pa.Table,
    count: int,
    specs: Sequence[ClassSpec],
    answers: Marks,
    rare_below: int,
) -> tuple[np.ndarray, questions.Words]:
    known, meanings = fit.lexicon(learned), fit.space(learned).meanings
    documents, concepts = known.vocabulary.documents(clicks, count).sign(), known.concepts
    is_given = np.zeros(len(meanings), bool)
    is_given[lexicon.given_terms(known.vocabulary, specs)] = True
    images = documents.count_nonzero(axis=0)
    terms = np.flatnonzero(
        shareable(known.vocabulary, clicks, images, rare_below)
        & meanings.any(1)
        & ~is_given
        & (concepts.of_term != VAGUE)
    )
    relatedness = geometry.unit(meanings[terms]) @ geometry.unit(meanings[concepts.heads[: len(specs)]]).T
    for term, label in lexicon.numbered(known.vocabulary, [answer[:2] for answer in answers]):
        relatedness[terms == term, label] = 0
    under = documents[:, terms] * (documents @ is_given == 0)[:, None]
    return terms, questions.Words(under.tocsr(), relatedness)


def _senses(
    learned: Stage[fit.Fitted], specs: Sequence[ClassSpec], judged: questions.Judged
) -> Iterator[Question]:
    """These come first, since a whole class hangs on each."""
    senses, ids = fit.lexicon(learned).senses, learned.read(0, "sample")["image_id"]
    if not senses:
        return
    for n in np.flatnonzero(senses.meant < 0):
        first, second = (ids.take(rows).unique().to_pylist() for rows in senses.examples[n])
        stake = int((judged.label == senses.classes[n]).sum())
        yield Question(
            kind="sense", label=specs[senses.classes[n]].name, examples=first, others=second, stake=stake
        )
