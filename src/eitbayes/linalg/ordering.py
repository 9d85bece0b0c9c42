"""An elimination order that keeps the factor small."""

from importlib.util import find_spec

import numpy as np
from scipy import sparse

from eitbayes.arrays import Indices


def fill_reducing_order(pattern: sparse.csr_array) -> Indices:
    """Nested dissection or, where METIS is not installed, minimum degree."""
    graph = sparse.csr_array(sparse.triu(pattern, 1) + sparse.tril(pattern, -1))
    if graph.nnz == 0:
        return np.arange(graph.shape[0])
    return _nested_dissection(graph) if find_spec("pymetis") else _minimum_degree(graph)


def _nested_dissection(graph: sparse.csr_array) -> Indices:
    import pymetis

    order, _ = pymetis.nested_dissection(pymetis.CSRAdjacency(graph.indptr, graph.indices))
    return np.asarray(order)


def _minimum_degree(graph: sparse.csr_array) -> Indices:
    from scipy.sparse.linalg import splu

    # SciPy gives this order only as part of a factorisation, so invent a definite matrix.
    matrix = sparse.csc_array(sparse.diags_array(graph.sum(axis=1) + 1) - graph)
    factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return np.argsort(factors.perm_c)
