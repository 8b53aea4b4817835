"""Score: a label and a confidence for every picture. Where to cut is left to `decide`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from autoset.arrays.matrices import one_hot, row_argmax
from autoset.labelling.noise.opinion import Evidence
from autoset.labelling.noise.several import Several
from autoset.labelling.noise.thresholds import histogram_of, rounded
from autoset.labelling.observations import Observations, Predictions
from autoset.labelling.queries.lexicon import ClickedImages
from autoset.pipeline.stages import embedded_shards, fit, second_opinion
from autoset.pipeline.stages.embedded_shards import EmbeddedShards, Marks
from autoset.pipeline.stages.fit import Fitted
from autoset.pipeline.stages.second_opinion import Consulted
from autoset.workdir import records
from autoset.workdir.stage import Receipt, Stage, Task

PREDICTIONS = pa.schema(
    {
        "row": pa.int64(),
        "label_id": pa.int32(),
        "label_ids": pa.list_(pa.int32()),
        "confidence": pa.float64(),
        "listed": pa.float32(),
        "similarity": pa.float32(),
        "clicked_id": pa.int32(),
        "other": pa.int32(),
        "veto": pa.string(),
        "marked": pa.bool_(),
    }
)
"""`clicked_id` is the most clicked class and `other` the likeliest other concept; both may be -1.
`veto` is a reason to drop the picture at any cut."""

_BLOCK = 40_000


class Scored(Receipt, frozen=True):
    histogram: list[int]
    """Of the confidences of the pictures without a veto."""


@dataclass(frozen=True)
class Models:
    """The stages that hold what was learned."""

    learned: Stage[Fitted]
    ruled: Stage[Fitted]
    consulted: Stage[Consulted] | None = None
    several: Stage[Receipt] | None = None


def score_images(task: Task, shard: int, source: EmbeddedShards, models: Models, marks: Marks) -> Scored:
    classes, (table, clicks) = fit.lexicon(models.learned).concepts.classes, source.read(shard)
    parts, step = [PREDICTIONS.empty_table()], second_opinion.at_once(classes) if models.consulted else _BLOCK
    for start in range(0, len(table), step):
        block, its_clicks = embedded_shards.part(table, clicks, np.arange(len(table))[start : start + step])
        batch = embedded_shards.batch(block, its_clicks, marks, classes, fit.rule(models.ruled).shift)
        parts.append(pa.table([block["row"], *_score(batch, models, classes)], schema=PREDICTIONS))
        task.advance(len(block))
    task.write("predictions", predictions := pa.concat_tables(parts))
    passed = predictions.filter(predictions["veto"].is_null())
    return Scored(histogram=histogram_of(passed["confidence"].to_numpy()))


def _score(batch: ClickedImages, models: Models, classes: int) -> list[object]:
    lexicon = fit.lexicon(models.learned)
    observed = lexicon.observe(batch, documents := lexicon.documents(batch))
    found = fit.rule(models.ruled).model.predict(observed)
    if models.consulted:
        evidence = Evidence(observed, found, lexicon.meaning(documents, fit.space(models.learned)))
        found = second_opinion.load(models.consulted).revise(evidence)
    is_marked = observed.marked >= 0
    label = np.where(is_marked, observed.marked, found.label)
    labels = one_hot(label, classes)
    if models.several:
        labels, found = _with_others(
            labels, found, observed, records.load(models.several.path(0, "several.npz"), Several)
        )
    if lexicon.ancestors is not None:
        labels += labels @ lexicon.ancestors
    confidence = np.where(is_marked, 1, rounded(found.confidence))
    vetoes = {
        "marked_wrong": (batch.wrong.sum(axis=1) > 0) & (confidence < 0.5),
        "excluded": (observed.barred.sum(axis=1) > 0) & (confidence < 0.5),
        "two_classes": found.shows_both,
        "no_class_query": (observed.described & (confidence < 0.5)) | (label < 0),
    }
    veto = pc.case_when(pc.make_struct(*(mask & ~is_marked for mask in vetoes.values())), *vetoes)
    clicked = row_argmax(observed.evidence[:, :classes])
    return [
        label,
        _lists(labels, label),
        confidence,
        found.listed.astype(np.float32),
        found.similarity,
        clicked,
        found.other,
        veto,
        is_marked,
    ]


def _with_others(
    labels: sparse.csr_array, found: Predictions, observed: Observations, model: Several
) -> tuple[sparse.csr_array, Predictions]:
    """Classes that are all in one picture do not compete, so their probabilities add up."""
    shown = model.shown(observed) + one_hot(np.where(found.shows_both, found.other, -1), labels.shape[1])
    has_several = (shown.sign().sum(axis=1) > 1) & ((shown * labels).sum(axis=1) > 0)
    confidence = np.maximum(found.confidence, found.clicked * has_several)
    return labels + shown, found._replace(confidence=confidence, shows_both=np.zeros(len(observed), bool))


def _lists(labels: sparse.csr_array, first: np.ndarray) -> pa.ListArray:
    rows, classes = labels.nonzero()
    order = np.lexsort((classes, classes != first[rows], rows))
    offsets = np.searchsorted(rows[order], np.arange(len(first) + 1))
    return pa.ListArray.from_arrays(offsets, classes[order].astype(np.int32))
