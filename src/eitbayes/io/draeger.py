"""Dräger's .eit files. The header may name the patient, so only numbers are taken from it."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eitbayes.arrays import blocks
from eitbayes.errors import InputError
from eitbayes.geometry.patterns import named_protocol
from eitbayes.io.readings import Readings, require_finite, whole_frames
from eitbayes.setup.source import Source

_FRAME_BYTES = {31: 4112, 32: 5200, 51: 5495}  # by format; each starts with a time of 8 bytes
# The two parts of the readings: their offset in bytes, and EIDORS's estimate of their worth in V.
_PARTS = {8: 0.00098242, 8 + 8 * 322: -0.00019607}
_READINGS = 208
_LONGEST_HEADER = 1_000_000  # bytes


def is_draeger(start: bytes) -> bool:
    """Whether a file's first four bytes name a format that is read."""
    return len(start) >= 4 and int.from_bytes(start[:4], "little") in _FRAME_BYTES


def draeger_blocks(path: Path, source: Source, rows: int) -> Iterator[Readings]:
    """Magnitudes (frame, 208) in rotating order, `rows` frames at a time. The gain is unknown."""
    with path.open("rb") as file:
        version, header_bytes = struct.unpack("<II", file.read(8).ljust(8, b"\xff"))
        if header_bytes > min(path.stat().st_size - 8, _LONGEST_HEADER):
            raise InputError("this Dräger file's header is truncated or damaged")
        header, size = file.read(header_bytes), _FRAME_BYTES[version]
        count = whole_frames(path.stat().st_size - file.tell(), size)
        kilohertz = _number(header, "Frequency [kHz]")
        about = Readings(
            np.empty(0), named_protocol(16, rotating=True), form="magnitudes", gain_known=False,
            rate=_number(header, "Framerate [Hz]"), frequency=kilohertz and 1e3 * kilohertz,
        )  # fmt: skip
        for block in blocks(count, rows):
            frames = block.stop - block.start
            raw, values = file.read(frames * size), np.zeros((frames, _READINGS))
            for offset, worth in _PARTS.items():
                if offset + 8 * _READINGS <= size:  # A frame of format 31 ends before the second.
                    part = np.ndarray(values.shape, "<f8", raw, offset, (size, 8))
                    values += worth * require_finite(part, block.start)
            yield about._replace(values=values)


def _number(header: bytes, label: str) -> float | None:
    found = re.search(rb"\n%b:[ \t]*(\d{1,6}(?:[.,]\d+)?)\s" % re.escape(label.encode()), header)
    return (float(found[1].replace(b",", b".")) or None) if found else None
