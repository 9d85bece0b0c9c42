"""How a run uses the machine."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from numba.core import event
from threadpoolctl import threadpool_limits

from eitbayes.cores import core_count
from eitbayes.montecarlo.parallel import Mapper
from eitbayes.progress import COMPILING, Progress, Status


@contextmanager
def resources(progress: Progress) -> Iterator[Mapper]:
    """A map over all cores. BLAS keeps to one thread, so no rounding depends on their number."""
    cores = core_count()
    with (
        threadpool_limits(1),
        event.install_listener("numba:compile", _Announcer(progress)),
        ThreadPoolExecutor(cores) as pool,
    ):
        yield map if cores == 1 else pool.map


class _Announcer(event.Listener):
    def __init__(self, progress: Progress):
        self._progress = progress

    def on_start(self, _: event.Event) -> None:
        self._progress(Status(COMPILING))

    def on_end(self, _: event.Event) -> None:
        pass
