"""`autoset build`: from a click log and images to a dataset folder."""

import posixpath
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autoset import storage
from autoset.arrays.hashing import Column
from autoset.config import ConfigSource, Settings, load
from autoset.dataset import changes
from autoset.dataset.format import BuildRecord, ClassRecord, Counts
from autoset.dataset.reader import BuiltDataset
from autoset.dataset.summary import BuildResult
from autoset.errors import UserError
from autoset.inputs import classes as class_lists
from autoset.inputs import marks as mark_files
from autoset.inputs.classes import ClassSpec
from autoset.inputs.tables.frames import Table
from autoset.labelling.noise.thresholds import cautious
from autoset.pipeline.execution.job import Job, libraries
from autoset.pipeline.execution.runner import Runner
from autoset.pipeline.recipe import Learned, Outcome, Recipe
from autoset.pipeline.sources import Given, Tables
from autoset.pipeline.stages import emit, export, fit
from autoset.pipeline.stages.decide import Decided
from autoset.pipeline.stages.score import Models
from autoset.report import page
from autoset.storage import versions
from autoset.workdir.folder import beside, prune_work
from autoset.workdir.stage import Stage

_HIDDEN = "(a rare term)"


def build(
    log: Tables,
    *,
    out: storage.AnyPath,
    classes: storage.AnyPath | Iterable[str | ClassSpec] | None = None,
    images: Table | None = None,
    features: Table | None = None,
    marks: Table | None = None,
    work: storage.AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
    beam_options: Sequence[str] = (),
) -> BuildResult:
    """Label the images in a click log, and write them to the folder `out` as a dataset.

    Args:
        log: Files, folders or globs of (image, query, clicks) rows, or a DataFrame or Arrow table, as for any
            other table. It may also be a folder of images with a subfolder for each query.
        classes: A class list's path, or the names themselves. For a folder of images, its subfolders.
        images: A folder, archive, glob of shards or catalogue. Not needed if the log has paths or URLs.
        features: Parquet with `image_id` and `embedding`, to use instead of the backbone.
        marks: Corrections to obey, as the report saves them.
        work: Where finished work is kept for later builds. By default, `OUT.work`, beside `out`.
        config: A `Config` or a YAML file.
        settings: Changes to the config by dotted key, such as `{"precision": 0.99}`.
        beam_options: Beam's own flags, such as `--runner=DataflowRunner`.

    Raises:
        UserError: For a mistake in the input or the settings.
    """
    start, resolved, out = time.perf_counter(), load(config, settings), storage.absolute(out)
    log = list(log) if isinstance(log, Iterator) else log
    is_own_work, work = not work, storage.absolute(work or beside(out))
    runner = Runner(work, beam_options, [out, *Given.paths_in(log, images, features)])
    inputs = Given.of(log, images, features)
    if classes is None and not inputs.folders:
        raise UserError("Say which classes to find, with --classes. `autoset discover` can propose some.")
    specs = class_lists.read(inputs.folders if classes is None else classes)
    number = {spec.name: n for n, spec in enumerate(specs)}
    marked = [] if marks is None else mark_files.read(marks, list(number))
    answers = [(mark.term, number[mark.label], mark.right) for mark in marked if mark.term]
    emit.keep_apart(out, work, inputs.log_paths, inputs.paths)
    recipe = Recipe(work, inputs.plan(work, resolved), specs, [], resolved, answers)
    with emit.claim(out, work, is_own_work) as output:
        runner.check = output.check
        marked = mark_files.as_logged(marked, _logged_ids(recipe, runner))
        recipe = replace(recipe, marks=[(m.image_id, number[m.label], m.right) for m in marked if not m.term])
        learned = recipe.learn(runner)
        source, models = recipe.look_again(runner, learned)
        queries = fit.shareable_terms(learned.fitted)
        names = [*number, *(terms[0] if terms else _HIDDEN for terms in queries[len(specs) :])]
        output.check()
        outcome = recipe.decide(runner, source, models, names, output.target)
        runner.end_dry_run("every job is finished")
        record = _record(recipe, replace(learned, source=source), models, outcome, queries)
        record.work = f"../{posixpath.basename(work)}" if is_own_work else work.removeprefix(f"{out}/")
        record.changes = _changes(out, outcome.decided, list(number))
        result = BuildResult(out, record)
        output.write_tables(outcome.decided, outcome.notes)
        page.write(BuiltDataset(out, result.run), output.next, marked)
        record.seconds = runner.seconds | {"total": round(time.perf_counter() - start, 2)}
        storage.write_json(f"{output.next}/run.json", result.run)
        output.withdraw()
        runner.job(
            "tidy",
            [export.remove_images],
            partial(_remove_old, outcome.decided, out, _old_lists(outcome.decided, out)),
        )
        is_exported = resolved.export_images and bool(recipe.sources.images)
        output.publish(
            [name for name, size in result.sizes.items() if size and is_exported], record.counts.kept_by_split
        )
        prune_work(work, runner.used | {*map(posixpath.dirname, recipe.sources.files)})
    return result


