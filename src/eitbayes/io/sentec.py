"""The .eit files of Sentec, formerly Swisstom. Of the header, only sizes are read."""

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from eitbayes.errors import InputError
from eitbayes.geometry.patterns import named_protocol
from eitbayes.io.readings import Readings
from eitbayes.setup.source import Source

_FORMAT_3, _FORMAT_4 = b"\0\0\0\3", b"\4\0\0\0"
_FORMAT_3_HEADER = 2264  # bytes
_READINGS = slice(328, 328 + 8 * 1024)  # bytes of a frame, after its own header and the contacts
_VOLTS = 2.048 / (2**20 * 360_000)  # for each count, as EIDORS estimates it


def is_sentec(start: bytes) -> bool:
    """Whether a file's first four bytes name a format that is read."""
    return start[:4] in (_FORMAT_3, _FORMAT_4)


def sentec_blocks(path: Path, source: Source, rows: int) -> Iterator[Readings]:
    """Complex readings (frame, 1024) in fixed order, `rows` frames at a time, with their times."""
    protocol, start = named_protocol(32, "skip 4", "skip 4"), None
    with path.open("rb") as file:
        frames = _frames(file, path.stat().st_size)
        while block := list(islice(frames, rows)):
            milliseconds, payloads = zip(*block, strict=True)
            start = milliseconds[0] if start is None else start
            counts = np.frombuffer(b"".join(payloads), "<i4").reshape(len(block), -1)
            yield Readings(
                (_VOLTS * counts).view(complex), protocol, gain_known=False, protocol_assumed=True,
                times=(np.array(milliseconds, float) - start) / 1e3,
            )  # fmt: skip


def _frames(file: BinaryIO, size: int) -> Iterator[tuple[int, bytes]]:
    """Each frame's time in ms and its readings. Format 4 has records of events between them."""
    header = file.read(28).ljust(28, b"\xff")
    if header[:4] == _FORMAT_3:
        at, announced, record = _FORMAT_3_HEADER, *struct.unpack_from(">I", header, 20), ">qI"
    else:
        at, announced, record = *struct.unpack_from("<4xI16xI", header), "<qII"
    count, opening, frame_bytes = 0, struct.calcsize(record), None
    while at < size:
        file.seek(at)
        time, *kind, length = struct.unpack(record, file.read(opening).ljust(opening, b"\xff"))
        if (at := at + opening + length) > size:
            raise InputError(f"frame {count + 1} runs past the end: it is truncated or damaged")
        if not any(kind):
            if length < _READINGS.stop or length != (frame_bytes := frame_bytes or length):
                raise InputError(f"frame {count + 1} has the wrong length: it is damaged")
            count += 1
            yield time, file.read(_READINGS.stop)[_READINGS]
    if count == 0:
        raise InputError("this Sentec file has no frames: it is truncated or damaged")
    if count < announced:
        raise InputError(f"expected {announced} frames, found {count}: the file is truncated")
