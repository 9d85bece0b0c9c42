"""The accurate model that corrects the sampler's coarse mesh, and the error that is left."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from eitbayes.arrays import Array
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.forward.size import best_order
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference.error_budget import Errors
from eitbayes.inference.starts import laplace_positions
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Predictor

_DRAWS = 6


class Accurate:
    """The bodies of a `predictor`, by `solver` on `mesh`, or on a finer one if they are sharp."""

    def __init__(self, predictor: Predictor, mesh: Mesh, solver: ResistanceMap, is_change: bool):
        self._predictor, self._solver = predictor, solver
        self._sharp = predictor.prior.parameterisation.sharpened()
        self._shift: Array | float = 0.0
        if self._sharp is None:
            self._to_cells = predictor.prior.basis.at(mesh.cell_centres)
            return
        if (finer := self._sharp[0]) is mesh:
            return
        self._solver = _finer_solver(finer)
        if is_change or mesh.solid is not mesh:
            # The finer mesh is there for the objects. For a uniform body, the two must agree.
            sigma, contacts, _ = predictor.body(predictor.start[None])
            usual, own = (
                each.evaluate(np.full((1, len(on.cells)), np.median(sigma)), contacts)
                for each, on in ((solver, mesh), (self._solver, finer))
            )
            self._shift = usual - own

    def __call__(self, theta: Array) -> Array:
        """From θ (..., parameter) to its packed resistance."""
        rows = np.atleast_2d(theta)
        sigma, contacts, scale = self._predictor.body(rows)
        if self._sharp is None:
            cells = (self._to_cells @ sigma.T).T
        else:
            cells = self._sharp[1](rows[:, : self._predictor.prior.size])
        packed = scale * (self._solver.evaluate(cells, contacts) + self._shift)
        return packed.reshape(*theta.shape[:-1], -1)

    def corrections(self, theta: Array) -> Array:
        """What the predictor lacks (draw, packed), at θ (draw, parameter)."""
        return self(theta) - self._predictor.resistance(self._predictor.body(theta))

    def covered_by(self, errors: Errors, theta: Array) -> Errors:
        """With a floor for how the correction varies among the fields that the readings allow."""
        if errors.model_error is None or "network" in errors.model_error.floors:
            return errors
        predictor = self._predictor
        packed = predictor.resistance(predictor.body(theta[None]))[0]
        first = replace(errors, model_error=errors.model_error.around(packed))
        posterior = Posterior(predictor, first.likelihood(0 * packed))
        positions = laplace_positions(posterior, theta, np.random.default_rng(0), _DRAWS)
        found = self.corrections(predictor.box.parameters(positions))
        scatter = (found - found.mean(axis=0)) * np.sqrt(_DRAWS / (_DRAWS - 1))
        return replace(errors, model_error=errors.model_error.covering(packed, scatter))


@lru_cache(maxsize=1)
def _finer_solver(mesh: Mesh) -> ResistanceMap:
    return ResistanceMap(mesh, order=best_order(mesh))
