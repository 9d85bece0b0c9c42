"""How many cores a run uses on this machine, and how its own processes are set."""

import gc
import logging
import os
import sys

_MOST = 8  # Each needs a process of 200 MB, and a default run has work for few.


def core_count() -> int:
    """At least 1. A container's quota counts, and so does the variable LOKY_MAX_CPU_COUNT."""
    from loky import cpu_count

    return min(cpu_count(), _MOST)


def collect_seldom() -> None:
    """The libraries make a million lasting objects. Scanning them again and again costs 0.5 s."""
    gc.set_threshold(500_000)


def silence_libraries() -> None:
    """Hide their warnings and logs, unless -W or PYTHONWARNINGS asks for them."""
    if sys.warnoptions in ([], ["ignore"]):
        os.environ["PYTHONWARNINGS"] = "ignore"  # for the processes that this one starts
        logging.captureWarnings(True)  # A filter would yield to those that libraries add later.
        logging.disable()
