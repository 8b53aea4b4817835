"""Running stages: in Beam jobs, or on the launcher."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Concatenate

from autoset import progress, storage
from autoset.errors import DryRun, UserError
from autoset.pipeline.execution.engine import Engine
from autoset.pipeline.execution.job import Call, Job, Step, Unfinished, code_version
from autoset.workdir.stage import Receipt, Stage, Task

_CHECK_EVERY = 2
"""Seconds."""


@dataclass
class _Watcher:
    """The progress of a job whose workers are this process's threads."""

    seconds: dict[str, float]
    failure: BaseException | None = None
    _stage: ExitStack = field(default_factory=ExitStack)
    _bar: Callable[[int], None] = field(init=False)

    def begin(self, name: str, total: int | None, unit: str) -> None:
        self.end()
        self._bar = self._stage.enter_context(self._timed(name.replace("_", " "), total, unit))

    def advance(self, steps: int) -> None:
        if self.failure:
            raise InterruptedError("The job has already stopped.")
        self._bar(steps)

    def end(self) -> None:
        self._stage.close()

    @contextmanager
    def _timed(self, title: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        start = time.perf_counter()
        with progress.bar(title, total, unit) as advance:
            yield advance
        self.seconds[title] = round(self.seconds.get(title, 0) + time.perf_counter() - start, 2)


_watchers: dict[str, _Watcher] = {}
"""By the job's name. Remote workers have none."""


@dataclass(frozen=True)
class Workload:
    """What Beam's workers do for one job."""

    name: str
    job: Job
    script: Callable[[Job], object]
    code: str
    check: Callable[[], object]

    def calls(self, stage: str) -> list[Call]:
        """The tasks of `stage`, if it is the first that is unfinished."""
        if self.code != code_version():
            self._report(
                UserError("The workers have another autoset, or other libraries. Build their image again.")
            )
        try:
            self.script(self.job)
        except Unfinished as next_stage:
            watcher = _watchers.get(self.name)
            if next_stage.calls[0].step.__name__ == stage and not (watcher and watcher.failure):
                if watcher:
                    watcher.begin(stage, *next_stage.size)
                return next_stage.calls
        except UserError:
            pass  # The launcher's own replay raises it again.
        return []

    def without_script(self) -> Workload:
        """All that `perform` needs. The script names every input file, which is much to send each time."""
        return replace(self, script=id)

    def perform(self, call: Call) -> dict[str, object]:
        """Returns the task's receipt."""
        watcher, due = _watchers.get(self.name), 0.0

        def advance(steps: int) -> None:
            nonlocal due
            if watcher:
                watcher.advance(steps)
            if time.monotonic() >= due:
                due = time.monotonic() + _CHECK_EVERY
                self.check()

        try:
            advance(0)
            return dict(call.perform(self.job.build, advance))
        except Exception as error:
            self._report(error)
            return {}

    @property
    def error_file(self) -> str:
        return f"{self.job.work}/{self.name}.error"

    def _report(self, error: Exception) -> None:
        if watcher := _watchers.get(self.name):  # Beam would print a traceback, so the launcher raises it.
            watcher.failure = watcher.failure or error
            return
        if isinstance(error, UserError):
            storage.write_bytes(self.error_file, str(error).encode())
        raise error


class Runner:
    def __init__(self, work: str, beam_options: Sequence[str] = (), paths: Sequence[str] = ()) -> None:
        """`paths` are the other places that workers must be able to reach."""
        self.work, self.seconds = work, dict[str, float]()
        self.engine, self._job = Engine(beam_options, [work, *paths]), Job(work, uuid.uuid4().hex)
        self.check: Callable[[], object] = bool
        """Raises if the build must stop. Workers call it before each task, and now and then during it."""

    @property
    def used(self) -> set[str]:
        """The folders of the stages so far, whether they were run or found finished."""
        return self._job.used

    def job[R](self, title: str, steps: Sequence[Step], script: Callable[[Job], R]) -> R:
        """Run `script` as one Beam job. `steps` are those that it may call, in order."""
        try:
            return script(self._job)
        except Unfinished as first:
            names = [step.__name__ for step in steps[steps.index(first.calls[0].step) :]]
        name = f"{self.engine.name}-{title}-{uuid.uuid4().hex[:6]}"
        workload = Workload(name, Job(self.work, self._job.build), script, code_version(), self.check)
        with self._watch(name, title) as watcher:
            self._submit(workload, names)
        self.check()  # First, since it may be why the job failed.
        if watcher.failure:
            raise watcher.failure
        self.end_dry_run(f"the job {name} is valid")
        try:
            return script(self._job)
        except Unfinished as left:
            raise OSError(f"{left.calls[0].folder} is incomplete. The same command resumes it.") from None

    def on_launcher[**P, R: Receipt](
        self, step: Callable[Concatenate[Task, P], R], *arguments: P.args, **named: P.kwargs
    ) -> Stage[R]:
        """Run `step(task, *arguments)` here. It must read only a bounded amount."""
        try:
            return self._job.once(step, *arguments, **named)
        except Unfinished as stage:
            [call] = stage.calls
        self.end_dry_run(f"the next stage, {step.__name__}, is not a job")
        with self._watch(call.folder, step.__name__) as watcher:
            call.perform(self._job.build, watcher.advance)
        return self._job.once(step, *arguments, **named)

    def end_dry_run(self, finding: str) -> None:
        if self.engine.dry:
            raise DryRun(f"Dry run: {finding}. Nothing was run.")

    @contextmanager
    def _watch(self, name: str, title: str) -> Iterator[_Watcher]:
        _watchers[name] = watcher = _Watcher(self.seconds)
        try:
            watcher.begin(title, None, "steps")
            yield watcher
        except BaseException as error:
            watcher.failure = error  # The entry stays, so that tasks that are still running stop.
            raise
        else:
            del _watchers[name]
        finally:
            watcher.end()

    def _submit(self, workload: Workload, stages: list[str]) -> None:
        try:
            self.engine.run(workload.name, stages, workload)
        except UserError:
            raise
        except Exception as error:
            # Runners wrap what a task raised, each in its own way.
            if storage.exists(workload.error_file):
                raise UserError(storage.read_bytes(workload.error_file).decode()) from None
            raise OSError(
                f"The Beam job {workload.name} failed: {error}. The same command resumes it."
            ) from error
