"""Running stages: as Beam jobs, or on the launcher."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Concatenate

import autoset
from autoset import cores, progress, storage
from autoset.arrays.hashing import digest
from autoset.errors import DryRun, UserError
from autoset.pipeline.execution.engine import Engine
from autoset.workdir.stage import Receipt, Stage, Task

_LIBRARIES = [
    "autoset",
    "apache-beam",
    "torch",
    "faiss-cpu",
    "sentence-transformers",
    "pyarrow",
    "pillow",
    "numpy",
    "scipy",
]
Step = Callable[..., Receipt]
_watchers: dict[str, Callable[[int], None] | None] = {}
"""The progress of this process's own jobs, or None once interrupted. Remote workers have no entry."""
_failures: dict[str, Exception] = {}


class Shards(list[int]):
    """The shard numbers of a stage. With `images`, a step's progress is counted up to that, not in tasks."""

    def __init__(self, stage: Stage[Any], images: int | None = None) -> None:
        super().__init__(range(len(stage)))
        self.images = images


class Runner:
    def __init__(self, work: str, beam_options: Sequence[str] = (), paths: Sequence[str] = ()) -> None:
        """`paths` are the other places that workers must be able to reach."""
        self.work, self.seconds = work, dict[str, float]()
        self.used = set[str]()
        """The folders of the stages so far, whether they were run or found finished."""
        self._engine = Engine(beam_options, [work, *paths])

    def map[Item, **P, R: Receipt](
        self,
        step: Callable[Concatenate[Task, Item, P], R],
        items: Sequence[Item],
        *shared: P.args,
        **_: P.kwargs,
    ) -> Stage[R]:
        """Run `step(task, item, *shared)` for each item on Beam's workers."""
        folder, total = self._folder(step, items, shared), items.images if isinstance(items, Shards) else None
        done = storage.each(_is_done, (Task(folder, number) for number in range(len(items))), folder)
        todo = [(number, item) for number, item in enumerate(items) if not done[number]]
        if todo:
            counts = (len(todo), "tasks") if total is None else (total * len(todo) // len(items), "images")
            with self._watch(step, *counts) as job:
                perform = partial(_perform, step, folder, job, shared, total is None)
                self._submit(step.__name__, todo, perform, folder, job)
        return Stage.finished(folder, len(items), step.__annotations__["return"])

    def on_launcher[**P, R: Receipt](
        self, step: Callable[Concatenate[Task, P], R], *arguments: P.args, **named: P.kwargs
    ) -> Stage[R]:
        """Run `step(task, *arguments)` here. It must read only a bounded amount."""
        task = Task(self._folder(step, [named], arguments), 0)
        if not _is_done(task):
            self.end_dry_run(f"the next stage, {step.__name__}, is not a job")
            with self._watch(step, None, "steps") as job, cores.one_thread_each():
                task = Task(task.folder, 0, _watchers[job] or task.advance)
                storage.write_json(task.path("receipt.json"), step(task, *arguments, **named).model_dump())
        return Stage.finished(task.folder, 1, step.__annotations__["return"])

    def end_dry_run(self, finding: str) -> None:
        if self._engine.dry:
            raise DryRun(f"Dry run: {finding}. Nothing was run.")

    def _folder(self, step: Step, items: Sequence[Any], shared: tuple[Any, ...]) -> str:
        key = digest(repr((code_version(), list(items), shared)).encode())
        self.used.add(folder := f"{self.work}/{step.__name__}-{key[:16]}")
        return folder

    @contextmanager
    def _watch(self, step: Step, total: int | None, unit: str) -> Iterator[str]:
        job, title, start = uuid.uuid4().hex, step.__name__.replace("_", " "), time.perf_counter()
        try:
            with progress.bar(title, total, unit) as _watchers[job]:
                yield job
        finally:
            _watchers[job] = None
            self.seconds[title] = round(self.seconds.get(title, 0) + time.perf_counter() - start, 2)

    def _submit(self, name: str, todo: list[Any], perform: Callable, folder: str, job: str) -> None:
        title = f"{self._engine.name}-{name.replace('_', '-')}-{job[:6]}"
        try:
            self._engine.run(title, name, perform, todo)
        except UserError:
            raise
        except Exception as error:
            # Runners wrap what a task raised, each in its own way.
            if storage.exists(f"{folder}/{job}.error"):
                raise UserError(storage.read_bytes(f"{folder}/{job}.error").decode()) from None
            raise OSError(f"The Beam job {title} failed: {error}. The same command resumes it.") from error
        if job in _failures:
            raise _failures.pop(job)
        self.end_dry_run(f"the job {title} is valid")


def _perform(
    step: Step, folder: str, job: str, shared: tuple, count_task: bool, number: int, item: Any
) -> int:
    def advance(steps: int) -> None:
        if job in _watchers:
            if job in _failures or (watcher := _watchers[job]) is None:
                raise InterruptedError("The job has already stopped.")
            watcher(steps)

    task = Task(folder, number, advance)
    try:
        advance(0)
        if not _is_done(task):  # An engine retries a whole bundle, finished tasks and all.
            with cores.one_thread_each():
                storage.write_json(task.path("receipt.json"), step(task, item, *shared).model_dump())
        advance(count_task)
    except Exception as error:
        if job in _watchers:  # Beam would print a traceback, so the launcher raises it after the job.
            _failures.setdefault(job, error)
            return number
        if isinstance(error, UserError):
            storage.write_bytes(f"{folder}/{job}.error", str(error).encode())
        raise
    return number


def _is_done(task: Task) -> bool:
    path = task.path("receipt.json")
    return storage.exists(path) and not storage.read_json(path).get("volatile")


@cache
def code_version() -> str:
    """Changes with any line of the package, and with any library that shapes a result."""
    sources = sorted(Path(autoset.__file__).parent.rglob("*.py"))
    return digest(b"".join(path.read_bytes() for path in sources) + repr(libraries()).encode())


def libraries() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}
