"""Maps that spread tasks over this machine's cores, or over a Dask cluster."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from eitbayes.cores import core_count
from eitbayes.errors import ON_COMMAND_LINE, EitBayesError, InputError, advice
from eitbayes.parallel import processes
from eitbayes.progress import Progress, Status, silent
from eitbayes.shipping import Unknown, pack, unpack

Scheduler = Any  # a Dask scheduler's address or client, or None for this machine
_CONNECTING_SECONDS, _SECONDS_BETWEEN_LOOKS, _STARTING_POLL = 10, 5, 0.002
_MOST_DEATHS = 10  # of workers during one task, which may itself be what kills them
_MOST_TASKS = 256  # on a cluster at once
_IN_TASK = ContextVar("in a task", default=False)


@contextmanager
def workers(
    scheduler: Scheduler = None, progress: Progress = silent
) -> Iterator[Callable[..., Iterable[Any]]]:
    """A function like `map`. Within one of its tasks, it is `map` itself."""
    if scheduler is None and (core_count() == 1 or _IN_TASK.get()):
        yield map
        return
    with ExitStack() as stack:
        if scheduler is None:
            count, run = core_count(), _Cores().run
        else:
            count, run = _MOST_TASKS, _Remote(_Cluster(scheduler, stack, progress).perform).run
        calling = ON_COMMAND_LINE.get()  # Neither threads nor workers inherit it.
        threads = ThreadPoolExecutor(count, initializer=ON_COMMAND_LINE.set, initargs=(calling,))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)

        def mapper(function: Callable[..., Any], *arguments: Iterable[Any]) -> Iterable[Any]:
            tasks = [partial(function, *each) for each in zip(*arguments, strict=False)]
            if len(tasks) < 2 or _IN_TASK.get():
                return [task() for task in tasks]
            return threads.map(run, [partial(_as_task, task, calling) for task in tasks])

        yield mapper


def _as_task(task: Callable[[], Any], on_command_line: bool) -> Any:
    ON_COMMAND_LINE.set(on_command_line)
    before = _IN_TASK.set(True)
    try:
        return task()
    finally:
        _IN_TASK.reset(before)


class _Remote:
    """Other processes. One that lacks a shared object asks for it, so they may come and go."""

    def __init__(self, perform: Callable[[bytes], Any]):
        self._perform, self._sent = perform, set[str]()

    def run(self, task: Callable[[], Any]) -> Any:
        wanted = set[str]()

        def is_new(token: str) -> bool:
            if token not in self._sent:
                self._sent.add(token)
                wanted.add(token)
            return token in wanted

        while True:
            result = self._perform(pack(task, is_new))
            if not isinstance(result, Unknown):
                return unpack(result)
            wanted.add(result.args[0])


def _in_pool(pool: Executor) -> _Remote:
    return _Remote(lambda packed: pool.submit(processes.perform, packed).result())


class _Cores:
    """This process takes one task at a time, and local workers the rest: threads would queue."""

    def __init__(self) -> None:
        self._here, self._remote = threading.Lock(), cache(_in_pool)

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


class _Cluster:
    """The workers of a Dask scheduler."""

    def __init__(self, scheduler: Scheduler, stack: ExitStack, progress: Progress):
        try:
            from dask import config
            from distributed import Client
        except ImportError:
            raise InputError(
                "a scheduler needs Dask: install eitbayes with the extra [dask]"
            ) from None
        # A model is large, but is sent to a worker only once.
        stack.enter_context(config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        try:
            if not isinstance(client := scheduler, Client):
                client = stack.enter_context(
                    Client(scheduler, timeout=_CONNECTING_SECONDS, set_as_default=False)
                )
            answers = client.run(version, "eitbayes", on_error="return").values()
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"scheduler: cannot connect to {scheduler} ({error})") from None
        ours = version("eitbayes")
        for answer in answers:  # An OSError is from a worker that has just died.
            if answer != ours and not isinstance(answer, OSError):
                found = answer if isinstance(answer, str) else "none"
                raise InputError(
                    f"scheduler: expected eitbayes {ours} on its workers, found {found}"
                )
        self._client, self._progress = client, progress

    def perform(self, packed: bytes) -> Any:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        deaths = 0
        while deaths <= _MOST_DEATHS:
            try:
                return self._attempt(packed)
            except KilledWorker as killed:  # Dask blames a task for the workers that die with it.
                deaths += killed.allowed_failures + 1
            except Exception as error:
                lost = isinstance(error, CancelledError | CommClosedError)
                if lost or self._client.status != "running":
                    raise _stopped("the scheduler was lost, or cancelled the work") from None
                raise
        raise _stopped(f"{deaths} workers died during one task. They may need more memory")

    def _attempt(self, packed: bytes) -> Any:
        future = self._client.get_executor(pure=False).submit(processes.perform, packed)
        while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
            if not self._client.nthreads():  # A batch queue may bring more at any time.
                self._progress(Status("Waiting for a worker, since the cluster has none"))
        return future.result()


def _stopped(cause: str) -> EitBayesError:
    again = advice("run again with --resume", "call again with the same checkpoint")
    return EitBayesError(f"the cluster cannot finish the run: {cause}. To go on, {again}")
