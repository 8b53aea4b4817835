"""Filter: a label and a confidence for every picture. Where to cut is left to `decide`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.matrices import row_argmax
from autoset.labelling.cases import Verdicts
from autoset.labelling.confidence import histogram_of, rounded
from autoset.labelling.lexicon import Lexicon
from autoset.pipeline import pictures, records
from autoset.pipeline.pictures import Marks, Pictures
from autoset.pipeline.stage import Receipt, Stage, Task

VERDICTS = pa.schema(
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


def filter_images(
    task: Task, shard: int, source: Pictures, learned: Stage, ruled: Stage, marks: Marks
) -> Receipt:
    lexicon: Lexicon = records.load(learned.path(0, "lexicon.npz"))
    stored, classes = records.load(ruled.path(0, "rule.npz")), lexicon.concepts.classes
    table, clicks = source.read(shard)
    parts = [VERDICTS.empty_table()]
    for start in range(0, len(table), _BLOCK):
        block, rows = table[start : start + _BLOCK], clicks["row"].to_numpy() - start
        its_clicks = columns.with_columns(clicks, row=rows).filter((rows >= 0) & (rows < len(block)))
        batch = pictures.batch(block, its_clicks, marks, classes, stored["shift"])
        cases = lexicon.cases(batch)
        found: Verdicts = stored["rule"].verdicts(cases)
        is_marked = cases.marked >= 0
        label = np.where(is_marked, cases.marked, found.label)
        confidence = np.where(is_marked, 1, rounded(found.confidence))
        vetoes = {
            "marked_wrong": (batch.wrong.sum(axis=1) > 0) & (confidence < 0.5),
            "excluded": (cases.barred.sum(axis=1) > 0) & (confidence < 0.5),
            "two_classes": found.shows_both,
            "no_class_query": cases.described | (label < 0),
        }
        veto = pc.case_when(pc.make_struct(*(mask & ~is_marked for mask in vetoes.values())), *vetoes)
        clicked = row_argmax(cases.evidence[:, :classes])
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
        parts.append(pa.table(list(values), schema=VERDICTS))
        task.advance(len(block))
    return write_verdicts(task, pa.concat_tables(parts))


def write_verdicts(task: Task, verdicts: pa.Table) -> Receipt:
    task.write("verdicts", verdicts)
    return {"histogram": histogram_of(verdicts.filter(verdicts["veto"].is_null())["confidence"].to_numpy())}
