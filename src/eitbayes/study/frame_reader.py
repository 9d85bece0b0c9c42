"""The frames of a file or an array in volts, in blocks, so that they need not fit in memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array, Indices, Mask, blocks, numeric_array
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.read import FILE_KEYS, read, row_blocks
from eitbayes.io.readings import Readings
from eitbayes.screening.rounding import rounding_variance
from eitbayes.screening.wiring import first_frames, suggest_by_count
from eitbayes.setup.arrange import Values, arrange, expectation
from eitbayes.setup.source import MAX_FRAMES, Source, select
from eitbayes.study.stated import Agreed, agree_source

BLOCK = 1000  # frames
_SIZE_LIMIT = 1e15  # V, and its inverse

Span = tuple[int, int] | None  # of frames, counted from 1; None is all


class Block(NamedTuple):
    """Consecutive frames."""

    first: int  # the number of the first, counted from 1
    voltages: Array  # (frame, patterns, readings) in V
    numbers: Values  # the same before `part` is taken, in the file's unit
    times: Array | None  # (frame,) in s


class FrameReader:
    """`pieces` reads the frames anew, and `agree` settles the protocol from the first piece.

    Given the `mesh`, an error suggests a protocol that the numbers would fit.
    """

    def __init__(
        self, pieces: Callable[[], Iterator[Readings]], name: str, source: Source,
        agree: Callable[[Readings], Agreed], mesh: Mesh | None,
    ):  # fmt: skip
        self._pieces, self.name, self.found = pieces, name, next(pieces())
        self.source, notes = agree_source(self.found, source)
        try:
            self.agreed = agree(self.found)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        self.protocol, self.notes = self.agreed.protocol, [*self.found.notes, *notes]
        self._single_ended = self.source.form == "electrode voltages"
        self._mesh = mesh if self.agreed.from_setup and not self._single_ended else None
        self._taken = ~self.protocol.missing
        if self._single_ended:
            self._taken = np.ones(self.protocol.currents.shape, dtype=bool)
        self._stored, self._head = self._arranged(self.found)
        self._excluded = _chosen(self._numbering(), self.source.exclude_readings)
        if count := int((self._excluded & self._taken).sum()):
            self.notes.append(f"The set-up's exclude_readings leaves out {count} of the readings.")
        self.notes += self.agreed.notes
        # Each complex frame takes its sign from the first that has any signal.
        first = np.nan_to_num(self._head).any(axis=(1, 2)).argmax()
        self._anchor = _turned(self._readings(self._head[[first]]), self.protocol)[0]
        self._first_stored = self._head[first]

    @classmethod
    def open(
        cls, data: str | PathLike[str] | ArrayLike, name: str, source: Source,
        agree: Callable[[Readings], Agreed], mesh: Mesh | None = None,
    ) -> "FrameReader":  # fmt: skip
        """A file that can be read in blocks is read again for each pass. `name` is an array's."""
        if isinstance(data, str | PathLike):
            name, (path, source) = str(data), locate(data, source)
            if pieces := row_blocks(path, source, BLOCK):
                # The frames of a table may lie another way than in rows, which needs it whole.
                whole_may_do = () if path.suffix.lower() == ".eit" else (InputError, StopIteration)
                with suppress(*whole_may_do):
                    reader = cls(pieces, name, source, agree, None)
                    if len(reader._head) == len(reader.found.values):
                        return reader
            found = read(path, source)
        elif isinstance(data, Iterator):
            return cls(_spooled(data, name), name, source, agree, None)
        else:
            found = Readings(numeric_array(data, name), ignored=FILE_KEYS)
        return cls(lambda: iter([found]), name, source, agree, mesh)

    def blocks(self, span: Span = None, to_the_end: bool = False) -> Iterator[Block]:
        """The frames of a span. Read `to_the_end`, `count` is then that of the file's frames."""
        (low, high), start = span or (1, MAX_FRAMES), 0
        for frames, times in self._arranged_pieces():
            offset = max(low - 1 - start, 0)
            for each in blocks(max(min(high - start, len(frames)) - offset, 0), BLOCK):
                rows = slice(offset + each.start, offset + each.stop)
                numbers = self._readings(frames[rows])
                yield Block(
                    start + rows.start + 1, self._volts(numbers), numbers,
                    None if times is None else times[rows],
                )  # fmt: skip
            if (start := start + len(frames)) > MAX_FRAMES:
                raise InputError(f"{self.name}: expected up to {MAX_FRAMES} frames")
            if span and start >= high and not to_the_end:
                return
        self.count = start
        select(span, start, "frames")

    def one_frame(self, data: Any) -> Array:
        """Another file or array like this reader's, of one frame: (patterns, readings) in V."""
        if isinstance(data, str | PathLike):
            found = read(*locate(data, self.source))
        else:
            found = Readings(numeric_array(data, self.name))
        if len(frames := self._arranged(found)[1]) != 1:
            raise InputError(f"{self.name}: expected one frame, found {len(frames)}")
        return self._volts(self._readings(frames))[0]

    @property
    def span(self) -> Span:
        """The frames that the set-up chooses."""
        return self.source.frames if isinstance(self.source.frames, tuple) else None

    @property
    def rounding(self) -> Array:
        """The variance (patterns, readings) in V² that the rounding of a frame's numbers adds."""
        variance = rounding_variance(self._first_stored) * self.source.volts**2
        if self._single_ended:
            return np.einsum("pl,prl->pr", variance, self.protocol.weights**2)
        return variance

    @property
    def as_stored(self) -> Array | None:
        """The first numbers in the file's layout, if their protocol is only the set-up's word."""
        if not self.agreed.from_setup or self._single_ended:
            return None
        stored = first_frames(self._stored)
        if self.source.part is None and np.iscomplexobj(stored):
            stored = stored * np.exp(-0.5j * np.angle(np.nansum(stored**2)))
        return np.abs(stored) if self.source.part == "magnitude" else stored.real

    def _arranged_pieces(self) -> Iterator[tuple[Values, Array | None]]:
        yield self._head, _times(self.found, len(self._head))
        for piece in islice(self._pieces(), 1, None):
            frames = self._arranged(piece)[1]
            yield frames, _times(piece, len(frames))

    def _arranged(self, found: Readings) -> tuple[Values, Values]:
        """The numbers that fit the protocol, as stored and as (frame, patterns, readings)."""
        for stored in (found.values, *found.alternatives):
            try:
                frames = arrange(stored, self._taken)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
            if frames is not None:
                return stored, frames
        hint = suggest_by_count(found.values, self._mesh) if self._mesh else None
        raise InputError(
            f"{self.name}: {expectation(self._taken)}, found {found.values.size} numbers in the "
            f"shape {found.values.shape}. "
            + (hint or "Check the protocol, and rows and columns under [data]")
        )

    def _numbering(self) -> Indices:
        """Each reading's place in a stored frame, from 1, or 0 if it has none."""
        if self.found.numbering is not None and self.found.numbering.shape == self._taken.shape:
            return self.found.numbering
        stored = self._taken | (self._stored.size == self._head.size)
        return stored * stored.cumsum().reshape(stored.shape)

    def _readings(self, frames: Values) -> Values:
        frames = np.where(self._excluded, np.nan, frames)
        require_signal(frames, self.name, may_be_silent=True)
        if not self._single_ended:
            return frames
        lost = np.einsum("fpl,prl->fpr", np.isnan(frames), self.protocol.weights != 0)
        readings = np.einsum("fpl,prl->fpr", np.nan_to_num(frames), self.protocol.weights)
        return np.where(lost | self.protocol.missing, np.nan, readings)

    def _volts(self, numbers: Values) -> Array:
        if self.source.part == "magnitude":
            numbers = np.abs(numbers)
        elif self.source.part is None and np.iscomplexobj(numbers):
            numbers = _turned(numbers, self.protocol)
            numbers[np.nansum(numbers * self._anchor, axis=(1, 2)) < 0] *= -1
        volts = numbers.real * self.source.volts
        return np.abs(volts) if self.source.is_unsigned else volts


