"""pyGIMLi's unified data format (.ohm): a table of electrodes, then one of readings."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.patterns import quadruple_protocol
from eitbayes.io.readings import Readings
from eitbayes.setup.source import Source

_UNITS = {"": 1.0, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "a": 1.0, "ma": 1e-3, "v": 1.0, "mv": 1e-3}
_UNITS |= {"ohm": 1.0, "ohmm": 1.0}
_USED = {"x", "y", "z", "u", "i", "r", "rhoa"}


def read_ohm(path: Path, source: Source) -> Readings:
    """Resistances in Ω, gathered drive by drive, and the electrodes' positions in m."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = ((number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip())
    sensors, data = _table(lines, "electrodes", "x y z"), _table(lines, "readings", "")
    if not {"a", "b", "m", "n"} <= set(data):
        raise InputError('expected a line such as "#a b m n r" that names the columns')
    for number, line in lines:  # A table of the ground's heights may follow.
        if len(line.partition("#")[0].split()) == len(data):
            raise InputError(
                f"line {number}: found more than the {len(data['a'])} readings counted"
            )
    positions = np.column_stack([sensors[axis] for axis in "xyz" if axis in sensors])
    flat = np.flatnonzero(np.ptp(positions, axis=0) == 0)
    if positions.shape[1] == 3 and flat.size:
        positions = np.delete(positions, flat[-1], axis=1)
    quadruples = np.column_stack([data[name] for name in "abmn"])
    order = np.lexsort((data["b"], data["a"]))
    protocol = quadruple_protocol(len(positions), quadruples[order])
    numbering = np.zeros(protocol.shape, int)
    numbering[~protocol.missing] = order + 1
    values = np.where(data.get("valid", 1), _resistances(data), np.nan)[order]
    return Readings(values, protocol, per_ampere=True, positions=positions, numbering=numbering)


def _resistances(data: dict[str, Array]) -> Array:
    """pyGIMLi fills the columns that it does not know with zeros."""
    known = {name: each for name, each in data.items() if each.any()}
    if "r" in known:
        return known["r"]
    for above, below in (("u", "i"), ("rhoa", "k")):
        if above in known and below in known:
            return known[above] / np.where(known[below] != 0, known[below], np.nan)
    raise InputError("expected a column r, or u and i, or rhoa and k")


def _table(lines: Iterator[tuple[int, str]], what: str, names: str) -> dict[str, Array]:
    """The next count and its rows, by column. The last comment before the rows names them."""
    count, rows = None, list[list[float]]()
    for number, line in lines:
        cells, _, comment = line.partition("#")
        if not cells.strip():
            names = comment if count and not rows else names
            continue
        try:
            if count is None:
                count = int(cells)
            else:
                rows.append([float(cell) for cell in cells.split()])
        except ValueError:
            expected = f"the number of {what}" if count is None else "numbers"
            raise InputError(f"line {number}: expected {expected}") from None
        if rows and len(rows[-1]) != len(rows[0]):
            raise InputError(f"line {number}: expected {len(rows[0])} numbers. It is cut short")
        if len(rows) == count:
            break
    if not rows or len(rows) != count:
        raise InputError(f"expected {count or 'some'} {what}, found {len(rows)}: it is truncated")
    table = {}
    for label, column in zip(names.lower().split(), np.transpose(rows), strict=False):
        name, _, unit = label.partition("/")
        if name in _USED and unit not in _UNITS:
            raise InputError(f"column {name}: expected a unit among {', '.join(_UNITS)[2:]}")
        table[name] = column * _UNITS.get(unit, 1.0)
    return table
