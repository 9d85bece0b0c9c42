"""What a reader finds in a file."""

from typing import NamedTuple

from eitbayes.arrays import Array
from eitbayes.geometry.protocol import Protocol


class Readings(NamedTuple):
    """Voltages in the file's own layout, and its protocol if it carries one."""

    values: Array
    protocol: Protocol | None = None
