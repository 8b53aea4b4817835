"""Learn: fit the network, the queries and the judge to a bounded sample, on the launcher."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.config.labels import LabelsConfig
from autoset.config.network import NetworkConfig
from autoset.inputs.classes import ClassSpec
from autoset.labelling import model
from autoset.pipeline import pictures, records
from autoset.pipeline.choose import Choice, surveyed_shards
from autoset.pipeline.pictures import Marks, Pictures
from autoset.pipeline.stage import Receipt, Stage, Task


def sample(task: Task, shard: int, source: Pictures) -> Receipt:
    table, clicks = source.read(shard, only_sample=True)
    task.write("pictures", table)
    task.write("clicks", clicks)
    return {"images": len(table)}


def learn(
    task: Task,
    sampled: Stage,
    choice: Choice,
    specs: Sequence[ClassSpec],
    marks: Marks,
    settings: tuple[str, NetworkConfig, LabelsConfig],
    text_revision: str,
) -> Receipt:
    """`text_revision` is only there to name the stage's folder."""
    table, clicks = gather(sampled)
    fitted = model.fit(pictures.batch(table, clicks, marks, len(specs)), specs, choice.names(), *settings)
    records.save(task.path("lexicon.npz"), fitted.lexicon)
    records.save(task.path("space.npz"), fitted.space)
    records.save(task.path("rule.npz"), {"rule": fitted.rule, "shift": None})
    task.write("sample", table.select(["image_id"]))
    task.write("terms", fitted.terms())
    return {"images": len(table), "terms": len(fitted.space.vectors)}


def learn_again(task: Task, sampled: Stage, learned: Stage) -> Receipt:
    """Let the judge see its sample's closer looks."""
    table = gather(sampled)[0]
    judge, shift = records.load(learned.path(0, "rule.npz"))["rule"], pictures.shift(table)
    # More images may have been embedded since, and some of the sample may have proved to be copies of them.
    rows = columns.rows_of(learned.read(0, "sample")["image_id"], table["image_id"])
    seen = replace(judge.sample[rows >= 0], features=pictures.features(table, shift)[rows[rows >= 0]])
    judge = replace(judge, sample=seen, beliefs=judge.beliefs[rows >= 0]).next_round()
    records.save(task.path("rule.npz"), {"rule": judge, "shift": shift})
    return {}


def finds_more(joined: Stage, embedded: Stage, learned: Stage) -> bool:
    """Whether the learned queries lead to images that have not been embedded."""
    lexicon, sizes = records.load(learned.path(0, "lexicon.npz")), [r["images"] for r in joined.receipts()]
    for shard, clicks in surveyed_shards(joined):
        wanted = np.flatnonzero(lexicon.clicked_class(clicks, sizes[shard]) >= 0)
        if not np.isin(wanted, embedded.read(shard, "embedded", ["row"])["row"]).all():
            return True
    return False


def gather(sampled: Stage) -> tuple[pa.Table, pa.Table]:
    """The whole sample in order of ID, so that it does not matter how the log was sharded."""
    tables, clicks, first = [], [], 0
    for shard in range(len(sampled)):
        tables.append(sampled.read(shard, "pictures"))
        part = sampled.read(shard, "clicks")
        clicks.append(columns.with_columns(part, row=part["row"].to_numpy() + first))
        first += len(tables[-1])
    table, joined = pa.concat_tables(tables), pa.concat_tables(clicks)
    order = pc.sort_indices(table["image_id"]).to_numpy()
    rows = np.argsort(order)[joined["row"].to_numpy()]
    return table.take(order), columns.with_columns(joined, row=rows).take(np.argsort(rows, kind="stable"))
