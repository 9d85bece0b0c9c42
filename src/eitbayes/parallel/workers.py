"""Maps that spread tasks over this machine's cores, or over a Dask cluster."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from eitbayes.cores import core_count
from eitbayes.errors import InputError
from eitbayes.parallel import processes
from eitbayes.shipping import Unknown, pack, unpack

Scheduler = Any  # a Dask scheduler's address or client, or None for this machine
_CONNECTING_SECONDS, _STARTING_POLL = 10, 0.002
_MOST_TASKS = 256  # on a cluster at once
_IN_TASK = ContextVar("in a task", default=False)


@contextmanager
def workers(scheduler: Scheduler = None) -> Iterator[Callable[..., Iterable[Any]]]:
    """A function like `map`. Within one of its tasks, it is `map` itself."""
    if scheduler is None and (core_count() == 1 or _IN_TASK.get()):
        yield map
        return
    with ExitStack() as stack:
        if scheduler is None:
            threads, run = ThreadPoolExecutor(core_count()), _Cores().run
        else:
            threads, run = ThreadPoolExecutor(_MOST_TASKS), _cluster(scheduler, stack).run
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)

        def mapper(function: Callable[..., Any], *arguments: Iterable[Any]) -> Iterable[Any]:
            tasks = [partial(function, *each) for each in zip(*arguments, strict=False)]
            if len(tasks) < 2 or _IN_TASK.get():
                return [task() for task in tasks]
            return threads.map(run, [partial(_as_task, task) for task in tasks])

        yield mapper


def _as_task(task: Callable[[], Any]) -> Any:
    before = _IN_TASK.set(True)
    try:
        return task()
    finally:
        _IN_TASK.reset(before)


class _Remote:
    """Other processes. One that lacks a shared object asks for it, so they may come and go."""

    def __init__(self, executor: Executor):
        self._executor, self._sent = executor, set[str]()

    def run(self, task: Callable[[], Any]) -> Any:
        wanted = set[str]()

        def is_new(token: str) -> bool:
            if token not in self._sent:
                self._sent.add(token)
                wanted.add(token)
            return token in wanted

        while True:
            result = self._executor.submit(processes.perform, pack(task, is_new)).result()
            if not isinstance(result, Unknown):
                return unpack(result)
            wanted.add(result.args[0])


class _Cores:
    """This process takes one task at a time, and local workers the rest: threads would queue."""

    def __init__(self) -> None:
        self._here, self._remote = threading.Lock(), cache(_Remote)

    def run(self, task: Callable[[], Any]) -> Any:
        while not self._here.acquire(blocking=False):
            try:
                if pool := processes.ready_pool():
                    return self._remote(pool).run(task)
                time.sleep(_STARTING_POLL)
            except Exception as error:  # A user's prior may not pickle. A real error comes again.
                if isinstance(error, BrokenExecutor):
                    processes.stop()
                self._here.acquire()
                break
        try:
            return task()
        finally:
            self._here.release()


def _cluster(scheduler: Scheduler, stack: ExitStack) -> _Remote:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: install eitbayes with the extra [dask]") from None
    try:
        if not isinstance(client := scheduler, Client):
            client = stack.enter_context(
                Client(scheduler, timeout=_CONNECTING_SECONDS, set_as_default=False)
            )
        releases = set(client.run(version, "eitbayes").values())
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"scheduler: cannot connect to {scheduler} ({error})") from None
    except ImportError:
        releases = {"none"}
    if others := releases - {version("eitbayes")}:
        raise InputError(
            f"scheduler: expected eitbayes {version('eitbayes')} on its workers, "
            f"found {others.pop()}"
        )
    return _Remote(client.get_executor(pure=False))
