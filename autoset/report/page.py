"""Writing report.html, with its styles and scripts inside."""

import base64
import hashlib
import posixpath
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays.hashing import digest
from autoset.dataset.format import ClassRecord, Question
from autoset.dataset.reader import BuiltDataset
from autoset.dataset.summary import BuildResult
from autoset.inputs.marks import Mark, shown_ids
from autoset.report import glossary, lists
from autoset.report.selection import audit_sample, with_subjects
from autoset.report.tallies import Tallies, ranked
from autoset.storage import versions

_SCRIPTS = (
    *("basics", "lists", "marks", "audit", "saving"),
    *("chooser", "cards", "marking", "pager", "class", "questions", "views", "keys"),
)
_LISTED = 6
"""How many rivals and confused classes a class's page names."""


def write(dataset: BuiltDataset, folder: str, marks: Sequence[Mark] = ()) -> None:
    """`marks` are those that the build obeyed. The page carries them into the next file that it saves."""
    run, result, tallies = dataset.record, BuildResult(dataset.folder, dataset.record), Tallies()
    names, batches = list(result.sizes), lists.batches(run)
    build = digest(repr((run.stages, run.counts, names, list(marks))).encode())[:12]
    examples = pa.array([i for asked in run.questions for i in asked.examples + asked.others], pa.string())
    parts: list[list[Any]] = [[] for _ in names]
    subjects: dict[str, int] = {}
    audited, asked_about = [], []
    for number, shards in enumerate(batches):
        table = with_subjects(lists.decisions(dataset, shards), names, marks)
        tallies.add(table, names)
        audited.append(audit_sample(table, marks))
        asked_about.append(table.filter(pc.is_in(table["image_id"], examples)))
        marked = table.filter(table["is_marked"])
        subjects |= dict(zip(marked["image_id"].to_pylist(), marked["subject"].to_pylist(), strict=True))
        batch = dict(lists.parts(dataset, table, -(-lists.THUMBNAILS // len(batches))))
        is_small = run.counts.images <= lists.THUMBNAILS
        paths = {} if is_small else lists.store(folder, number, build, batch)
        for subject, part in batch.items():
            parts[subject].append(paths.get(subject) or part.to_pydict())
    featured = audit_sample(pa.concat_tables(audited), marks), pa.concat_tables(asked_about)
    audit, pictured = (lists.shown(dataset, rows, len(rows)).to_pydict() for rows in featured)
    concerns = tallies.concerns(result)
    data = {
        "format": versions.current("marks"),
        "build": build,
        "cut": run.cut,
        "meanings": {name: glossary.meaning(name) for name in run.counts.kept_by_origin | run.counts.dropped},
        "marks": [
            mark._asdict() | {"image_id": shown, "subject": subjects.get(mark.image_id, -1)}
            for mark, shown in zip(marks, _shown([mark.image_id for mark in marks]), strict=True)
        ],
        "audit": audit,
        "questions": list(map(_question, run.questions)),
        "examples": pictured,
        "classes": [
            _class(entry, tallies, concerns) | {"parts": parts[entry.label_id]} for entry in run.classes
        ],
    }
    page = _render(
        title=posixpath.basename(dataset.folder),
        run=run,
        result=result,
        label_ids={name: number for number, name in enumerate(names)},
        pairs=tallies.pairs(),
        concerns=concerns,
        data=data,
    )
    storage.write_bytes(f"{folder}/report.html", page.encode(errors="replace"))


def _shown(ids: list[str]) -> list[str]:
    return shown_ids(pa.array(ids, pa.string())).to_pylist()


def _question(asked: Question) -> dict[str, Any]:
    return asked.model_dump() | {"examples": _shown(asked.examples), "others": _shown(asked.others)}


def _class(entry: ClassRecord, tallies: Tallies, concerns: dict[str, list[str]]) -> dict[str, Any]:
    return {
        "name": (name := entry.name),
        "kept": entry.kept,
        "dropped": tallies.dropped[name].total(),
        "precision": entry.estimated_precision,
        "queries": entry.queries,
        "concerns": concerns.get(name, []),
        "rivals": ranked(tallies.rivals[name])[:_LISTED],
        "confused": ranked(tallies.confused[name])[:_LISTED],
    }


def _render(**values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {"number": "{:,}".format, "meaning": glossary.meaning, "allowed": _allowed}
    script = "\n".join(_asset(f"scripts/{name}.js") for name in _SCRIPTS)
    return templates.get_template("report.html").render(style=_asset("report.css"), script=script, **values)


def _asset(name: str) -> str:
    return files("autoset.report").joinpath(name).read_text("utf-8")


def _allowed(code: str) -> str:
    """How a content security policy names the one inline script or style that may run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
