"""Checking a user's prior before it is trusted."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.model.parameterisation import FINE_STEP
from eitbayes.model.prior import Prior

_TOLERANCE = 1e-3  # of the largest derivative
_NUDGE = 0.05


def check_prior(prior: Prior) -> None:
    """Raise InputError unless the shapes are right, and the gradients match finite differences."""
    own, rng = prior.parameterisation, np.random.default_rng(0)
    # A wrong gradient can be right at a point as special as the start.
    scale = np.where(own.free & (own.start != 0), np.abs(own.start), 1.0)
    nudges = _NUDGE * scale * rng.standard_normal((3, prior.size))
    theta = np.vstack([own.start, prior.box.parameters(prior.box.position(own.start) + nudges)])
    sigma = own.conductivity(theta)
    _expect_shape("conductivity", sigma, (len(theta), len(prior.basis.points)))
    _expect_shape("log_density", own.log_density(theta), (len(theta),))
    for factor in prior.densities:
        _expect_shape(
            f"{type(factor).__name__}.log_density", factor.log_density(sigma), (len(theta),)
        )
    for constraint in prior.constraints:
        _expect_shape("a constraint", constraint.allows(sigma), (len(theta),))
    if not prior.has_gradient:
        return
    weights = rng.standard_normal(sigma.shape[1])
    checks = {
        "pullback": (
            own.pullback(theta, sigma, np.tile(weights, (len(theta), 1))),
            lambda points: own.conductivity(points) @ weights,
        ),
        "log_density_gradient": (own.log_density_gradient(theta), own.log_density),
        **{
            f"{type(factor).__name__}.gradient": (
                own.pullback(theta, sigma, factor.gradient(sigma)),
                lambda points, factor=factor: factor.log_density(own.conductivity(points)),
            )
            for factor in prior.densities
        },
    }
    for name, (given, function) in checks.items():
        _expect_shape(name, given, theta.shape)
        measured = np.array([own.differences(function, each, FINE_STEP) for each in theta])
        gap = np.where(np.isfinite(measured), np.abs(given - measured), 0.0)
        if not gap.max() <= _TOLERANCE * np.nanmax(np.abs(measured)) + 1e-9:
            at = np.unravel_index(gap.argmax(), gap.shape)
            raise InputError(
                f"prior: {name} is wrong. For parameter {at[1]} it gives {given[at]:.6g}, "
                f"and finite differences give {measured[at]:.6g}"
            )


def _expect_shape(name: str, values: Array, shape: tuple[int, ...]) -> None:
    if np.shape(values) != shape:
        raise InputError(
            f"prior: for a batch of {shape[0]}, expected {name} to give shape {shape}, "
            f"found {np.shape(values)}"
        )
