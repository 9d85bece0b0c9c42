"""Running the command line as a user would, and measuring it."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Measured(NamedTuple):
    status: int
    seconds: float
    megabytes: float
    stderr: str


def measure(*arguments, environment=None):
    """Wall time and peak memory of `python arguments`. It needs a Unix."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | (environment or {}),
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
    )  # fmt: skip
    stderr = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Measured(
        os.waitstatus_to_exitcode(status), time.perf_counter() - start, megabytes, stderr
    )


def eitbayes(*arguments, environment=None):
    return measure("-m", "eitbayes", *arguments, environment=environment)
