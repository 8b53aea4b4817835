"""Running stages: as Beam jobs, or on the launcher."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from autoset import cores, progress, storage
from autoset.arrays.hashing import digest
from autoset.errors import DryRun, UserError
from autoset.pipeline.engine import Engine
from autoset.pipeline.stage import FORMAT, Receipt, Stage, Task, read_receipts

Step = Callable[..., Receipt]
_watchers: dict[str, Callable[[int], None] | None] = {}
"""The progress of this process's own jobs, or None once interrupted. Remote workers have no entry."""
_failures: dict[str, Exception] = {}


class Runner:
    def __init__(self, work: str, beam_options: Sequence[str] = (), paths: Sequence[str] = ()) -> None:
        """`paths` are the other places that workers must be able to reach."""
        self.work, self.seconds = work, dict[str, float]()
        self.used = set[str]()
        """The folders of the stages so far, whether they were run or found finished."""
        self._engine, self._code = Engine(beam_options, [work, *paths]), (FORMAT, version("autoset"))

    def map(self, step: Step, items: Sequence[Any], *shared: Any, total: int | None = None) -> Stage:
        """Run `step(task, item, *shared)` for each item on Beam's workers.

        Progress is counted in tasks, or up to `total` images if the step reports them.
        """
        folder = self._folder(step, items, shared)
        done = storage.each(_is_done, (Task(folder, number) for number in range(len(items))), folder)
        todo = [(number, item) for number, item in enumerate(items) if not done[number]]
        if todo:
            counts = (len(todo), "tasks") if total is None else (total * len(todo) // len(items), "images")
            with self._watch(step, *counts) as job:
                perform = partial(_perform, step, folder, job, shared, total is None)
                self._submit(step.__name__, todo, perform, folder, job)
        return _finished(folder, len(items))

    def here(self, step: Step, *arguments: Any) -> Stage:
        """Run `step(task, *arguments)` on the launcher. It must read only a bounded amount."""
        task = Task(self._folder(step, [None], arguments), 0)
        if not _is_done(task):
            self.end_dry_run(f"the next stage, {step.__name__}, is not a job")
            with self._watch(step, None, "steps"), cores.one_thread_each():
                storage.write_json(task.path("receipt.json"), step(task, *arguments))
        return _finished(task.folder, 1)

    def end_dry_run(self, finding: str) -> None:
        if self._engine.dry:
            raise DryRun(f"Dry run: {finding}. Nothing was run.")

    def _folder(self, step: Step, items: Sequence[Any], shared: tuple[Any, ...]) -> str:
        key = digest(repr((self._code, list(items), shared)).encode())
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
                storage.write_json(task.path("receipt.json"), step(task, item, *shared))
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


def _finished(folder: str, tasks: int) -> Stage:
    receipts = read_receipts(folder, tasks)
    return Stage(folder, digest(repr(receipts).encode()), tuple(r.get("pieces", 0) for r in receipts))
