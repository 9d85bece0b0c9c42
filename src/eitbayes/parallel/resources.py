"""How a run uses the machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event
from threadpoolctl import threadpool_limits

from eitbayes.montecarlo.blocks import Mapper
from eitbayes.parallel.workers import Scheduler, workers
from eitbayes.progress import COMPILING, Progress, Status


@contextmanager
def resources(progress: Progress, scheduler: Scheduler = None) -> Iterator[Mapper]:
    """A map over all workers. BLAS keeps to one thread, so no rounding depends on their number."""
    with (
        threadpool_limits(1),
        event.install_listener("numba:compile", _Announcer(progress)),
        workers(scheduler, progress) as mapper,
    ):
        yield mapper


class _Announcer(event.Listener):
    def __init__(self, progress: Progress):
        self._progress = progress

    def on_start(self, _: event.Event) -> None:
        self._progress(Status(COMPILING))

    def on_end(self, _: event.Event) -> None:
        pass
