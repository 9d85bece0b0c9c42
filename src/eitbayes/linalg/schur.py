"""Schur complements of many sparse matrices with one pattern, and their derivatives."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices
from eitbayes.linalg import sweeps
from eitbayes.linalg.fronts import front_tree
from eitbayes.linalg.lanes import LANES, blocks, empty_lanes
from eitbayes.linalg.ordering import fill_reducing_order
from eitbayes.linalg.schedule import ParameterRows, build_schedule, parameter_rows


class SchurComplement:
    """What remains of a symmetric matrix A(p), linear in p, once the rest is eliminated.

    `entries` (E, 2) lists each symmetric pair of entries once, and `assembly` (E, parameters)
    gives their values. The last `kept` unknowns remain. The `late` ones before them are
    eliminated last. The eliminated block must be positive definite, or the result is NaN.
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
        self._work_size = int((schedule.offset + schedule.size**2).max())
        self._root = slice(schedule.offset[-1], schedule.offset[-1] + kept**2)

    def evaluate(self, parameters: Array) -> Array:
        """(batch, parameters) -> (batch, kept, kept)."""
        complements = np.empty((len(parameters), self.kept, self.kept))
        work = empty_lanes(self._work_size)
        factor = empty_lanes(int(np.diff(self._schedule.panel).max()))
        for block in blocks(len(parameters)):
            self._eliminate(parameters[block], complements[block], work, factor, keep=False)
        return complements

    def with_pullback(self, parameters: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The complements, and a function from dℓ/d(complements) to dℓ/d(parameters).

        It holds a factor for every member of the batch, so keep batches small.
        """
        complements = np.empty((len(parameters), self.kept, self.kept))
        work = empty_lanes(self._work_size)
        parts = blocks(len(parameters))
        factors = [empty_lanes(self._schedule.panel[-1]) for _ in parts]
        for block, factor in zip(parts, factors, strict=True):
            self._eliminate(parameters[block], complements[block], work, factor, keep=True)

        def pullback(seeds: Array) -> Array:
            symmetric = (0.5 * (seeds + seeds.swapaxes(1, 2))).reshape(len(seeds), -1)
            gradients = np.empty(parameters.shape)
            lanes = empty_lanes(parameters.shape[1])
            for block, factor in zip(parts, factors, strict=True):
                sweeps.to_lanes(symmetric[block], work[self._root])
                lanes.fill(0.0)
                sweeps.reverse(self._schedule, work, factor, lanes)
                gradients[block] = lanes.T[: block.stop - block.start]
            return gradients

        return complements, pullback

    def with_jacobian(self, parameters: Array, wanted: tuple[Indices, ...]) -> tuple[Array, Array]:
        """(parameters,) -> the complement's entries at the rows and columns `wanted`.

        Then their derivatives, which have the parameter as a first axis.
        """
        complement = np.empty((1, self.kept, self.kept))
        factor = empty_lanes(self._schedule.panel[-1])
        self._eliminate(parameters[None], complement, empty_lanes(self._work_size), factor, True)
        # Every lane holds the same factor, so the lanes serve as right-hand sides.
        side = -(-self.kept // LANES) * LANES
        extension, values = np.empty((self.size, side)), empty_lanes(self.size)
        for block in blocks(side):
            values[-self.kept :] = np.eye(self.kept, LANES, -block.start)
            sweeps.back_substitute(self._schedule, factor, values)
            extension[:, block] = values
        flat = (wanted[0] * side + wanted[1]).astype(np.uint32)
        jacobian = np.empty((len(parameters), flat.size))
        scratch = empty_lanes(side**2 // LANES).ravel()
        sweeps.project_terms(self._rows, extension, flat.ravel(), scratch, jacobian)
        return complement[0][wanted], jacobian.reshape(-1, *flat.shape)

    @cached_property
    def _rows(self) -> ParameterRows:
        return parameter_rows(self._entries, self._assembly)

    def _eliminate(self, block: Array, out: Array, work: Array, factor: Array, keep: bool) -> None:
        lanes = empty_lanes(block.shape[1])
        sweeps.to_lanes(np.ascontiguousarray(block), lanes)
        sweeps.eliminate(self._schedule, lanes, work, factor, keep)
        sweeps.symmetric_from_lanes(work[self._root], out)