class JoinedReader(FrameReader):
    """The chosen frames of several recordings, one after another and counted from 1."""

    def __init__(self, readers: list[FrameReader]):
        vars(self).update(vars(first := readers[0]))
        for each in readers[1:]:
            if difference := each.protocol.difference_from(first.protocol):
                raise InputError(
                    f"{each.name}: expected the protocol of {first.name}, but {difference}"
                )
            each._anchor = first._anchor
        self._readers, self.name = readers, ", ".join(each.name for each in readers)
        self.source = first.source.model_copy(update={"frames": None})
        self.notes = [note for each in readers for note in each.notes]
        self.parts: list[tuple[str, int, int]] = []  # each name, and its first and last frame

    def blocks(self, span: Span = None, to_the_end: bool = False) -> Iterator[Block]:
        """Each recording's times go on from where the last one's end."""
        (low, high), count, clock, parts = span or (1, MAX_FRAMES), 0, 0.0, []
        for reader in self._readers:
            start, shift, step = count, None, 0.0
            for _, voltages, numbers, times in reader.blocks(reader.span):
                if times is not None:
                    shift = clock - times[0] if shift is None else shift
                    times, step = times + shift, np.ptp(times) / max(len(times) - 1, 1) or step
                    clock = times[-1] + step
                rows = slice(max(low - 1 - count, 0), max(high - count, 0))
                if len(voltages[rows]):
                    chosen = None if times is None else times[rows]
                    yield Block(count + rows.start + 1, voltages[rows], numbers[rows], chosen)
                count += len(voltages)
            parts.append((reader.name, start + 1, count))
        self.count, self.parts = count, parts
        select(span, count, "frames")


