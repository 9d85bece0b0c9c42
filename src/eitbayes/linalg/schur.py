"""Schur complements of many sparse matrices with one pattern, and their derivatives."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices
from eitbayes.linalg import sweeps
from eitbayes.linalg.fronts import front_tree
from eitbayes.linalg.lanes import LANES, blocks, empty_lanes
from eitbayes.linalg.ordering import fill_reducing_order
from eitbayes.linalg.schedule import build_schedule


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

    def with_jacobian(self, parameters: Array) -> tuple[Array, Array]:
        """(parameters,) -> the complement (kept, kept), and its derivative by each parameter."""
        complement = np.empty((1, self.kept, self.kept))
        factor = empty_lanes(self._schedule.panel[-1])
        self._eliminate(parameters[None], complement, empty_lanes(self._work_size), factor, True)
        # Every lane holds the same factor, so the lanes serve as right-hand sides.
        extension = np.empty((self.size, self.kept))
        values = empty_lanes(self.size)
        for block in blocks(self.kept):
            values[-self.kept :] = np.eye(self.kept, LANES, -block.start)
            sweeps.back_substitute(self._schedule, factor, values)
            extension[:, block] = values[:, : block.stop - block.start]
        by_parameter = self._assembly.tocsc()
        jacobian = np.zeros((len(parameters), self.kept, self.kept))
        sweeps.project_terms(
            by_parameter.indptr.astype(np.int64), self._entries[by_parameter.indices],
            by_parameter.data, extension, jacobian,
        )  # fmt: skip
        return complement[0], jacobian

    def _eliminate(self, block: Array, out: Array, work: Array, factor: Array, keep: bool) -> None:
        lanes = empty_lanes(block.shape[1])
        sweeps.to_lanes(np.ascontiguousarray(block), lanes)
        sweeps.eliminate(self._schedule, lanes, work, factor, keep)
        sweeps.symmetric_from_lanes(work[self._root], out)
