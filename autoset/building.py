"""`autoset build`: from a click log and images to a dataset folder."""

import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from autoset import storage
from autoset.config import ConfigSource, Settings, load
from autoset.dataset import BuiltDataset
from autoset.inputs import classes as class_lists
from autoset.inputs import marks as mark_files
from autoset.inputs.classes import ClassSpec
from autoset.pipeline import emit
from autoset.pipeline.layout import FORMAT
from autoset.pipeline.recipe import Learned, Recipe
from autoset.pipeline.runner import Runner
from autoset.pipeline.sources import Sources
from autoset.pipeline.stage import Stage
from autoset.pipeline.work import prune_work
from autoset.report import page
from autoset.result import BuildResult

_LIBRARIES = "autoset", "apache-beam", "torch", "faiss-cpu", "sentence-transformers", "pyarrow", "pillow"
_HIDDEN = "(a rare term)"


def build(
    log: storage.AnyPath | Sequence[storage.AnyPath],
    *,
    classes: storage.AnyPath | Iterable[str | ClassSpec],
    out: storage.AnyPath,
    images: storage.AnyPath | None = None,
    features: storage.AnyPath | None = None,
    marks: storage.AnyPath | None = None,
    work: storage.AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
    beam_options: Sequence[str] = (),
) -> BuildResult:
    """Label the images in a click log, and write them to the folder `out` as a dataset.

    Args:
        log: Files, folders or globs of (image, query, clicks) rows.
        classes: A class list's path, or the names themselves.
        images: A folder, archive, glob of shards or catalogue. Not needed if the log has paths or URLs.
        features: Parquet with `image_id` and `embedding`, to use instead of the backbone.
        marks: Corrections to obey, as the report saves them.
        work: Where finished work is kept for later builds. By default, `work` inside `out`.
        config: A `Config` or a YAML file.
        settings: Changes to the config by dotted key, such as `{"precision": 0.99}`.
        beam_options: Beam's own flags, such as `--runner=DataflowRunner`.

    Raises:
        UserError: For a mistake in the input or the settings.
    """
    start, resolved, specs = time.perf_counter(), load(config, settings), class_lists.read(classes)
    out = storage.absolute(out)
    work = storage.absolute(work or f"{out}/work")
    number = {spec.name: n for n, spec in enumerate(specs)}
    marked = mark_files.read(marks, list(number)) if marks else []
    given = [(mark.image_id, number[mark.label], mark.right) for mark in marked]
    logs, others = (
        list(map(storage.absolute, storage.several(paths))) for paths in (log, [images, features])
    )
    runner = Runner(work, beam_options, [out, *logs, *others])
    emit.keep_apart(out, work, logs, others)
    recipe = Recipe(runner, Sources.plan(log, images, features, resolved), specs, given, resolved)
    with emit.claim(out, work):
        learned = recipe.learn()
        filtered, closer = recipe.filter(learned)
        queries = learned.queries(resolved.rare_below)
        names = [*number, *(terms[0] if terms else _HIDDEN for terms in queries[len(specs) :])]
        decided, cut = recipe.decide(learned, recipe.consult(learned, filtered), names)
        kept, confidence = np.array(decided.total("kept")), np.array(decided.total("confidence"))
        counted = kept * recipe.can_estimate
        exported = int(kept.sum()) if resolved.export_images and recipe.sources.images else 0
        emit.emit_images(runner, out, decided, exported, resolved.images)
        stages = {"log": learned.log, "clicks": learned.source.joined, "embedded": learned.source.embedded}
        stages |= {"model": learned.model, "decisions": decided}
        run = {
            "format": FORMAT,
            "versions": {name: version(name) for name in _LIBRARIES},
            "config": resolved.model_dump(mode="json"),
            "work": work.removeprefix(f"{out}/"),
            "stages": {name: stage.folder.removeprefix(f"{work}/") for name, stage in stages.items()},
            "shards": len(decided),
            "feature_size": None if features else recipe.first_size,
            "counts": _counts(learned, closer, decided, len(given)),
            "cut": cut,
            "estimated_precision": _mean(confidence.sum(), counted.sum()),
            "classes": [
                spec.model_dump(mode="json", exclude_defaults=True)
                | {
                    "label_id": n,
                    "kept": int(kept[n]),
                    "estimated_precision": _mean(confidence[n], counted[n]),
                    "queries": queries[n],
                }
                for n, spec in enumerate(specs)
            ],
            "rivals": [terms for terms in queries[len(specs) :] if terms],
        }
        emit.emit_rejects(out, decided)
        page.write(BuiltDataset(out, run), marked)
        run["seconds"] = runner.seconds | {"total": round(time.perf_counter() - start, 2)}
        storage.write_json(f"{out}/run.json", run)
        emit.emit_manifest(out, decided)
        prune_work(work, runner.used)
    return BuildResult.of(out, run)


def _counts(learned: Learned, closer: Stage | None, decided: Stage, marks: int) -> dict[str, Any]:
    source = learned.source
    return {
        "rows": learned.log.total("rows"),
        "unreadable_rows": learned.log.total("unreadable"),
        "pairs": source.joined.total("pairs"),
        "images": source.joined.total("images"),
        "embedded": source.embedded.total("embedded"),
        "looked_again": closer.total("embedded") if closer else 0,
        "learned_from": learned.model.total("images"),
        "marks": marks,
        "marks_unmatched": marks - source.embedded.total("marks"),
        "kept": sum(decided.total("kept")),
        "kept_by_origin": decided.total("origin"),
        "kept_by_split": decided.total("split"),
        "dropped": decided.total("dropped"),
    }


def _mean(total: float, count: int) -> float | None:
    return round(float(total / count), 4) if count else None
