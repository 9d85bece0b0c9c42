"""Running the command line as a user would, and measuring it."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    status: int
    seconds: float
    megabytes: float
    stderr: str


def measure(*arguments, environment=None):
    """Wall time of `python arguments`, and the peak memory of it and its workers together."""
    start, sizes = time.perf_counter(), [0]
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | (environment or {}),
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
    )  # fmt: skip

    def watch():
        while process.returncode is None:
            with suppress(psutil.Error):
                sizes.append(sum(each.memory_info().rss for each in [process, *process.children()]))
            time.sleep(0.2)

    threading.Thread(target=watch, daemon=True).start()
    stderr = process.communicate()[1]
    return Measured(process.returncode, time.perf_counter() - start, max(sizes) / 1e6, stderr)


def eitbayes(*arguments, environment=None):
    return measure("-m", "eitbayes", *arguments, environment=environment)
