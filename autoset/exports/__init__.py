"""`autoset export`: a dataset or a run in the layout of another tool. Each format is one file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from autoset import storage
from autoset.config import ConfigSource, Settings, load
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError, suggest
from autoset.exports import destination, imagefolder, parquet, webdataset, xlsa17
from autoset.inputs.classes import ClassSpec
from autoset.inputs.tables import frames

FORMATS: dict[str, Callable[[BuiltDataset, Path], dict[str, int]]] = {
    "imagefolder": imagefolder.write,
    "webdataset": webdataset.write,
    "parquet": parquet.write,
    "xlsa17": xlsa17.write,
}
"""Each fills an empty folder, and returns how many images went where."""
ONNX = "onnx"
"""The one format that is for a run."""


@dataclass(frozen=True)
class Exported:
    out: str
    counts: Mapping[str, int]
    """Every kept image, by split or by the reason for leaving it out. For a run, its number of classes."""

    def __str__(self) -> str:
        lines = (f"{count:>12,}  {name}" for name, count in self.counts.items())
        return "\n".join([*lines, f"The export is in {self.out}."])


@frames.accepted
def export(
    dataset: storage.AnyPath,
    format: str,
    out: storage.AnyPath,
    *,
    unseen: storage.AnyPath | None = None,
    semantics: storage.AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> Exported:
    """Write the kept images of a built dataset, or the model of a trained run, to the folder `out`.

    Args:
        format: imagefolder, webdataset, parquet or xlsa17, or onnx for a run. The arguments after `out` are
            for xlsa17.
        out: A local folder that is new, empty or an unchanged earlier export.
        unseen: A list of the unseen classes. By default, a fifth of the classes.
        semantics: A table of attributes or descriptions. By default, what the class list says.
        config: A `Config` or a YAML file. Any `backbone` setting replaces the build's stored features.
        settings: Changes to the config by dotted key.
    """
    if format not in (names := [*FORMATS, ONNX]):
        raise UserError(f"--format is one of {', '.join(names)}, not {format!r}.{suggest(format, names)}")
    if format != "xlsa17" and (unseen or semantics or config or settings):
        raise UserError("--unseen, --semantics, --config and --set are only for xlsa17. Leave them out.")
    if format == ONNX:
        return _export_run(storage.absolute(dataset), storage.absolute(out))
    built, write = BuiltDataset(dataset), FORMATS[format]
    if format == "xlsa17":
        write = partial(xlsa17.write, config=load(config, settings), unseen=unseen, source=semantics)
    if not built.record.counts.kept:
        raise UserError(f"{dataset} kept no images, so there is nothing to export. See its report.html.")
    out = storage.absolute(out)
    with destination.staged(out, format, built.classes) as folder:
        return Exported(out, {name: count for name, count in write(built, folder).items() if count})


def _export_run(run: str, out: str) -> Exported:
    from autoset.exports import onnx  # Loads torch, which datasets do without.

    model = onnx.open_run(run)
    with destination.staged(out, ONNX, [ClassSpec(name=name) for name in model.classes]) as folder:
        return Exported(out, onnx.write(model, folder))
