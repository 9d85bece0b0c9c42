"""How long work tells its caller where it stands."""

from collections.abc import Callable
from typing import NamedTuple

COMPILING = "Compiling"  # a stage that interrupts the others, on the first run only


class Status(NamedTuple):
    """A stage, the share of it that is done, and how it is going."""

    stage: str
    done: float = 0.0
    health: str = ""


Progress = Callable[[Status], None]


def silent(status: Status) -> None:
    """Show no progress."""
