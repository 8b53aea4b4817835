"""Real processes for tests to kill, starve and watch. They fork from a server that has done the imports."""

import ipaddress
import multiprocessing
import os
import resource
import signal
import socket
import sys
import time
from contextlib import contextmanager

import pytest

from autoset.workdir.stage import Receipt

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["autoset.mining.build", "sentence_transformers", "distributed", "pytest"])
PATIENCE = 180
"""Seconds after which a process counts as hung."""


def loopback_only(patch):
    """Refuse every look-up and connection that is not for loopback, before it is made. Returns the hosts."""
    refused = []

    def guard(owner, name, host_of):
        real = getattr(owner, name)

        def guarded(*arguments, **options):
            host = host_of(*arguments, **options)
            if host not in (None, "localhost") and not _is_loopback(host):
                refused.append(host)
                raise OSError(f"Tests may reach only loopback, not {host!r}.")
            return real(*arguments, **options)

        patch.setattr(owner, name, guarded)

    for name in "connect", "connect_ex", "sendto":
        guard(socket.socket, name, lambda own, *rest: None if own.family == socket.AF_UNIX else rest[-1][0])
    for name in "getaddrinfo", "gethostbyname":
        guard(socket, name, lambda host, *rest, **options: host)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        patch.delenv(name)
    # The cloud clients' own switches, since Arrow's does not go through Python's sockets.
    patch.setenv("NO_GCE_CHECK", "true")
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return refused


def _is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@contextmanager
def started(function, *arguments):
    process = _CONTEXT.Process(target=_guarded, args=(function, *arguments))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def status(process):
    process.join(PATIENCE)
    assert process.exitcode is not None, "The process hangs."
    return process.exitcode


def run(function, *arguments):
    with started(function, *arguments) as process:
        return status(process)


def _guarded(function, *arguments):
    loopback_only(pytest.MonkeyPatch())
    function(*arguments)


def command(arguments, errors=None, limits=()):
    """`autoset` itself, with standard error in the file `errors`, under (resource, limit) pairs."""
    from autoset.cli import main

    if errors:
        os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    for kind, limit in limits:
        resource.setrlimit(kind, (limit, limit))
    sys.argv = ["autoset", *arguments]
    main()


def on_one_core(function, *arguments):
    from autoset import cores

    cores.COUNT = 1
    function(*arguments)


def interrupted(part, count, number, function, *arguments):
    """Run `function`, and get the signal `number` amid the `count`th write to a path that holds `part`."""
    from autoset import storage

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    create, put, writes = storage.create, storage.put, iter(range(1, sys.maxsize))

    def is_due(path):
        return part in path and next(writes) == count

    @contextmanager
    def creating(path):
        with create(path) as file:
            yield file
            if is_due(path):
                os.kill(os.getpid(), number)

    def putting(path, content):
        if is_due(path):
            put(path, content[: len(content) // 2])
            os.kill(os.getpid(), number)
        put(path, content)

    storage.create, storage.put = creating, putting
    function(*arguments)


def killed(part, count, function, *arguments):
    interrupted(part, count, signal.SIGKILL, function, *arguments)


def dask_worker(scheduler, bytes_per_shard):
    import asyncio

    from distributed import Worker

    from autoset.pipeline.stages import ingest

    ingest._BYTES_PER_SHARD = (
        bytes_per_shard  # Workers plan the stages too, and must agree with the launcher.
    )

    async def serve():
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "nthreads": 1, "memory_limit": 0}
        async with Worker(scheduler, **options) as worker:
            await worker.finished()

    asyncio.run(serve())


def within_memory(room, function, *arguments):
    """Run `function` on two cores, with `room` more bytes than the imports have taken."""
    import psutil

    from autoset import cores

    cores._pool._max_workers = cores.COUNT = 2
    limit = psutil.Process().memory_info().data + room
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    function(*arguments)


class Identity(Receipt, frozen=True):
    processes: tuple[int, ...]


def identify(task, item) -> Identity:
    time.sleep(0.1)  # Dask would keep instant tasks where their input is.
    return Identity(processes=(os.getpid(),))


def refuse(task, item) -> Receipt:
    from autoset.errors import UserError

    raise UserError(f"Task {item} says no.")


def die(task, item) -> Receipt:
    os.kill(os.getpid(), signal.SIGKILL)
