"""Many downloads at once, within limits that hold for the whole process."""

import asyncio
import hashlib
import os
import shutil
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import IO

from autoset import storage
from autoset.config.images import ImagesConfig
from autoset.inputs.images.client import Client
from autoset.inputs.images.decoding import HEAD_BYTES, extension, not_an_image
from autoset.inputs.images.records import Location, Unreadable, whole_file

_SIZE = ".size"
"""Beside each download on a disk. After a power cut, a file may be short and yet look like an image."""
_starting = threading.Lock()


def run(urls: Collection[str], folder: str, config: ImagesConfig) -> dict[str, Location]:
    with _starting:
        loop = _loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_fetch_all(urls, folder, config), loop)
    try:
        return future.result()
    except ExceptionGroup as group:  # A full disk, say: the first cause is all that there is to tell.
        raise group.exceptions[0] from None
    finally:
        future.cancel()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop for all callers, so that they share limits. A notebook's own loop is busy calling us."""
    loop = asyncio.new_event_loop()
    # Name look-ups run here. With too few threads, their time in the queue would use up the deadline.
    loop.set_default_executor(ThreadPoolExecutor(256))
    threading.Thread(target=loop.run_forever, name="autoset-download", daemon=True).start()
    return loop


async def _fetch_all(urls: Collection[str], folder: str, config: ImagesConfig) -> dict[str, Location]:
    loop = asyncio.get_running_loop()
    writers = ThreadPoolExecutor(2 if storage.is_local(folder) else 32)

    async def fetch(url: str) -> Location:
        key = hashlib.sha256(url.encode()).hexdigest()
        path = f"{folder}/{key[:2]}/{key[2:32]}"
        if stored := await loop.run_in_executor(writers, _stored, path):
            return stored
        try:
            return await client.get(url, lambda body: loop.run_in_executor(writers, _store, body, path))
        except Unreadable as error:
            return Unreadable(error.reason, f"{url}: {error.detail}").location

    try:
        async with Client(urls, config) as client, asyncio.TaskGroup() as group:
            tasks = {url: group.create_task(fetch(url)) for url in urls}
    finally:
        writers.shutdown(wait=False, cancel_futures=True)
    return {url: task.result() for url, task in tasks.items()}


def _stored(path: str) -> Location | None:
    info = storage.info(path)
    if not (info.is_file and info.size):
        return None
    with suppress(FileNotFoundError):  # The first release noted no sizes.
        if storage.is_local(path) and storage.read_bytes(path + _SIZE) != b"%d" % info.size:
            return None
    return whole_file(path, info.size, info.mtime_ns)


def _store(body: IO[bytes], path: str) -> Location:
    head = body.read(HEAD_BYTES)
    if not extension(head):  # An error page with status 200. Not keeping it lets a rerun try again.
        raise not_an_image(head)
    with storage.create(path) as file:
        file.write(head)
        shutil.copyfileobj(body, file)
    info = storage.info(path)
    if storage.is_local(path):
        storage.write_bytes(path + _SIZE, b"%d" % info.size)
    return whole_file(path, info.size, info.mtime_ns)
