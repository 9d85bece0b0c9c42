"""The frames of a recording, block by block, so that a long one need not fit in memory."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike

import numpy as np

from eitbayes.arrays import Array, blocks, numeric_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.read import row_blocks
from eitbayes.io.readings import Readings
from eitbayes.setup.recording import Recording
from eitbayes.setup.schema import Setup
from eitbayes.setup.source import MAX_FRAMES, Source, select
from eitbayes.study.load import ARRAY_NAMES, Data, read_named, record, split_name, voltages_of
from eitbayes.study.setups import mesh_of

BLOCK = 1000
_PAIRS = 200


@dataclass(frozen=True)
class Stream:
    """`first` is the recording's first frame, and `span` the frames that [data] chooses."""

    first: Recording
    read: Callable[[], Iterator[Array]]  # all the file's frames, (frame, patterns, readings) in V
    span: tuple[int, int] | None

    @classmethod
    def open(cls, data: Data, rig: Setup | Mesh, protocol: Protocol | None) -> "Stream":
        """A large table or .npy file with one frame a row is read again for each pass."""
        if isinstance(data, Recording):
            raise InputError("a series needs a file or an array of frames, found one recording")
        setup, mesh = (None, rig) if isinstance(rig, Mesh) else (rig, mesh_of(rig))
        source = setup.data if setup else Source()
        span = source.frames if isinstance(source.frames, tuple) else None
        source = source.model_copy(update={"frames": (1, 1)})
        is_file = isinstance(data, str | PathLike)
        name = str(data) if is_file else ARRAY_NAMES[0]
        if is_file and (rows := row_blocks(split_name(name)[0], source, BLOCK)):
            try:
                first = record(Readings(head := next(rows())), name, setup, source, mesh, protocol)
            except InputError:  # The frames may lie another way, which needs the whole file.
                first = None
            if first and first.frames == len(head):
                own = first.protocol
                return cls(
                    first,
                    lambda: (voltages_of(Readings(each), name, source, own) for each in rows()),
                    span,
                )
        found = read_named(name, source) if is_file else Readings(numeric_array(data, name))  # type: ignore[arg-type]
        first = record(found, name, setup, source, mesh, protocol)
        frames = voltages_of(found, name, source, first.protocol)
        return cls(first, lambda: (frames[each] for each in blocks(len(frames), BLOCK)), span)

    def blocks(self, span: tuple[int, int] | None) -> Iterator[tuple[int, Array]]:
        """The frames of a span, counted from 1, each block with the number of its first."""
        start = 0
        for block in self.read():
            low, high = span or (1, MAX_FRAMES)
            if len(chosen := block[max(low - 1 - start, 0) : max(high - start, 0)]):
                yield max(low, start + 1), chosen
            if (start := start + len(block)) > MAX_FRAMES:
                raise InputError(f"{self.first.source}: expected up to {MAX_FRAMES} frames")
            if span and start >= high:
                return
        select(span, start, "frames")

    def survey(self) -> tuple[range, Array, int]:
        """The frames' numbers, pairs (pair, 2, patterns, readings) of neighbours, and a checksum.

        A lone frame is paired with nothing, which is NaN.
        """
        count, stride, pairs, last = 0, 1, list[Array](), np.full_like(self.first.voltages, np.nan)
        checksum = 0
        for _, block in self.blocks(self.span):
            checksum = zlib.crc32(block.tobytes(), checksum)
            for before, frame in zip(chain([last], block), block, strict=False):
                if count % stride == 0:
                    pairs.append(np.array([before, frame]))
                if len(pairs) > 2 * _PAIRS:
                    pairs, stride = pairs[::2], 2 * stride
                count += 1
            last = block[-1].copy()
        start = self.span[0] if self.span else 1
        return range(start, start + count), np.array(pairs[1:] or pairs), checksum

    def mean(self, span: tuple[int, int] | None) -> Recording:
        """The mean of a span of frames, leaving out what is missing."""
        total, counts = np.zeros((2, *self.first.voltages.shape))
        for _, block in self.blocks(span):
            total, counts = (
                total + np.nansum(block, axis=0),
                counts + np.sum(~np.isnan(block), axis=0),
            )
        voltages = total / np.where(counts > 0, counts, np.nan)
        return replace(self.first, voltages=voltages, averaged=int(counts.max()), phasors=None)
