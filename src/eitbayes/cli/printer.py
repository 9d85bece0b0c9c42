"""Drawing the report in a second process, whose start-up then overlaps the analysis."""

import atexit
import gc
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import get_context
from operator import methodcaller
from typing import TYPE_CHECKING

from eitbayes.cores import core_count

if TYPE_CHECKING:
    from eitbayes.study.result import Result, SeriesResult

_LARGEST_SENT = 20_000_000  # bytes

# Starts drawing a result's page, and returns a function that waits for it.
Printer = Callable[["Result | SeriesResult"], Callable[[], str]]


@contextmanager
def printer() -> Iterator[Printer]:
    """With one core, the page is simply drawn when it is asked for."""
    if core_count() == 1:
        yield lambda result: result.page
        return
    with ProcessPoolExecutor(
        1, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    ) as pool:
        pool.submit(_prepare)

        def start(result: "Result | SeriesResult") -> Callable[[], str]:
            # A copy of a long series would double its memory.
            if "frames" in result.tree and result.tree.nbytes > _LARGEST_SENT:
                return result.page
            return pool.submit(methodcaller("page"), result).result

        yield start


def _prepare() -> None:
    settle_interpreter()
    import_module("eitbayes.report.series")
    import_module("eitbayes.study.result")
    # Loading any compiled function starts Numba, which takes a quarter of a second.
    import numpy as np

    from eitbayes.geometry.locate import Locator

    Locator(np.eye(3, 2), np.array([[0, 1, 2]])).cell(np.zeros((1, 2)))


def settle_interpreter() -> None:
    """Spare a short-lived process work that it does not need."""
    # The libraries make a million lasting objects. Scanning them again and again costs 0.5 s.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # BLAS is held to one thread anyway, and starting the others costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
