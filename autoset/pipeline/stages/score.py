"""Score: a label and a confidence for every picture. Where to cut is left to `decide`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays.matrices import row_argmax
from autoset.labelling.noise.opinion import Evidence
from autoset.labelling.noise.thresholds import histogram_of, rounded
from autoset.pipeline.stages import embedded_shards, fit, second_opinion
from autoset.pipeline.stages.embedded_shards import EmbeddedShards, Marks
from autoset.pipeline.stages.fit import Fitted
from autoset.pipeline.stages.second_opinion import Consulted
from autoset.workdir.stage import Receipt, Stage, Task

PREDICTIONS = pa.schema(
    {
        "row": pa.int64(),
        "label_id": pa.int32(),
        "confidence": pa.float64(),
        "similarity": pa.float32(),
        "clicked_id": pa.int32(),
        "other": pa.int32(),
        "veto": pa.string(),
        "marked": pa.bool_(),
    }
)
"""`clicked_id` is the most clicked class and `other` the likeliest other concept; both may be -1.
`veto` is a reason to drop the picture at any cut."""

_BLOCK = 10_000


class Scored(Receipt, frozen=True):
    histogram: list[int]
    """Of the confidences of the pictures without a veto."""


def score_images(
    task: Task,
    shard: int,
    source: EmbeddedShards,
    learned: Stage[Fitted],
    ruled: Stage[Fitted],
    consulted: Stage[Consulted] | None,
    marks: Marks,
) -> Scored:
    lexicon, rule = fit.lexicon(learned), fit.rule(ruled)
    classes = lexicon.concepts.classes
    table, clicks = source.read(shard)
    parts, step = [PREDICTIONS.empty_table()], second_opinion.at_once(classes) if consulted else _BLOCK
    for start in range(0, len(table), step):
        block, its_clicks = embedded_shards.part(table, clicks, np.arange(len(table))[start : start + step])
        batch = embedded_shards.batch(block, its_clicks, marks, classes, rule.shift)
        observed = lexicon.observe(batch)
        found = rule.model.predict(observed)
        if consulted:
            evidence = Evidence(observed, found, lexicon.meaning(batch, fit.space(learned)))
            found = second_opinion.load(consulted).revise(evidence)
        is_marked = observed.marked >= 0
        label = np.where(is_marked, observed.marked, found.label)
        confidence = np.where(is_marked, 1, rounded(found.confidence))
        vetoes = {
            "marked_wrong": (batch.wrong.sum(axis=1) > 0) & (confidence < 0.5),
            "excluded": (observed.barred.sum(axis=1) > 0) & (confidence < 0.5),
            "two_classes": found.shows_both,
            "no_class_query": (observed.described & (confidence < 0.5)) | (label < 0),
        }
        veto = pc.case_when(pc.make_struct(*(mask & ~is_marked for mask in vetoes.values())), *vetoes)
        clicked = row_argmax(observed.evidence[:, :classes])
        values = (
            block["row"],
            label,
            confidence,
            found.similarity,
            clicked,
            found.other,
            veto,
            is_marked,
        )
        parts.append(pa.table(list(values), schema=PREDICTIONS))
        task.advance(len(block))
    task.write("predictions", predictions := pa.concat_tables(parts))
    return Scored(
        histogram=histogram_of(predictions.filter(predictions["veto"].is_null())["confidence"].to_numpy())
    )
