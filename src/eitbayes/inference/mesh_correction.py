"""What the sampler's coarse mesh lacks, as a more accurate model shows it."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from eitbayes.arrays import Array
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.forward.size import best_order
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.predictor import Predictor

Correction = Callable[[Array], Array]  # θ (batch, parameter) -> (batch, packed) in Ω


def mesh_correction(
    predictor: Predictor, mesh: Mesh, solver: ResistanceMap, is_change: bool
) -> Correction:
    """By the accurate `solver` on `mesh` or, for a prior with sharp edges, on a finer mesh."""
    sharp, accurate = predictor.prior.parameterisation.sharpened(), solver
    shift: Array | float = 0.0
    to_cells = None if sharp else predictor.prior.basis.at(mesh.cell_centres)
    if sharp and (finer := sharp[0]) is not mesh:
        accurate = _finer_solver(finer)
        if is_change or mesh.solid is not mesh:
            # The finer mesh is there for the objects. For a uniform body, the two must agree.
            sigma, contacts, _ = predictor.body(predictor.start[None])
            usual, fine = (
                each.evaluate(np.full((1, len(on.cells)), np.median(sigma)), contacts)
                for each, on in ((solver, mesh), (accurate, finer))
            )
            shift = usual - fine

    def correction(theta: Array) -> Array:
        # Both models get the prior's own σ, which is all that a finer mesh can paint.
        sigma = predictor.conductivity(theta)
        body = predictor.body(theta, sigma)._replace(conductivity=sigma)
        cells = sharp[1](theta[:, : predictor.prior.size]) if sharp else (to_cells @ sigma.T).T
        packed = body.scale * (accurate.evaluate(cells, body.contact_impedance) + shift)
        return packed - predictor.resistance(body)

    return correction


@lru_cache(maxsize=1)
def _finer_solver(mesh: Mesh) -> ResistanceMap:
    return ResistanceMap(mesh, order=best_order(mesh))
