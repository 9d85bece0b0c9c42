"""The worker processes on this machine, which outlast a run so that the next starts at once."""

import atexit
import gc
import os
import signal
import threading
import time
from concurrent.futures import Executor, Future
from functools import cache
from importlib import import_module
from typing import Any

from eitbayes import shipping
from eitbayes.cores import collect_seldom, core_count, silence_libraries

_IDLE_SECONDS = 60  # after which a worker ends, until it is needed again
# Loky would take a large model for a leak, and restart the worker.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}

_starting = threading.Lock()
_pools: dict[int, tuple[Any, Future[None]]] = {}  # by process, since a fork inherits this


def ready_pool(*modules: str) -> Executor | None:
    """One worker for each other core, or None while they start. They import `modules` first."""
    from loky import ProcessPoolExecutor

    with _starting:
        if os.getpid() not in _pools and core_count() > 1:
            pool = ProcessPoolExecutor(
                core_count() - 1, timeout=_IDLE_SECONDS, env=_ENVIRONMENT, initializer=_begin,
                initargs=(os.getpid(), modules),
            )  # fmt: skip
            atexit.register(stop)  # before Loky's modules are torn down
            _pools[os.getpid()] = pool, pool.submit(_settle)
    pool, ready = _pools.get(os.getpid(), (None, Future()))
    return pool if ready.done() else None


def stop() -> None:
    """End the workers without waiting for them."""
    if started := _pools.pop(os.getpid(), None):
        started[0].shutdown(kill_workers=True)


def perform(packed: bytes) -> Any:
    """A task, on any worker."""
    _settle()
    return shipping.perform(packed)


def _begin(parent: int, modules: tuple[str, ...]) -> None:
    def follow_parent() -> None:
        while os.getppid() == parent or os.name == "nt":
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run itself.
    collect_seldom()
    silence_libraries()
    _settle()
    for name in modules:
        import_module(name)
    gc.freeze()  # Loky collects garbage every second, and need not scan the libraries.


@cache
def _settle() -> None:
    """Do the slow imports, start Numba, and hold BLAS to one thread as the run itself does."""
    import numpy as np
    from threadpoolctl import threadpool_limits

    from eitbayes.geometry.simplices import Locator

    import_module("eitbayes.inference.samplers")
    Locator(np.eye(3, 2), np.array([[0, 1, 2]])).cell(np.zeros((1, 2)))
    threadpool_limits(1)
