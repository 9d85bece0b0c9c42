"""Gmsh's formats 4.1 and 4.2, as text or binary.

meshio cannot read 4.2, nor an entity that is in no physical group or in two. Gmsh's own library
needs OpenGL and X11, which servers lack. The layout is that of "MSH file format" in Gmsh's manual.
"""

import re
from typing import Any

import numpy as np

from eitbayes.arrays import Array

_NODES = {"vertex": 1, "line": 2, "triangle": 3, "quad": 4}
_NODES |= {"tetra": 4, "pyramid": 5, "wedge": 6, "hexahedron": 8}
_FORMAT = re.compile(rb"^\$MeshFormat\s+(\S+) ([01]) ([48])\s", re.MULTILINE)


def read_gmsh(data: bytes) -> Any:
    """A meshio mesh that has a cell once for each group, or None if this is another format."""
    import meshio

    if not (header := _FORMAT.search(data)):
        return None
    if b"$EndElements" not in data or not re.search(rb"\$End\w+\s*\Z", data[-1000:]):
        raise ValueError("it ends before its last section does")
    if header[1] not in (b"4.1", b"4.2"):
        return None
    size = f"<u{int(header[3])}" if header[2] == b"1" else None
    groups = {}
    if b"$Entities" in data:
        groups = _physical_groups(_Section(data, "Entities", size), header[1] == b"4.2")
    tags, points = _nodes(_Section(data, "Nodes", size))
    section, order = _Section(data, "Elements", size), np.argsort(tags)
    cells, physical = [], []
    for _ in range(section.sizes(4)[0]):
        dimension, entity, code = section.integers(3)
        kind = meshio.gmsh.gmsh_to_meshio_type[code]
        width = 1 + (_NODES.get(kind) or int(re.sub(r"\D", "", kind)))
        corners = section.sizes(width * section.count()).reshape(-1, width)[:, 1:]
        indices = order[np.searchsorted(tags[order], corners).clip(max=len(tags) - 1)]
        if (tags[indices] != corners).any():
            raise ValueError("an element has a node that is not under $Nodes")
        for group in groups.get((dimension, entity)) or [0]:
            cells.append((kind, indices))
            physical.append(np.full(len(indices), group))
    section.close()
    listed = data.partition(b"$PhysicalNames")[2].partition(b"$EndPhysicalNames")[0].decode()
    names = {
        name: np.array([int(tag), int(dimension)])
        for dimension, tag, name in re.findall(r'(\d) (\d+) "(.*)"', listed)
    }
    return meshio.Mesh(points, cells, cell_data={"gmsh:physical": physical}, field_data=names)


class _Section:
    """Its numbers, one after another. `size` is the type of a count, or None in a text file."""

    def __init__(self, data: bytes, name: str, size: str | None):
        start = data.index(b"\n", data.index(f"\n${name}".encode()) + 1) + 1
        stored = data[start : data.index(f"\n$End{name}".encode(), start)]
        self._left = np.frombuffer(stored, "u1") if size else np.fromstring(stored, sep=" ")
        self._name, self._size = name, size

    def reals(self, count: int, kind: str = "<f8") -> Array:
        length = int(count) * (np.dtype(kind).itemsize if self._size else 1)
        if not 0 <= length <= len(self._left):
            raise ValueError(f"${self._name} is shorter than it says")
        taken, self._left = self._left[:length], self._left[length:]
        return taken.view(kind) if self._size else taken

    def integers(self, count: int) -> list[int]:
        return list(map(int, self.reals(count, "<i4")))

    def sizes(self, count: int) -> Array:
        return self.reals(count, self._size or "").astype(np.int64)

    def count(self) -> int:
        return int(self.sizes(1)[0])

    def close(self) -> None:
        if len(self._left):
            raise ValueError(f"${self._name} is longer than it says")


def _physical_groups(section: _Section, embedded: bool) -> dict[tuple[int, int], list[int]]:
    """Of each entity, by its dimension and tag. A minus sign only reverses a member."""
    groups = {}
    for dimension, count in enumerate(section.sizes(4)):
        for _ in range(count):
            (tag,) = section.integers(1)
            section.reals(6 if dimension else 3)  # its bounding box or its position
            groups[dimension, tag] = list(map(abs, section.integers(section.count())))
            if dimension:
                section.integers(section.count())  # its boundary
                section.integers(2 * section.count() if embedded else 0)  # (dimension, tag) in it
    section.close()
    return groups


def _nodes(section: _Section) -> tuple[Array, Array]:
    """Their tags (N,) and positions (N, 3)."""
    tags, points = [], []
    for _ in range(section.sizes(4)[0]):
        dimension, _, parametric = section.integers(3)
        count, width = section.count(), 3 + dimension * parametric
        tags.append(section.sizes(count))
        points.append(section.reals(count * width).reshape(count, width)[:, :3])
    section.close()
    return np.concatenate(tags), np.concatenate(points)
