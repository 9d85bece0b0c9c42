"""Readings as a linear function of the resistance matrix."""

from copy import copy

import numpy as np
from scipy import linalg, sparse

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.geometry.protocol import Protocol
from eitbayes.linalg.dense import dense_if_faster, gram_matrix
from eitbayes.linalg.packed import triangle

_RANK_TOLERANCE = 1e-10
_ROUNDING = 1e-12


class Readout:
    """The readings marked in `present` (patterns, readings), reduced to the independent ones.

    However many readings there are, they see at most L(L − 1)/2 numbers of the body:
    readings = design @ seen, where seen = projection @ pack(resistance).
    """

    def __init__(self, protocol: Protocol, present: Mask):
        self.protocol, self.present = protocol, present
        self.has_driven = bool(protocol.driven[present].any())
        self.pattern = np.nonzero(present)[0]
        currents, weights = protocol.currents[self.pattern], protocol.weights[present]
        self.channel = channel_of(weights)
        i, j = triangle(protocol.electrode_count - 1)
        currents, weights = sparse.csc_array(currents), sparse.csc_array(weights)
        matrix = currents[:, i] * weights[:, j] + currents[:, j] * weights[:, i] * (i != j)
        matrix = sparse.csc_array(matrix)
        gram = gram_matrix(dense_if_faster(matrix))
        factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=_RANK_TOLERANCE * gram.max())
        leading, scale = np.triu(factor[:rank]), np.sqrt(gram.max())
        self.design = sparse.csr_array(matrix[:, pivots[:rank] - 1] / scale)  # (readings, seen)
        projection = np.empty((rank, len(i)))
        projection[:, pivots - 1] = linalg.solve_triangular(leading[:, :rank], leading)
        projection[np.abs(projection) < _ROUNDING] = 0
        self.projection = dense_if_faster(sparse.csr_array(scale * projection))  # (seen, packed), A

    def read(self, packed: Array) -> Array:
        """Packed resistances (batch, packed) or (packed,) in Ω -> readings in V."""
        return (self.design @ (self.projection @ packed.T)).T

    def unreduced(self, direct: bool = False) -> "Readout":
        """With every reading among the `seen`, for errors and maps that break reciprocity.

        If `direct`, the model predicts the readings themselves, and not a resistance matrix.
        """
        whole, identity = copy(self), sparse.eye_array(len(self.pattern), format="csr")
        whole.design = identity
        whole.projection = (
            identity if direct else dense_if_faster(self.design @ sparse.csr_array(self.projection))
        )
        return whole

    def spread(self, values: Array) -> Array:
        """(..., readings) -> (..., patterns, readings of a pattern), NaN where there is none."""
        table = np.full(values.shape[:-1] + self.present.shape, np.nan)
        table[..., self.present] = values
        return table


def channel_of(weights: Array) -> Indices:
    """A number for each reading (..., L), shared by those that weight the electrodes alike."""
    channels: dict[bytes, int] = {}
    rows = weights.reshape(-1, weights.shape[-1]) + 0.0  # Adding zero turns −0.0 into 0.0.
    numbers = [channels.setdefault(row.tobytes(), len(channels)) for row in rows]
    return np.reshape(numbers, weights.shape[:-1])
