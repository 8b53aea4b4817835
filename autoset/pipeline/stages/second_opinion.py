"""What only some builds fit on the launcher, after the label model: a second opinion, and several labels."""

from collections.abc import Sequence

import numpy as np

from autoset.arrays.hashing import hash_uniform
from autoset.config.labels import LabelsConfig
from autoset.inputs.classes import ClassSpec
from autoset.labelling.noise import opinion, several
from autoset.labelling.noise.opinion import Evidence, Opinion
from autoset.pipeline.stages import embedded_shards, fit
from autoset.pipeline.stages.embed import Count
from autoset.pipeline.stages.embedded_shards import Marks
from autoset.pipeline.stages.fit import Fitted
from autoset.pipeline.stages.teacher import Teacher, TeacherSettings
from autoset.workdir import records
from autoset.workdir.stage import Receipt, Stage, Task

_PILOT, _CELLS = 6000, 10_000_000
"""The most images to fit to, and the most images × classes to hold at once."""
_WORTHWHILE = 0.02
_ASKED_PER_UNNAMED = 4


class Consulted(Receipt, frozen=True):
    missed: float
    is_needed: bool = False
    asked: int = 0


def at_once(classes: int) -> int:
    return min(_PILOT, _CELLS // classes)


def load(consulted: Stage[Consulted]) -> Opinion:
    return records.load(consulted.path(0, "opinion.npz"), Opinion)


def fit_opinion(
    task: Task,
    sampled: Stage[Count],
    learned: Stage[Fitted],
    ruled: Stage[Fitted],
    specs: Sequence[ClassSpec],
    marks: Marks,
    config: LabelsConfig,
    asking: TeacherSettings | None,
) -> Consulted:
    table, clicks = fit.gather(sampled)
    rows = np.sort(hash_uniform(table["image_id"], "pilot").argsort()[: at_once(len(specs))])
    table, clicks = embedded_shards.part(table, clicks, rows)
    batch = embedded_shards.batch(table, clicks, marks, len(specs), fit.rule(ruled).shift)
    lexicon, model = fit.lexicon(learned), fit.label_model(ruled)
    observed = lexicon.observe(batch, documents := lexicon.documents(batch))
    added = (batch.right >= 0) & (lexicon.named(documents).sum(axis=1) == 0)
    pilot = Evidence(observed, model.predict(observed), lexicon.meaning(documents, fit.space(learned)), added)
    fitted, likeness = opinion.fit(model, pilot)
    missed = opinion.missed(fitted, pilot, likeness)
    share = missed / max(pilot.kept.sum(), 1)
    teacher = Teacher(asking, task, table, "the text often fails to name what an image shows")
    if share >= config.ask_above:
        texts = [f"{s.name}, {s.description}" if s.description else s.name for s in specs]
        unnamed = missed + int((pilot.kept & (pilot.groups == 0) & ~added).sum())
        needed = _ASKED_PER_UNNAMED * unnamed + opinion.EXAMPLES * len(specs)
        budget = min(config.opinions, needed) if config.ask_above else config.opinions
        fitted = opinion.teach(fitted, pilot, likeness, lambda rows: teacher.cosines(rows, texts), budget)
    if is_needed := share >= _WORTHWHILE or teacher.asked > 0:
        records.save(task.path("opinion.npz"), fitted)
    return Consulted(missed=share, is_needed=is_needed, asked=teacher.asked, volatile=teacher.is_missing)


def fit_several(task: Task, ruled: Stage[Fitted]) -> Receipt:
    records.save(task.path("several.npz"), several.fit(fit.label_model(ruled)))
    return Receipt()