def _logged_ids(recipe: Recipe, runner: Runner) -> Iterator[Column]:
    joined = recipe.read(runner)[1]
    yield from (joined.read(n, "images", ["image_id"])["image_id"] for n in range(len(joined)))


def _old_lists(decided: Stage[Decided], out: str) -> list[str]:
    current = {export.list_of(decided, shard, out) for shard in range(len(decided))}
    return [path for path in export.lists(out) if path not in current]


def _remove_old(decided: Stage[Decided], out: str, lists: list[str], job: Job) -> None:
    job.map(export.remove_images, lists, decided, out)


def _changes(out: str, decided: Stage[Decided], names: list[str]) -> dict[str, dict[str, int]] | None:
    try:
        last = BuiltDataset(out)
        new = partial(emit.rows, decided, ["image_id", "label"], kept=True)
        return changes.changed(changes.compare(changes.labels_of(last), new, names, last.record.counts.kept))
    except UserError:  # There is no last build, or it is damaged.
        return None


def _record(
    recipe: Recipe, learned: Learned, models: Models, outcome: Outcome, queries: list[list[str]]
) -> BuildRecord:
    decided, lexicon, classes = outcome.decided, fit.lexicon(learned.fitted), len(recipe.specs)
    kept, confidence = np.array(decided.total.kept), np.array(decided.total.confidence)
    counted, senses = kept * recipe.can_estimate, lexicon.senses
    stages: dict[str, Stage[Any]] = {"log": learned.log, "clicks": learned.source.joined}
    stages |= {"embedded": learned.source.embedded, "model": learned.fitted, "decisions": decided}
    parents = [recipe.specs[n].name if n >= 0 else None for n in lexicon.parents()]
    return BuildRecord(
        format=versions.current("dataset"),
        versions=libraries(),
        config=recipe.config.model_dump(mode="json") | {"text_model": learned.plan.planned.total.text_model},
        work=recipe.work,
        stages={name: posixpath.basename(stage.folder) for name, stage in stages.items()},
        shards=len(decided),
        feature_size=None if recipe.sources.features else recipe.first_size,
        counts=_counts(learned, models, decided.total, len(recipe.marks)),
        cut=outcome.cut,
        estimated_precision=_estimate(confidence.sum(), counted.sum()),
        estimated_precision_at_best=round(confidence.sum() / counted.sum(), 4) if counted.any() else None,
        classes=[
            ClassRecord(
                **dict(spec) | {"parent": spec.parent or parents[n]},
                label_id=n,
                kept=kept[n],
                estimated_precision=_estimate(confidence[n], counted[n]),
                queries=queries[n],
                is_ambiguous=bool(senses and n in senses.classes[senses.meant < 0]),
            )
            for n, spec in enumerate(recipe.specs)
        ],
        questions=list(outcome.questions),
        rivals=[terms for terms in queries[classes:] if terms],
    )


def _counts(learned: Learned, models: Models, decided: Decided, marks: int) -> Counts:
    log, joined, embedded = learned.log.total, learned.source.joined.total, learned.source.embedded.total
    return Counts(
        rows=log.rows,
        unreadable_rows=log.unreadable,
        other_events=log.other_events,
        pairs=joined.pairs,
        images=sum(joined.sizes),
        embedded=embedded.images,
        looked_again=learned.source.full_size.total.images if learned.source.full_size else 0,
        second_opinions=models.consulted.total.asked if models.consulted else 0,
        learned_from=learned.fitted.total.images,
        marks=marks,
        marks_unmatched=marks - embedded.marks,
        kept=sum(decided.kept),
        kept_by_origin=decided.origin,
        kept_by_split=decided.split,
        dropped=decided.dropped,
    )


def _estimate(total: float, count: int) -> float | None:
    return round(cautious(float(total / count)), 4) if count else None
