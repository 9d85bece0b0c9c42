"""A recording as a series of frames."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.setup.recording import Recording
from eitbayes.setup.source import Source
from eitbayes.study.frame_reader import Block, FrameReader, JoinedReader, Span
from eitbayes.study.load import ARRAY_NAMES, open_frames, rig_of, summarise
from eitbayes.study.setups import SetupLike

_PAIRS = 400


class Survey(NamedTuple):
    """What one pass through the frames finds."""

    numbers: range
    pairs: Array  # (pair, 2, patterns, readings) of neighbours; the first frame is paired with NaN
    checksum: int
    times: Array | None  # (frame,) in s, if the file has them


@dataclass(frozen=True)
class Stream:
    """`first` is the recording's first frame, and `span` the frames that [data] chooses."""

    first: Recording
    reader: FrameReader
    span: Span

    @classmethod
    def open(cls, data: Any, setup: SetupLike | Mesh, protocol: Protocol | None) -> "Stream":
        """The arguments are those of `load`, but a list of files is one recording."""
        joined = isinstance(data, list | tuple) and all(isinstance(x, str | PathLike) for x in data)
        every: Any = data if joined and data else [data]
        rig, mesh = rig_of(setup, every[0])
        source = rig.data if rig else Source()
        readers = [open_frames(each, ARRAY_NAMES[0], rig, source, mesh, protocol) for each in every]
        reader = readers[0] if len(readers) == 1 else JoinedReader(readers)
        span = reader.span
        start = span[0] if span else 1
        return cls(summarise(reader, rig, mesh, (start, start))[0], reader, span)

    def blocks(self) -> Iterator[Block]:
        """The chosen frames."""
        return self.reader.blocks(self.span)

    def survey(self) -> Survey:
        """Go through the chosen frames once."""
        count, stride, pairs, last = 0, 1, list[Array](), np.full_like(self.first.voltages, np.nan)
        checksum, times = 0, list[Array]()
        for _, block, _, own_times in self.blocks():
            checksum = zlib.crc32(block.tobytes(), checksum)
            times += [] if own_times is None else [own_times]
            for row in range(-count % stride, len(block), stride):
                pairs.append(np.array([block[row - 1] if row else last, block[row]]))
            while len(pairs) > 2 * _PAIRS:
                pairs, stride = pairs[::2], 2 * stride
            last, count = block[-1].copy(), count + len(block)
        start = self.span[0] if self.span else 1
        return Survey(
            range(start, start + count), np.array(pairs), checksum,
            np.concatenate(times) if sum(map(len, times)) == count else None,
        )  # fmt: skip

    def mean(self, span: Span) -> Recording:
        """The mean of a span of frames, leaving out what is missing."""
        return summarise(self.reader, self.first.setup, self.first.mesh, span)[0]