def _spooled(frames: Iterator[Any], name: str) -> Callable[[], Iterator[Readings]]:
    """An iterator gives its frames only once, so they wait in a temporary file."""
    file, shapes = tempfile.TemporaryFile(), set()  # noqa: SIM115
    while batch := [getattr(each, "voltages", each) for each in islice(frames, BLOCK)]:
        np.save(file, values := numeric_array(batch, name))
        shapes.add(values.shape[1:])
    if len(shapes) != 1:
        raise InputError(f"{name}: expected frames of one shape, found {sorted(shapes) or 'none'}")
    end = file.tell()

    def pieces() -> Iterator[Readings]:
        place = 0
        while place < end:
            file.seek(place)
            values, place = np.load(file), file.tell()
            yield Readings(values, ignored=FILE_KEYS)

    weakref.finalize(pieces, file.close)
    return pieces


def locate(data: str | PathLike[str], source: Source) -> tuple[Path, Source]:
    """The file of FILE or FILE:VARIABLE, and `source` with that variable."""
    path, variable = split_name(data)
    return path, source.model_copy(update={"variable": variable}) if variable else source


def split_name(data: str | PathLike[str]) -> tuple[Path, str | None]:
    """FILE:VARIABLE, or only a file."""
    file, _, variable = str(data).rpartition(":")
    if not Path(data).exists() and Path(file).is_file():
        return Path(file), variable
    return Path(data), None


def require_signal(values: Values, name: str, may_be_silent: bool = False) -> None:
    """Refuse numbers that cannot be voltages."""
    largest = np.fmax.reduce(np.abs(values), axis=None, initial=0.0)
    if largest == 0 and not may_be_silent:
        raise InputError(f"{name}: expected voltages, but every reading is zero or missing")
    if largest and not 1 / _SIZE_LIMIT < largest < _SIZE_LIMIT:
        raise InputError(f"{name}: expected voltages, but the largest reading is {largest:g}")


def _turned(frames: Values, protocol: Protocol) -> Array:
    """The real part of each frame, once its common phase is taken out. Its sign is left open.

    The phase φ that maximises Σ Re(z e^(−iφ))² is half that of Σ z². Contacts add a phase of their
    own, so readings on driven electrodes count only in a frame that has no others.
    """
    squares = np.nan_to_num(frames) ** 2
    free = squares[:, ~protocol.driven].sum(axis=1)
    phase = np.angle(np.where(free != 0, free, squares.sum(axis=(1, 2)))) / 2
    return (frames * np.exp(-1j * phase)[:, None, None]).real


def _times(found: Readings, frames: int) -> Array | None:
    return found.times if found.times is not None and len(found.times) == frames else None


def _chosen(numbering: Indices, named: list[int | tuple[int, int]]) -> Mask:
    """The readings named by their place in a stored frame, or as (pattern, reading)."""
    chosen = np.zeros(numbering.shape, bool)
    for each in named:
        *pattern, place = np.atleast_1d(each)
        among = numbering[pattern[0] - 1 : pattern[0]] if pattern else numbering
        numbers = np.sort(among[among > 0])
        if place > len(numbers):
            raise InputError(
                f"exclude_readings: found {np.array(each).tolist()}, but a frame has "
                f"{numbering.max()} readings in {len(numbering)} patterns"
            )
        chosen |= numbering == numbers[place - 1]
    return chosen
