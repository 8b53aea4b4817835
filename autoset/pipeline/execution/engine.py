"""Beam: checking the user's options for it, and running one job."""

import io
import logging
import uuid
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from typing import Any

from autoset import cores, storage
from autoset.errors import UserError
from autoset.pipeline.execution import graph, worker_image

# isort: split
# After `graph`, which imports Beam quietly.
import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import PipelineState, create_runner

# Beam warns that in-memory workers share the GIL. Ours spend their time in libraries that release it.
logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(
    lambda record: "direct_num_workers" not in str(record.msg)
)

_LOCAL = "direct", "fnapi"
_NEVER_FINISH = "template_location", "streaming", "no_wait_until_finish"
_BRING_AUTOSET = "sdk_container_image", "setup_file", "extra_packages"


class Engine:
    """Where jobs run. `paths` are what their tasks read and write."""

    def __init__(self, flags: Sequence[str], paths: Sequence[str]) -> None:
        runner = _parse(flags).get("runner", "DirectRunner")
        kind = runner.rpartition(".")[2].lower().removesuffix("runner")
        if kind == "dask":  # Beam knows it only by its full name.
            runner = "apache_beam.runners.dask.dask_runner.DaskRunner"
        given = _given(flags, None if kind in _LOCAL else runner)
        self.dry = bool(given.get("dry_run"))
        self.name: str = given.get("job_name", f"autoset-{uuid.uuid4().hex[:8]}")
        self._image: str = given.get("sdk_container_image", "")
        if self.dry and kind != "dataflow":
            raise UserError("Only Dataflow has a dry run. Add --runner=DataflowRunner, or drop --dry_run.")
        self._flags, self._width = [*flags, f"--runner={runner}"], 1
        if kind in _LOCAL:
            if given.get("direct_running_mode", "in_memory") != "in_memory":
                raise UserError(
                    "Drop --direct_running_mode. Beam's other modes listen on every network interface, and "
                    "hang if a worker dies. The default already uses every core."
                )
            # DirectRunner would download Prism. In memory, this one uses threads and opens no port.
            # A lone worker would be the main thread, where Beam takes Ctrl-C for a failed task.
            self._flags = [f"--direct_num_workers={max(cores.COUNT, 2)}", *flags, "--runner=FnApiRunner"]
        elif kind == "dask":
            if not given.keys() & {"address", "scheduler_file"}:
                raise UserError(
                    "Start a Dask cluster, and name it with --dask_client_address=tcp://HOST:PORT."
                )
            if not given.keys() & {"npartitions", "partition_size"}:
                self._flags.append("--dask_partition_size=1")
            self._width = given.get("npartitions") or _dask_width(given)
        elif kind == "dataflow":
            if local := next(filter(storage.is_local, paths), None):
                raise UserError(f"Dataflow's workers cannot see {local}. Give every path as gs://.")
            if not given.keys() & _BRING_AUTOSET:
                raise UserError(
                    "Dataflow's workers need autoset. Give --sdk_container_image or --setup_file."
                )
        if self._image:
            worker_image.require_versions(self._image)

    def require_model(self, model: str) -> None:
        """Stop if the workers' image is known to lack `model`."""
        worker_image.require_model(self._image, model)

    def run(self, job_name: str, stages: Sequence[str], tasks: graph.Tasks) -> None:
        """Run the stages as one job, and wait."""
        try:
            pipeline = beam.Pipeline(options=PipelineOptions([*self._flags, f"--job_name={job_name}"]))
        except ValueError as error:
            raise UserError(f"Beam refuses the options after `--`. {error}") from None
        graph.build(pipeline, stages, tasks, self._width)
        try:
            result = pipeline.run()
        except ImportError as error:
            raise UserError(f"{error}. For Dataflow, install autoset with its gcp extra.") from None
        try:
            result.wait_until_finish()
        except KeyboardInterrupt:
            with suppress(Exception):  # A remote job would run on, and be charged for.
                result.cancel()
            raise
        finally:
            if client := getattr(result, "client", None):  # Dask's runner leaves its connection open.
                client.close()
        if result.state != PipelineState.DONE:
            raise RuntimeError(f"it ended as {result.state}")


def _dask_width(given: dict[str, Any]) -> int:
    """Twice the cluster's threads, since tasks are dealt by hash and so not evenly."""
    from distributed import Client

    where = {name: given[name] for name in ("address", "scheduler_file", "timeout") if name in given}
    with Client(**where, set_as_default=False) as client:
        return max(2 * sum(client.nthreads().values()), 4)


def _parse(flags: Sequence[str]) -> dict[str, Any]:
    try:
        with redirect_stderr(said := io.StringIO()):  # argparse would list Beam's hundreds of options.
            return PipelineOptions(list(flags)).get_all_options(
                drop_default=True, retain_unknown_options=True
            )
    except SystemExit:
        raise UserError(f"After `--`: {said.getvalue().rpartition('error: ')[2].strip()}.") from None


def _given(flags: Sequence[str], runner: str | None) -> dict[str, Any]:
    try:
        if runner:
            create_runner(runner)  # Beam knows a runner's own options only once it has imported it.
    except (ValueError, ImportError, AttributeError) as error:
        raise UserError(f"Cannot use --runner={runner}, which may need an extra installed: {error}") from None
    given = _parse(flags)
    if unknown := sorted(given.keys() - PipelineOptions([]).get_all_options().keys()):
        raise UserError(f"Beam has no option --{unknown[0]}. Options for autoset itself go before `--`.")
    if endless := [name for name in _NEVER_FINISH if given.get(name)]:
        raise UserError(f"Drop --{endless[0]}. A build is a series of batch jobs, each waiting for the last.")
    return given
