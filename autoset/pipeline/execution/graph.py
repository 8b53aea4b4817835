"""A job's graph: a named transform for each stage, each of which waits for the one before."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

# Beam remarks on absent extras through the root logger, and would give that a handler for good.
logging.root.addHandler(_silence := logging.NullHandler())
import apache_beam as beam  # noqa: E402
from apache_beam.metrics import Metrics  # noqa: E402

logging.root.removeHandler(_silence)


class Tasks(Protocol):
    def calls(self, stage: str) -> Sequence[Any]: ...

    def without_script(self) -> Tasks: ...

    def perform(self, call: Any) -> Mapping[str, object]: ...


class RunStage(beam.PTransform):
    """From the one element that says that all before it is done, to such an element again."""

    def __init__(self, stage: str) -> None:
        super().__init__(stage.title().replace("_", ""))
        self.stage = stage

    def expand(self, ready: beam.PCollection) -> beam.PCollection:
        return (
            ready
            | "Plan" >> beam.FlatMapTuple(_plan, self.stage)
            | "Spread" >> beam.GroupByKey()
            | "Run" >> beam.FlatMapTuple(_run, self.stage)
            | "Wait" >> beam.GroupByKey()
        )


def build(pipeline: beam.Pipeline, stages: Sequence[str], tasks: Tasks, width: int = 1) -> None:
    """Dask never has more partitions than the start has elements, so empty ones fill that up to `width`."""
    ready = pipeline | "Start" >> beam.Create([(0, [tasks])] + [(0, [])] * (width - 1), reshuffle=False)
    for stage in stages:
        ready |= RunStage(stage)


def _plan(_: int, done: Iterable[Any], stage: str = "") -> Iterator[tuple[int, Any]]:
    """The element without a call keeps the job going when a stage has nothing to do.

    A task's key is its own number, since a runner that lost a worker may plan again when some are done.
    """
    if tasks := next(filter(None, done), None):
        yield from ((call.number, (tasks.without_script(), call)) for call in tasks.calls(stage))
        yield -1, (tasks, None)


def _run(_: int, group: Iterable[Any], stage: str = "") -> Iterator[tuple[int, Any]]:
    tasks, call = next(iter(group))
    if call is not None:
        _count(stage, tasks.perform(call))
    yield 0, tasks if call is None else None


def _count(stage: str, receipt: Mapping[str, object]) -> None:
    """Counters are for watching a remote job. Not every runner has them, so the files stay the record."""
    for name, value in receipt.items():
        if isinstance(value, dict):
            _count(f"{stage}/{name}", value)
        elif name not in ("pieces", "histogram"):
            counts = [n for n in (value if isinstance(value, list | tuple) else [value]) if type(n) is int]
            if counts:
                Metrics.counter("autoset", f"{stage}/{name}").inc(sum(counts))
