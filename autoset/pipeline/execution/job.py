"""A job: several stages that Beam runs one after another, with no step on the launcher between them.

A job is written as a script, a function that calls `Job.map` for each stage. What a stage is given depends on
the receipts of those before it, so the script is replayed: each time, it returns from the stages that are
finished and stops at the first that is not, whose tasks Beam then runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Concatenate

import autoset
from autoset import cores
from autoset.arrays.hashing import digest
from autoset.workdir.stage import Receipt, Stage, Task, receipts

type Step = Callable[..., Receipt]

_LIBRARIES = "autoset apache-beam torch faiss-cpu sentence-transformers pyarrow pillow numpy scipy"


class Shards(list[int]):
    """The shard numbers of a stage. With `images`, a step's progress is counted up to that, not in tasks."""

    def __init__(self, stage: Stage[Any], images: int | None = None) -> None:
        super().__init__(range(len(stage)))
        self.images = images


@dataclass(frozen=True)
class Call:
    """One task, as a worker gets it."""

    step: Step
    folder: str
    number: int
    arguments: tuple
    counts_itself: bool

    def perform(self, build: str, advance: Callable[[int], None]) -> Receipt:
        task = Task(self.folder, self.number, advance)
        with cores.one_thread_each():
            receipt = self.step(task, *self.arguments)
        task.finish(receipt, build)
        advance(not self.counts_itself)
        return receipt


@dataclass
class Unfinished(Exception):
    """Where a script stopped."""

    calls: list[Call]
    size: tuple[int, str]
    """How much there is to do, and in what unit."""


@dataclass(frozen=True)
class Job:
    work: str
    build: str
    """Differs from one run to the next."""
    used: set[str] = field(default_factory=set)

    def map[Item, **P, R: Receipt](
        self,
        step: Callable[Concatenate[Task, Item, P], R],
        items: Sequence[Item],
        *shared: P.args,
        **_: P.kwargs,
    ) -> Stage[R]:
        """A stage that runs `step(task, item, *shared)` for each item."""
        return self._stage(step, [(item,) for item in items], shared, getattr(items, "images", None))

    def once[**P, R: Receipt](
        self, step: Callable[Concatenate[Task, P], R], *arguments: P.args, **_: P.kwargs
    ) -> Stage[R]:
        """A stage of one task."""
        return self._stage(step, [()], arguments, None)

    def _stage(self, step: Step, items: list[tuple], shared: tuple, images: int | None) -> Stage[Any]:
        key, kind = digest(repr((code_version(), items, shared)).encode()), step.__annotations__["return"]
        self.used.add(folder := f"{self.work}/{step.__name__}-{key[:16]}")
        found = receipts(folder, range(len(items)), kind, self.build)
        calls = [
            Call(step, folder, number, item + shared, images is not None)
            for number, item in enumerate(items)
            if found[number] is None
        ]
        if calls:
            size = (len(calls), "tasks") if images is None else (images * len(calls) // len(items), "images")
            raise Unfinished(calls, size)
        return Stage.of(folder, found, kind)


@cache
def code_version() -> str:
    """Changes with any line of the package, and with any library that shapes a result."""
    sources = sorted(Path(autoset.__file__).parent.rglob("*.py"))
    return digest(b"".join(path.read_bytes() for path in sources) + repr(libraries()).encode())


def libraries() -> dict[str, str]:
    """Without the build, as in 2.16.0+cpu: workers have torch without CUDA, and the launcher need not."""
    return {name: version(name).partition("+")[0] for name in _LIBRARIES.split()}
