"""What a reader finds in a file."""

from typing import NamedTuple

from eitbayes.arrays import Array
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.arrange import Values


class Readings(NamedTuple):
    """Numbers in the file's own layout, with whatever the format says of them."""

    values: Values
    protocol: Protocol | None = None
    currents: Array | None = None  # (patterns, L) in A, for a file that names only its drives
    form: str | None = None  # as in the [data] table
    gain_known: bool = True
    alternatives: tuple[Values, ...] = ()  # `values` again, with more blanks as missing readings
    plain: bool = False  # our own file, in volts, to which [data] does not apply
    notes: tuple[str, ...] = ()
    times: Array | None = None  # (frame,) in s, if the file has them
