"""Sciospec's text frames (.eit), alone or in a folder."""

import re
from pathlib import Path

import numpy as np

from eitbayes.arrays import Indices
from eitbayes.errors import InputError
from eitbayes.geometry.patterns import pattern_rows
from eitbayes.io.limits import check_size
from eitbayes.io.readings import Readings
from eitbayes.setup.source import Source

# Lines of the header, from 0. The older ones end before the mode, and version 1 has no version.
_SWEEP, _MODE, _VERSION_1_LINES = slice(4, 10), 13, 9
_CHANNELS_A_PORT = 16
# No two contacts are this alike, so driven electrodes that all read the same are at the rail.
_CLIPPED_WITHIN = 0.005


def is_sciospec(start: bytes) -> bool:
    """Whether a file starts with a line that counts its header's lines."""
    return re.match(rb"(\xef\xbb\xbf)?\s*\d+[ \t]*[\r\n]", start) is not None


def read_sciospec(path: Path, source: Source) -> Readings:
    """Complex electrode voltages. A folder's frames are in the order of their numbers."""
    files = [path]
    if path.is_dir():  # macOS leaves a hidden "._" file beside each that it copies.
        files = list(path.glob("[!.]*.[eE][iI][tT]"))
        files.sort(key=lambda each: [int(number) for number in re.findall(r"\d+", each.stem)])
        check_size(sum(each.stat().st_size for each in files))
    if not files:
        raise InputError(
            "expected a file, or a folder of Sciospec .eit frames, found a folder with none"
        )
    frames = [_read_frame(each, source) for each in files]
    first = frames[0]
    for file, frame in zip(files, frames, strict=True):
        same = np.array_equal(frame.currents, first.currents)  # type: ignore[arg-type]
        if not same or frame.frequency != first.frequency:
            raise InputError(
                f"expected frames with the same currents and frequency, but {file.name} differs "
                f"from {files[0].name}: it is cut short, or of another recording"
            )
    values = np.array([each.values for each in frames])
    size = np.abs(values.real)
    clipped = size >= (1 - _CLIPPED_WITHIN) * size.max()
    notes: tuple[str, ...] = ()
    if clipped.sum(axis=(1, 2)).max() >= len(first.values) and source.keep != "all":
        values[clipped] = np.nan
        notes = (
            f"Electrode voltages are clipped at {size.max():.3g} V. Their readings are left out.",
        )
    return first._replace(values=values, notes=notes)


def _read_frame(path: Path, source: Source) -> Readings:
    try:
        return _parse(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), source)
    except InputError:
        raise
    except (ValueError, IndexError):  # Their messages would quote the header, which holds a name.
        raise InputError(
            f"{path.name} is cut short or damaged: expected Sciospec's header, then for each "
            "injection its two electrodes and whole lines of numbers"
        ) from None


def _parse(lines: list[str], source: Source) -> Readings:
    header = lines[: int(lines[0])]
    body = [line.split() for line in lines[len(header) :] if line.strip()]
    if len(header) <= _VERSION_1_LINES:
        header.insert(1, "1")
    if len(header) > _MODE and (mode := float(header[_MODE])) != 1:
        raise InputError(f"expected single-ended frames (measure mode 1), found mode {mode:g}")
    lowest, highest, logarithmic, steps, current, rate = map(float, header[_SWEEP])
    count, chosen = int(steps), source.frequency or 1
    if (source.frequency is None and count > 1) or chosen > count:
        raise InputError(f"found {count} frequencies. Choose one, from 1, with [data] frequency")
    if len(body) % (count + 1):
        raise ValueError("the last injection lacks readings")
    pairs = np.array(body[:: count + 1], dtype=int)
    voltages = np.array(body[chosen :: count + 1], dtype=float).view(complex)
    electrodes, columns = _channels(header, pairs, voltages.shape[1])
    drives = [[electrodes.index(channel) + 1 for channel in pair] for pair in pairs]
    sweep = (np.geomspace if logarithmic else np.linspace)(lowest, highest, count)
    return Readings(
        voltages[:, columns], currents=current * pattern_rows(drives, len(electrodes)),
        form="electrode voltages", rate=rate if rate > 0 else None, frequency=sweep[chosen - 1],
    )  # fmt: skip


def _channels(header: list[str], pairs: Indices, width: int) -> tuple[list[int], list[int]]:
    """The channels that are electrodes, and their columns. The device may record others too."""
    lists = [
        [int(each) for each in re.findall(r"\d+", line)]
        for line in header[_MODE:]
        if line.startswith("MeasurementChannels")
    ] or [list(range(1, width + 1))]
    stored = next((each for each in lists[::-1] if len(each) == width), range(1, width + 1))
    port_start = pairs.min() - (pairs.min() - 1) % _CHANNELS_A_PORT
    electrodes = sorted(
        {each for each in lists[0] if port_start <= each <= pairs.max()} | set(map(int, pairs.flat))
    )
    return electrodes, [stored.index(each) for each in electrodes]
