"""Schur complements of many sparse matrices with one pattern, and their derivatives."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from eitbayes.arrays import Array, Indices, blocks
from eitbayes.linalg.eliminate import eliminate, to_lanes
from eitbayes.linalg.fronts import front_tree
from eitbayes.linalg.lanes import LANES, TALLEST, empty_lanes
from eitbayes.linalg.ordering import fill_reducing_order
from eitbayes.linalg.packed import triangle
from eitbayes.linalg.reverse import reverse, seed_root
from eitbayes.linalg.schedule import ParameterRows, build_schedule, parameter_rows
from eitbayes.linalg.slopes import back_substitute, project_terms

# One matrix at a time is faster than lanes for this few, and spares memory where it is this large.
_FEW, _LARGE = 2, 5_000_000


class _Space(NamedTuple):
    """The lanes that the sweeps work in."""

    parameters: Array
    work: Array
    factor: Array


class SchurComplement:
    """What remains of a symmetric matrix A(p), linear in p, once the rest is eliminated.

    `entries` (E, 2) lists each symmetric pair of entries once, and `assembly` (E, parameters)
    gives their values. The last `kept` unknowns remain. The `late` ones before them are
    eliminated last. The eliminated block must be positive definite, or the result is NaN.
    Results are packed upper triangles.

    Parameters may be complex, if the block's real part stays positive definite. The complement is
    analytic in them, and no derivative has a conjugate.
    """

    def __init__(self, entries: Indices, assembly: sparse.csr_array, kept: int, late: int = 0):
        self.size, self.kept = int(entries.max()) + 1, kept
        self._entries, self._assembly = entries, assembly
        pattern = sparse.csr_array((np.ones(len(entries)), entries.T), shape=(self.size,) * 2)
        pattern = pattern + pattern.T
        free = self.size - kept - late
        order = np.r_[fill_reducing_order(pattern[:free, :free]), free : self.size]
        fronts = front_tree(pattern[order][:, order], kept)
        schedule = build_schedule(fronts, np.argsort(order)[entries], assembly)
        self._schedule = schedule._replace(unknown=order[schedule.unknown])
        self._work_size = int((schedule.offset + (schedule.size + TALLEST) * schedule.pivots).max())
        self._packed = triangle(kept)[1] * kept + triangle(kept)[0]
        self._spare: dict[np.dtype, list[_Space]] = defaultdict(list)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spare": defaultdict(list)}

    def evaluate(self, *parameters: Array) -> Array:
        """(batch, parameters), whole or in pieces side by side -> (batch, packed)."""
        if (count := len(parameters[0])) <= _FEW or self._work_size > _LARGE:
            return np.array([self._alone(each) for each in np.hstack(parameters)])
        space, parts = self._borrowed(_kind(parameters, float)), blocks(count, LANES)
        complements = [self._in_lanes(parameters, part, space, False) for part in parts]
        self._spare[space.factor.dtype].append(space)
        return np.concatenate(complements)

    def with_pullback(
        self, *parameters: Array, dtype: DTypeLike = float
    ) -> tuple[Array, Callable[[Array], Array]]:
        """The complements, and a function from dℓ/d(complements) to dℓ/d(parameters).

        Call that once. Until then it holds a factor for every member, so keep batches small.
        `dtype` is the precision of both sweeps.
        """
        count, dtype = len(parameters[0]), _kind(parameters, dtype)
        pairs = [(part, self._borrowed(dtype)) for part in blocks(count, LANES)]
        complements = [self._in_lanes(parameters, part, space, True) for part, space in pairs]

        def pullback(seeds: Array) -> Array:
            gradients = np.empty((count, self._assembly.shape[1]), dtype)
            for part, space in pairs:
                seed_root(seeds[part], space.work, self.kept)
                space.parameters.fill(0.0)
                reverse(self._schedule, *space)
                gradients[part] = space.parameters.T[: part.stop - part.start]
                self._spare[space.factor.dtype].append(space)
            pairs.clear()
            return gradients

        return np.concatenate(complements), pullback

    def with_jacobian(self, parameters: Array) -> tuple[Array, Array]:
        """(parameters,) -> the complement (packed,), and its derivatives (parameters, packed)."""
        factor = np.empty(self._schedule.panel[-1], dtype := _kind([parameters], float))
        complement = self._alone(parameters, factor)
        side = -(-self.kept // LANES) * LANES
        extension, values = np.empty((self.size, side), dtype), empty_lanes(self.size, dtype)
        for block in blocks(side, LANES):
            values[-self.kept :] = np.eye(self.kept, LANES, -block.start)
            back_substitute(self._schedule, factor, values)
            extension[:, block] = values
        wanted = (triangle(self.kept)[0] * side + triangle(self.kept)[1]).astype(np.uint32)
        jacobian = np.empty((len(parameters), len(wanted)), dtype)
        scratch = empty_lanes(side**2 // LANES, dtype)
        project_terms(self._rows, extension, wanted, scratch, jacobian)
        return complement, jacobian

    @cached_property
    def _rows(self) -> ParameterRows:
        return parameter_rows(self._entries, self._assembly)

    def _borrowed(self, dtype: DTypeLike) -> _Space:
        try:  # Fresh memory costs more than a small sweep does.
            return self._spare[np.dtype(dtype)].pop()
        except IndexError:
            sizes = self._assembly.shape[1], self._work_size, self._schedule.panel[-1]
            return _Space(*(empty_lanes(each, dtype) for each in sizes))

    def _in_lanes(self, pieces: tuple[Array, ...], part: slice, space: _Space, keep: bool) -> Array:
        start = 0
        for piece in pieces:
            to_lanes(np.ascontiguousarray(piece[part]), space.parameters[start:])
            start += piece.shape[1]
        self._eliminate(space.parameters, space.work, space.factor if keep else None)
        return space.work.take(self._packed, axis=0).T[: part.stop - part.start]

    def _alone(self, parameters: Array, factor: Array | None = None) -> Array:
        work = np.empty(self._work_size, _kind([parameters], float))
        self._eliminate(np.ascontiguousarray(parameters), work, factor)
        return work[self._packed]

    def _eliminate(self, parameters: Array, work: Array, factor: Array | None) -> None:
        into = (work, self._schedule.offset) if factor is None else (factor, self._schedule.panel)
        eliminate(self._schedule, parameters, work, *into)


def _kind(parameters: Sequence[Array], precision: DTypeLike) -> DTypeLike:
    """The type of the sweeps: complex if any parameter is."""
    is_complex = any(each.dtype.kind == "c" for each in parameters)
    return np.promote_types(precision, np.complex64) if is_complex else precision
