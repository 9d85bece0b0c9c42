"""Small dense positive definite matrices."""

from scipy import linalg

from eitbayes.arrays import Array


def whitener(matrix: Array) -> Array:
    """The lower triangular W for which W @ matrix @ W.T is the identity."""
    return linalg.lapack.dtrtri(linalg.cholesky(matrix, lower=True), lower=True)[0]


def inverse(matrix: Array) -> Array:
    """The inverse of a positive definite matrix."""
    root = whitener(matrix)
    return root.T @ root
