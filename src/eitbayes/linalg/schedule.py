"""The tree of fronts as flat index arrays, which is all that the compiled sweeps read."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices
from eitbayes.linalg.fronts import Front


class Schedule(NamedTuple):
    """Fronts in elimination order. Each is a square, row-major block of one shared workspace."""

    pivots: Indices  # (fronts,) unknowns that the front eliminates; they are its first rows
    size: Indices  # (fronts,) rows of the front
    offset: Indices  # (fronts,) start of the front in the workspace
    parent: Indices  # (fronts,)
    opens_parent: Indices  # (fronts,) 1 for the first child, which clears its parent's block
    panel: Indices  # (fronts + 1,) start of the front's (size, pivots) part of the factor
    row_start: Indices  # (fronts + 1,) start of the front's rows in the next two arrays
    unknown: Indices  # (rows,) the unknown of each row
    row_in_parent: Indices  # (rows,) where a boundary row lies in the parent front
    term_start: Indices  # (fronts + 1,) start of the front's terms in the next four arrays
    term_position: Indices  # (terms,) workspace[position] += weight * parameters[parameter]
    term_parameter: Indices
    term_weight: Array
    term_slope: Array  # the weight, doubled off the diagonal, where it stands for two entries


class ParameterRows(NamedTuple):
    """The rows of each A_p that are not zero, where the matrix is Σ parameters[p] · A_p."""

    start: Indices  # (parameters + 1,) start of the parameter's rows in the next two arrays
    unknown: Indices  # (rows,)
    term_start: Indices  # (rows + 1,) start of the row's terms in the next two arrays
    other: Indices  # (terms,) the unknown of the term's column
    weight: Array


def parameter_rows(entries: Indices, assembly: sparse.csr_array) -> ParameterRows:
    """Row e of `assembly` maps parameters to the symmetric pair of entries `entries[e]`."""
    terms, size = assembly.tocoo(), entries.max() + 1
    pairs = np.concatenate([entries[terms.row], entries[terms.row, ::-1]])
    weights = np.tile(terms.data, 2) / np.where(pairs[:, 0] == pairs[:, 1], 2, 1)
    keys, row = np.unique(np.tile(terms.col, 2) * size + pairs[:, 0], return_inverse=True)
    rows = sparse.csr_array((weights, (row, pairs[:, 1])))
    start = np.searchsorted(keys, size * np.arange(assembly.shape[1] + 1))
    return ParameterRows(
        start, keys % size, rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
    )


def build_schedule(fronts: list[Front], entries: Indices, assembly: sparse.csr_array) -> Schedule:
    """Lay out `fronts`. Row e of `assembly` maps parameters to the matrix entry `entries[e]`."""
    number = {front: index for index, front in enumerate(fronts)}
    parent = np.full(len(fronts), len(fronts) - 1)
    for front in fronts:
        parent[[number[child] for child in front.children]] = number[front]
    opens_parent = np.zeros(len(fronts), dtype=np.int64)
    opens_parent[np.unique(parent[:-1], return_index=True)[1]] = 1

    # Merging fronts reorders the elimination, and rows must ascend in the final order.
    order = np.array([*(pivot for f in fronts for pivot in f.pivots), *sorted(fronts[-1].boundary)])
    rank = np.argsort(order)
    pivots = np.array([len(front.pivots) for front in fronts])
    size = pivots + [len(front.boundary) for front in fronts]
    row_start = _starts(size)
    front_of_row = np.repeat(np.arange(len(fronts)), size)
    members = [unknown for front in fronts for unknown in (*front.pivots, *front.boundary)]
    keys = np.sort(front_of_row * len(order) + rank[members])
    rank_of_row = keys % len(order)

    def row_in(front: Indices, ranks: Indices) -> Indices:
        return np.searchsorted(keys, front * len(order) + ranks) - row_start[front]

    offset = _workspace_offsets(size, parent, opens_parent)
    low, high = np.sort(rank[entries], axis=1).T
    owner = np.minimum(np.searchsorted(np.cumsum(pivots), low, side="right"), len(fronts) - 1)
    position = offset[owner] + row_in(owner, high) * size[owner] + row_in(owner, low)
    terms = assembly.tocoo()
    by_front = np.argsort(owner[terms.row], kind="stable")
    entry, weight = terms.row[by_front], terms.data[by_front]
    return Schedule(
        pivots=pivots,
        size=size,
        offset=offset,
        parent=parent,
        opens_parent=opens_parent,
        panel=_starts(size * pivots),
        row_start=row_start,
        unknown=order[rank_of_row],
        row_in_parent=row_in(parent[front_of_row], rank_of_row).astype(np.uint32),
        term_start=_starts(np.bincount(owner[entry], minlength=len(fronts))),
        term_position=position[entry].astype(np.uint32),
        term_parameter=terms.col[by_front].astype(np.uint32),
        term_weight=weight,
        term_slope=np.where((low == high)[entry], weight, 2 * weight),
    )


def _starts(counts: Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(counts)])


def _workspace_offsets(size: Indices, parent: Indices, opens_parent: Indices) -> Indices:
    """Reuse memory, so that the live fronts stay in cache.

    A front lives from its first child's elimination to its own, so it opens while that child
    is still in use. With one stack for even depths and one for odd, both are last in, first out.
    """
    stack = np.zeros(len(size), dtype=int)
    for front in reversed(range(len(size) - 1)):
        stack[front] = 1 - stack[parent[front]]
    offset = np.full(len(size), -1)
    top = [0, 0]
    for front in range(len(size) - 1):
        if offset[front] < 0:
            offset[front] = top[stack[front]]
        if opens_parent[front]:
            opened = parent[front]
            offset[opened] = top[stack[opened]]
            top[stack[opened]] += size[opened] ** 2
        top[stack[front]] = offset[front]
    return offset + stack * (offset + size**2)[stack == 0].max()
