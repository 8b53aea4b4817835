"""Writing report.html: one file, with its styles, scripts and data inside."""

import base64
import hashlib
import posixpath
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa

from autoset import storage
from autoset.arrays.hashing import digest
from autoset.dataset.format import BuildRecord
from autoset.dataset.reader import BuiltDataset
from autoset.dataset.summary import BuildResult
from autoset.inputs.marks import Mark
from autoset.report import glossary, thumbnails
from autoset.report.selection import Selection, with_subjects
from autoset.report.tallies import Tallies, ranked
from autoset.storage import versions

_SCRIPTS = "marks.js", "cards.js", "views.js"
_LISTED = 6
"""How many rivals and confused classes a class's page names."""


def write(dataset: BuiltDataset, folder: str, marks: Sequence[Mark] = ()) -> None:
    """`marks` are those that the build obeyed. The page carries them into the next file that it saves."""
    run, result, tallies = dataset.record, BuildResult(dataset.folder, dataset.record), Tallies()
    names = list(result.sizes)
    # A page that is fetched from a bucket arrives without the files beside it.
    linked = dataset.config.export_images and storage.is_local(dataset.folder)
    selection = Selection.sized(len(names), run.counts.images, linked, marks)
    shown: list[pa.Table] = []
    for shard in dataset.shards:
        table = with_subjects(dataset.decisions(shard), names)
        tallies.add(table, names)
        shown = [selection.narrow(pa.concat_tables([*shown, table]))]
    rows = shown[0].sort_by("image_id")
    galleries, concerns = selection.galleries(rows), tallies.concerns(result)
    data = {
        "format": versions.current("marks"),
        "round": digest(repr((names, list(marks))).encode()),
        "marks": marks,
        "images": _images(rows, thumbnails.sources(dataset, rows, linked)),
        "audit": galleries["audit"].tolist(),
        "classes": _classes(run, tallies, concerns, galleries, rows["subject"].to_numpy()),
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


def _images(rows: pa.Table, sources: list[str | None]) -> dict[str, list]:
    """By column. No query is here, and no `detail`, which may hold a local path."""
    names = ["image_id", "subject", "outcome", "label", "confidence", "clicked", "other"]
    kept = rows["reason"].is_null().to_pylist()
    return rows.select(names).to_pydict() | {"kept": kept, "source": sources}


def _classes(
    run: BuildRecord,
    tallies: Tallies,
    concerns: dict[str, list[str]],
    galleries: dict[str, np.ndarray],
    subjects: np.ndarray,
) -> list[dict[str, Any]]:
    classes: list[dict[str, Any]] = [
        {
            "name": (name := entry.name),
            "kept": entry.kept,
            "precision": entry.estimated_precision,
            "queries": entry.queries,
            "concerns": concerns.get(name, []),
            "reasons": ranked(tallies.dropped[name]),
            "rivals": ranked(tallies.rivals[name])[:_LISTED],
            "confused": ranked(tallies.confused[name])[:_LISTED],
            "galleries": {gallery: [] for gallery in ("surest", "near", "relabelled", "dropped")},
        }
        for entry in run.classes
    ]
    for gallery in classes[0]["galleries"]:
        for row in galleries[gallery].tolist():
            classes[subjects[row]]["galleries"][gallery].append(row)
    return classes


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
    script = "\n".join(map(_asset, _SCRIPTS))
    return templates.get_template("report.html").render(style=_asset("report.css"), script=script, **values)


def _asset(name: str) -> str:
    return files("autoset.report").joinpath(name).read_text("utf-8")


def _allowed(code: str) -> str:
    """How a content security policy names the one inline script or style that may run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
