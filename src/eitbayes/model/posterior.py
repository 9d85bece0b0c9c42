"""The posterior density of all the unknowns."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.model.box import Box
from eitbayes.model.likelihood import Likelihood
from eitbayes.model.predictor import Body, Predictor


class Posterior:
    """Prior times likelihood, for batches (batch, parameter).

    There are two sets of coordinates. The MAP is defined in θ, which may have bounds. Samplers
    move an unbounded position, whose density carries the Jacobian of the map to θ.
    """

    def __init__(self, predictor: Predictor, likelihood: Likelihood):
        self.predictor, self.likelihood, self.prior = predictor, likelihood, predictor.prior
        self.size = predictor.size
        own = self.prior.parameterisation
        free = np.full(self.size - self.prior.size, np.inf)
        self.box = Box(np.r_[own.low, -free], np.r_[own.high, free])

    @np.errstate(all="ignore")
    def log_joint(self, theta: Array) -> Array:
        """The log density of θ and the readings, (batch,). It is −inf where θ is excluded."""
        body = self.predictor.body(theta)
        log_likelihood = self.likelihood.log_density(self.predictor.resistance(body))
        return _excluding_nan(log_likelihood + self._log_prior(theta, body))

    def log_density(self, position: Array) -> Array:
        """The log density of positions, up to the evidence."""
        log_jacobian = self.box.log_slopes(position).sum(axis=1)
        return self.log_joint(self.box.parameters(position)) + log_jacobian

    @np.errstate(all="ignore")
    def log_prior(self, position: Array) -> Array:
        """The log prior density of positions. It needs no solve."""
        theta = self.box.parameters(position)
        log_jacobian = self.box.log_slopes(position).sum(axis=1)
        return _excluding_nan(self._log_prior(theta, self.predictor.body(theta)) + log_jacobian)

    @np.errstate(all="ignore")
    def log_density_and_gradient(self, position: Array) -> tuple[Array, Array]:
        """The log density of positions, and its gradient."""
        theta = self.box.parameters(position)
        body = self.predictor.body(theta)
        packed, pullback = self.predictor.with_pullback(body)
        log_likelihood, seeds = self.likelihood.with_gradient(packed)
        log_density = log_likelihood + self._log_prior(theta, body)
        gradient = self._total_gradient(theta, body, pullback(seeds))
        if (bounded := self.box.bounded).size:
            log_slopes = self.box.log_slopes(position)
            log_density += log_slopes.sum(axis=1)
            gradient[:, bounded] = gradient[:, bounded] * np.exp(log_slopes) - position[:, bounded]
        return _excluding_nan(log_density), gradient

    def curvature(self, position: Array) -> Array:
        """The Gauss–Newton stand-in for minus the Hessian of `log_density`, at one position."""
        theta, bounded = self.box.parameters(position), self.box.bounded
        slopes = np.ones(self.size)
        slopes[bounded] = np.exp(self.box.log_slopes(position))
        curvature = self.gauss_newton(theta, *self.predictor.linearise(theta))[1]
        curvature *= np.outer(slopes, slopes)
        curvature[bounded, bounded] += 1
        return curvature

    def gauss_newton(self, theta: Array, packed: Array, jacobian: Array) -> tuple[Array, Array]:
        """The gradient and curvature of `log_joint` at one θ, from its linearisation."""
        gradient, curvature = self.prior_expansion(theta)
        whitened = self.likelihood.weights @ jacobian
        seeds = self.likelihood.with_gradient(packed[None])[1][0]
        return gradient + seeds @ jacobian, curvature + whitened.T @ whitened

    def prior_expansion(self, theta: Array) -> tuple[Array, Array]:
        """The gradient and curvature of the log prior at one θ."""
        own, body = self.prior.size, self.predictor.body(theta[None])
        no_pull = Body(*map(np.zeros_like, body))
        curvature = np.eye(self.size)
        curvature[:own, :own] = self.prior.curvature(theta[:own])
        return self._total_gradient(theta[None], body, no_pull)[0], curvature

    def _log_prior(self, theta: Array, body: Body) -> Array:
        own, nuisance = theta[:, : self.prior.size], theta[:, self.prior.size :]
        log_nuisance = -0.5 * (np.sum(nuisance**2, axis=1) + nuisance.shape[1] * np.log(2 * np.pi))
        return self.prior.log_density(own, body.conductivity) + log_nuisance

    def _total_gradient(self, theta: Array, body: Body, by_body: Body) -> Array:
        own, nuisance = theta[:, : self.prior.size], theta[:, self.prior.size :]
        by_own, prior_by_sigma = self.prior.gradients(own, body.conductivity)
        pulled = self.prior.parameterisation.pullback(
            own, body.conductivity, by_body.conductivity + prior_by_sigma
        )
        by_nuisance = self.predictor.nuisance.pullback(nuisance, *by_body[1:])
        return np.concatenate([by_own + pulled, by_nuisance - nuisance], axis=1)


def _excluding_nan(log_density: Array) -> Array:
    # The kernel gives NaN for a body that is not physical.
    return np.where(np.isnan(log_density), -np.inf, log_density)
