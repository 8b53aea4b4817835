"""From a collection of rows to a log."""

import json
from collections.abc import Mapping
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from autoset import storage
from autoset.errors import UserError


class WriteLog(beam.PTransform):
    """Write rows to the new folder `folder`, which `autoset build` then takes as its log.

    A row is a dict, a `beam.Row` or a named tuple, and may be nested. Its fields play the same parts as the
    columns of any other log. The result is the names of the files.
    """

    def __init__(self, folder: storage.AnyPath) -> None:
        super().__init__()
        self.folder = storage.absolute(folder)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if storage.info(self.folder).is_file or storage.listing(self.folder):
            raise UserError(f"{self.folder} is not empty, so clicks could count twice. Name a new folder.")
        return (
            rows
            | "Encode" >> beam.Map(_line)
            | "Write" >> beam.io.WriteToText(f"{self.folder}/log", ".jsonl", skip_if_empty=True)
        )


def _line(row: Any) -> str:
    if not isinstance(fields := _plain(row), dict):
        raise UserError(f"A log's row needs named fields, which a {type(row).__name__} lacks. Give a dict.")
    Metrics.counter("autoset", "write_log/rows").inc()
    return json.dumps(fields, default=str)


def _plain(value: Any) -> Any:
    match value:
        case Mapping():
            return {name: _plain(field) for name, field in value.items()}
        case _ if hasattr(value, "_asdict"):
            return _plain(value._asdict())
        case list() | tuple():
            return list(map(_plain, value))
        case bytes():
            return value.decode(errors="backslashreplace")
    return value
