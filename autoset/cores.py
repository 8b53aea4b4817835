"""Using every core, with results that do not depend on how many there are.

Maths libraries round differently when they split one operation over threads. So each operation gets one
thread, and whole batches run side by side. torch, NumPy, FAISS and Pillow all release the GIL.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import threadpool_limits

from autoset.kernels import faiss

COUNT = os.process_cpu_count() or 1
_lock, _restore, _users = threading.Lock(), ExitStack(), 0


def _limit_this_thread() -> None:
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)


_pool = ThreadPoolExecutor(COUNT, "autoset", _limit_this_thread)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Hold the maths libraries to one thread. The caller's settings return when the last user leaves."""
    global _users
    with _lock:
        if not _users:
            _restore.callback(torch.set_num_threads, torch.get_num_threads())
            _restore.enter_context(threadpool_limits(1))
        _users += 1
    _limit_this_thread()
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restore.close()


def start[Result](function: Callable[[], Result]) -> Future[Result]:
    """Begin `function` on another core. It must not use the pool itself."""

    def run() -> Result:
        with one_thread_each():
            return function()

    return _pool.submit(run)


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on the process's one pool. `function` must not call this itself."""
    with one_thread_each():
        return list(_pool.map(function, items))
