"""The check that a MATLAB 5 to 7 file is whole. SciPy's reader crashes Python on one that is not.

The layout is that of MathWorks's "MAT-File Format": a header, then elements that each start with
their type and their length.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from eitbayes.io.limits import MAX_BYTES, check_size

_HEADER = 128  # bytes
_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}  # by the header's end
_MATRIX, _COMPRESSED = 14, 15
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # the types of numbers and of text
# By an array's class: its flags, shape, name and values, and the indices of a sparse one.
_PARTS = dict.fromkeys(range(4, 16), 4) | {5: 6}
_COMPLEX = 0x800


def refuse_damaged(path: Path) -> None:
    """Raise ValueError or zlib.error for a wrong type, length or checksum. Other versions pass."""
    with path.open("rb") as file:
        if not (order := _ORDERS.get(file.read(_HEADER)[_HEADER - 4 :])):
            return
        data = memoryview(file.read())
    for kind, content in _elements(data, order):
        if kind == _COMPRESSED:
            _check_stream(content, order)
        else:
            _check_array(content, order)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    while len(data) >= 8:
        kind, length = struct.unpack_from(order + "II", data)
        # A short element has its length and its type in one word.
        kind, length, start = (kind & 0xFFFF, kind >> 16, 4) if kind >> 16 else (kind, length, 8)
        if start + length > len(data):
            raise ValueError("a variable is shorter than it says")
        yield kind, data[start : start + length]
        end = start + length
        data = data[end if kind == _COMPRESSED else end + -end % 8 :]


def _check_array(data: memoryview, order: str) -> None:
    plain = []
    for kind, content in _elements(data, order):
        if kind == _MATRIX:
            _check_array(content, order)
        elif kind in _PLAIN:
            plain.append(content)
        else:
            raise ValueError(f"a variable has a part of the unknown type {kind}")
    if plain:
        (flags,) = struct.unpack_from(order + "I", plain[0])
        if len(plain[0]) != 8 or len(plain) < _PARTS.get(flags & 0xFF, 0) + bool(flags & _COMPLEX):
            raise ValueError("a variable lacks some of its parts")


def _check_stream(data: memoryview, order: str) -> None:
    stream = zlib.decompressobj()
    unpacked = stream.decompress(data, MAX_BYTES + 1)
    check_size(len(unpacked))
    if not stream.eof:  # It has no checksum, which some of MATLAB's own streams lack too.
        _check_array(memoryview(unpacked), order)
