"""Sciospec's text frames (.eit), alone or in a folder."""

import re
from pathlib import Path

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.patterns import pattern_rows
from eitbayes.io.limits import check_size
from eitbayes.io.readings import Readings
from eitbayes.setup.arrange import Values
from eitbayes.setup.source import Source

# Lines of the header, from 0. The older format ends before the mode.
_FREQUENCIES, _CURRENT, _MODE = 7, 8, 13
# No two contacts are this alike, so driven electrodes that all read the same are at the rail.
_CLIPPED_WITHIN = 0.005


def is_sciospec(path: Path) -> bool:
    """Other makers use the same ending, for binary files."""
    with path.open("rb") as file:
        return file.readline(20).removeprefix(b"\xef\xbb\xbf").strip().isdigit()


def read_sciospec(path: Path, source: Source) -> Readings:
    """Complex electrode voltages. A folder's frames are in the order of their numbers."""
    files = [path]
    if path.is_dir():
        files = [each for each in path.iterdir() if each.suffix.lower() == ".eit"]
        files.sort(key=lambda each: [int(number) for number in re.findall(r"\d+", each.stem)])
        check_size(sum(each.stat().st_size for each in files))
    if not files:
        raise InputError(
            "expected a file, or a folder of Sciospec .eit frames, found a folder with none"
        )
    frames, currents = zip(*(_read_frame(each, source) for each in files), strict=True)
    if not all(np.array_equal(each, currents[0]) for each in currents):
        raise InputError("expected frames with the same currents, found several recordings")
    values, size = np.array(frames), np.abs(np.real(frames))
    clipped = size >= (1 - _CLIPPED_WITHIN) * size.max()
    notes: tuple[str, ...] = ()
    if clipped.sum(axis=(1, 2)).max() >= len(currents[0]) and source.keep != "all":
        values[clipped] = np.nan
        notes = (
            f"Electrode voltages are clipped at {size.max():.3g} V. Their readings are left out.",
        )
    return Readings(values, currents=currents[0], form="electrode voltages", notes=notes)


def _read_frame(path: Path, source: Source) -> tuple[Values, Array]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    header, body = (
        lines[: int(lines[0])],
        [line.split() for line in lines[int(lines[0]) :] if line.strip()],
    )
    if len(header) > _MODE and float(header[_MODE]) != 1:
        raise InputError(
            f"expected single-ended frames (measure mode 1), found mode {header[_MODE]}"
        )
    frequencies = int(header[_FREQUENCIES])
    if (source.frequency is None and frequencies > 1) or (source.frequency or 1) > frequencies:
        raise InputError(
            f"found {frequencies} frequencies. Choose one, from 1, with [data] frequency"
        )
    pairs = np.array(body[:: frequencies + 1], dtype=int)
    numbers = np.array(body[source.frequency or 1 :: frequencies + 1], dtype=float)
    if len(numbers) != len(pairs):
        raise InputError(f"{path.name} is cut short: its last injection has no readings")
    # The device may record more channels than there are electrodes.
    count = int(pairs.max())
    voltages = (numbers[:, ::2] + 1j * numbers[:, 1::2])[:, :count]
    return voltages, float(header[_CURRENT]) * pattern_rows(pairs, count)
