"""Symmetric matrices as their upper triangles, row by row."""

from functools import cache

import numpy as np

from eitbayes.arrays import Array, Indices


@cache
def triangle(size: int) -> tuple[Indices, ...]:
    """The rows and columns that are kept."""
    return np.triu_indices(size)


@cache
def places(size: int) -> Indices:
    """Where each entry (size, size) is kept."""
    (i, j), found = triangle(size), np.empty((size, size), dtype=int)
    found[i, j] = found[j, i] = np.arange(len(i))
    return found


def unpack(packed: Array) -> Array:
    """(..., n(n + 1)/2) -> (..., n, n)."""
    return packed.take(places(int(np.sqrt(2 * packed.shape[-1]))), axis=-1)


def unpack_transposed(matrices: Array) -> Array:
    """From a gradient by matrices (..., n, n) to one by their packed entries."""
    i, j = triangle(matrices.shape[-1])
    return matrices[..., i, j] + matrices[..., j, i] * (i != j)


def pack_outer(columns: Array) -> Array:
    """Each column (n,) times its own transpose, packed: (n, count) -> (packed, count)."""
    i, j = triangle(len(columns))
    return columns[i] * columns[j]
