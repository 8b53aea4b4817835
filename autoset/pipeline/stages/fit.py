"""Fit: the network, the queries and the label model, on a bounded sample, on the launcher."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns, geometry
from autoset.config.labels import LabelsConfig
from autoset.config.network import NetworkConfig
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.labelling import model
from autoset.labelling.noise import neighbours
from autoset.labelling.noise.label_model import LabelModel
from autoset.labelling.paper import CosineRule
from autoset.labelling.queries.lexicon import Lexicon
from autoset.labelling.space import Space
from autoset.pipeline.stages import embedded_shards
from autoset.pipeline.stages.embed import Count, Embedded
from autoset.pipeline.stages.embedded_shards import EmbeddedShards, Marks
from autoset.pipeline.stages.ingest import Joined
from autoset.pipeline.stages.select import SamplingPlan, surveyed_shards
from autoset.pipeline.stages.teacher import Teacher, TeacherSettings
from autoset.workdir import records
from autoset.workdir.stage import Stage, Task


class Fitted(Count, frozen=True):
    pass


@dataclass(frozen=True)
class Rule:
    model: LabelModel | CosineRule
    shift: np.ndarray | None = None


def lexicon(fitted: Stage[Fitted]) -> Lexicon:
    return records.load(fitted.path(0, "lexicon.npz"), Lexicon)


def space(fitted: Stage[Fitted]) -> Space:
    return records.load(fitted.path(0, "space.npz"), Space)


def rule(fitted: Stage[Fitted]) -> Rule:
    return records.load(fitted.path(0, "rule.npz"), Rule)


def label_model(fitted: Stage[Fitted]) -> LabelModel:
    found = rule(fitted).model
    assert isinstance(found, LabelModel)
    return found


def shareable_terms(fitted: Stage[Fitted]) -> list[list[str]]:
    """The terms of each concept that may be shared."""
    terms: list[list[str]] = [[] for _ in lexicon(fitted).concepts.heads]
    for row in fitted.read(0, "terms").to_pylist():
        terms[row["concept"]].append(row["term"])
    return terms


def sample(task: Task, shard: int, source: EmbeddedShards) -> Count:
    table, clicks = source.read(shard, only_sample=True)
    task.write("pictures", table)
    task.write("clicks", clicks)
    return Count(images=len(table))


def fit(
    task: Task,
    sampled: Stage[Count],
    plan: SamplingPlan,
    specs: Sequence[ClassSpec],
    marks: Marks,
    answers: Marks,
    settings: tuple[str, NetworkConfig, LabelsConfig],
    rare_below: int,
    text_revision: str,
    asking: TeacherSettings | None,
) -> Fitted:
    """`answers` are the marks that are about words. `text_revision` only names the stage's folder."""
    if sampled.total.images < 2:
        raise UserError("Fewer than two distinct images are left to learn from. Check the class names.")
    table, clicks = gather(sampled)
    teacher = Teacher(asking, task, table, "a described class is clicked for two unlike things")
    batch = embedded_shards.batch(table, clicks, marks, len(specs))
    denied = [(term, label) for term, label, is_kind in answers if not is_kind]
    fitted = model.fit(batch, specs, denied, plan.names(), *settings, teacher.cosines)
    records.save(task.path("lexicon.npz"), fitted.lexicon)
    records.save(task.path("space.npz"), fitted.space)
    records.save(task.path("rule.npz"), Rule(fitted.rule))
    task.write("sample", table.select(["image_id"]))
    task.write("terms", fitted.terms(clicks, rare_below))
    return Fitted(images=len(table), volatile=teacher.is_missing)


def refit(task: Task, sampled: Stage[Count], learned: Stage[Fitted]) -> Fitted:
    """Fit the label model again, now that some of its sample has features at full size."""
    table = gather(sampled)[0]
    refitted, shift = label_model(learned), embedded_shards.shift(table)
    # More images may have been embedded since, and some of the sample may have proved to be copies of them.
    rows = columns.rows_of(learned.read(0, "sample")["image_id"], table["image_id"])
    seen = replace(
        refitted.sample[rows >= 0], features=embedded_shards.features(table, shift)[rows[rows >= 0]]
    )
    refitted = replace(refitted, sample=seen, posteriors=refitted.posteriors[rows >= 0])
    refitted = refitted.em_step(neighbours.within(geometry.whitened(seen.features)[2], seen.folds))
    records.save(task.path("rule.npz"), Rule(refitted, shift))
    return Fitted(images=len(table))


def finds_more(joined: Stage[Joined], embedded: Stage[Embedded], learned: Stage[Fitted]) -> bool:
    """Whether the learned queries lead to images that have not been embedded."""
    known, sizes = lexicon(learned), joined.total.sizes
    for shard, clicks in surveyed_shards(joined):
        wanted = np.flatnonzero(known.clicked_class(clicks, sizes[shard]) >= 0)
        if not np.isin(wanted, embedded.read(shard, "embedded", ["row"])["row"]).all():
            return True
    return False


def gather(sampled: Stage[Count]) -> tuple[pa.Table, pa.Table]:
    """The whole sample."""
    return in_order((sampled.read(n, "pictures"), sampled.read(n, "clicks")) for n in range(len(sampled)))


def in_order(shards: Iterable[tuple[pa.Table, pa.Table]]) -> tuple[pa.Table, pa.Table]:
    """Pictures and their clicks in order of ID, so that it does not matter how the log was sharded."""
    tables, clicks, first = [], [], 0
    for table, part in shards:
        tables.append(table)
        clicks.append(columns.with_columns(part, row=part["row"].to_numpy() + first))
        first += len(table)
    table, joined = pa.concat_tables(tables), pa.concat_tables(clicks)
    order = pc.sort_indices(table["image_id"]).to_numpy()
    rows = np.argsort(order)[joined["row"].to_numpy()]
    return table.take(order), columns.with_columns(joined, row=rows).take(np.argsort(rows, kind="stable"))
