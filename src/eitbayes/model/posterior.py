"""The posterior density of all the unknowns."""

from functools import partial

import numpy as np
from scipy.linalg import block_diag

from eitbayes.arrays import Array, Indices
from eitbayes.linalg.dense import gram_matrix
from eitbayes.model.likelihood import Likelihood
from eitbayes.model.predictor import Predictor, Tangent
from eitbayes.shipping import Shared


class Posterior(Shared):
    """Prior times likelihood, for batches (batch, parameter).

    There are two sets of coordinates. The MAP is defined in θ, which may have bounds. Samplers
    move an unbounded position, whose density carries the Jacobian of the map to θ.
    """

    def __init__(self, predictor: Predictor, likelihood: Likelihood):
        self.predictor, self.likelihood = predictor, likelihood
        self.prior, self.box, self.size = predictor.prior, predictor.box, predictor.size
        self.kind = self.prior.parameterisation
        self.has_gradient = (
            self.prior.has_gradient and predictor.is_differentiable and likelihood.has_gradient
        )

    @np.errstate(all="ignore")
    def log_joint(self, theta: Array) -> Array:
        """The log density of θ and the readings, (batch,). It is −inf where θ is excluded."""
        sigma = self.predictor.conductivity(theta)
        log_likelihood = self.likelihood.log_density(self.predictor.predict(theta, sigma))
        return _excluding_nan(log_likelihood + self._log_prior(theta, sigma))

    def log_density(self, position: Array) -> Array:
        """The log density of positions, up to the evidence."""
        return self.box.log_density(self.log_joint, position)

    @np.errstate(all="ignore")
    def log_prior(self, position: Array) -> Array:
        """The log prior density of positions. It needs no solve."""
        return self.box.log_density(self._log_prior, position)

    @np.errstate(all="ignore")
    def log_likelihood(self, position: Array) -> Array:
        """The log density of the readings, given positions."""
        predicted = self.predictor.predict(self.box.parameters(position))
        return _excluding_nan(self.likelihood.log_density(predicted))

    @np.errstate(all="ignore")
    def log_density_and_gradient(self, position: Array) -> tuple[Array, Array]:
        """The log density of positions, and its gradient."""
        return self.box.with_gradient(partial(self._with_gradient, float), position)

    @np.errstate(all="ignore")
    def rough_gradient(self, position: Array) -> Array:
        """The gradient in single precision: much faster, and enough to steer a trajectory."""
        return self.box.with_gradient(partial(self._with_gradient, np.float32), position)[1]

    def curvature(self, position: Array) -> Array:
        """The Gauss–Newton stand-in for minus the Hessian of `log_density`, at one position."""
        return self.box.curvature(lambda at: self.expand(self.predictor.linearise(at))[1], position)

    def expand(
        self, tangent: Tangent, columns: Indices | slice = slice(None)
    ) -> tuple[Array, Array]:
        """The gradient and Gauss–Newton curvature of `log_joint`, by some `columns` of θ."""
        gradient, curvature = prior_expansion(self.predictor, tangent.theta)
        whitened = self.likelihood.weights @ tangent.jacobian[:, columns]
        seeds = self.likelihood.with_gradient(tangent.predicted[None])[1][0]
        curvature = curvature[columns][:, columns] + gram_matrix(whitened)
        return (gradient + seeds @ tangent.jacobian)[columns], curvature

    def _log_prior(self, theta: Array, sigma: Array | None = None) -> Array:
        others = (each.log_density(theta[:, columns]) for each, columns in self.predictor.parts)
        return sum(others, self.prior.log_density(theta[:, : self.prior.size], sigma))

    def _with_gradient(self, dtype: type, theta: Array) -> tuple[Array, Array]:
        """In single precision only the gradient is wanted, so the density lacks its prior."""
        of_prior = theta[:, : self.prior.size]
        precision = dtype if self.kind.takes_single_precision else float
        sigma = self.kind.conductivity(of_prior.astype(precision, copy=False))
        predicted, reverse = self.predictor.with_reverse(theta, sigma, dtype)
        log_density, seeds = self.likelihood.with_gradient(predicted.astype(dtype, copy=False))
        by_sigma, by_unknowns = reverse(seeds)
        by_prior = self.prior.gradient(of_prior, sigma, by_sigma.astype(precision, copy=False))
        gradient = np.concatenate([by_prior, by_unknowns], axis=1)
        for unknown, columns in self.predictor.parts:
            gradient[:, columns] += unknown.log_density_gradient(theta[:, columns])
        if dtype is float:
            log_density = _excluding_nan(log_density + self._log_prior(theta, sigma))
        return log_density, gradient


def prior_expansion(predictor: Predictor, theta: Array) -> tuple[Array, Array]:
    """The gradient and curvature of the log prior of all the unknowns, at one θ."""
    prior, of_prior = predictor.prior, theta[: predictor.prior.size]
    gradients, curvatures = [prior.slope(of_prior[None])[0]], [prior.curvature(of_prior)]
    for unknown, columns in predictor.parts:
        gradients.append(unknown.log_density_gradient(theta[None, columns])[0])
        if (curvature := unknown.curvature(theta[columns])) is None:
            curvature = unknown.measured_curvature(unknown.log_density_gradient, theta[columns])
        curvatures.append(curvature)
    return np.concatenate(gradients), block_diag(*curvatures)


def _excluding_nan(log_density: Array) -> Array:
    # The kernel gives NaN for a body that is not physical.
    return np.where(np.isnan(log_density), -np.inf, log_density)
