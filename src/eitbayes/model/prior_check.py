"""Checking a user's parts of the model before they are trusted."""

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.model.posterior import Posterior
from eitbayes.model.prior import Prior
from eitbayes.model.unknown import FINE_STEP
from eitbayes.montecarlo.blocks import in_blocks

_TOLERANCE = 1e-3  # of the largest derivative
_NUDGE = 0.05


def check_prior(prior: Prior) -> None:
    """Raise InputError unless the shapes are right, and the gradients match finite differences."""
    kind, rng = prior.parameterisation, np.random.default_rng(0)
    # A wrong gradient can be right at a point as special as the start.
    scale = np.where(kind.free & (kind.start != 0), np.abs(kind.start), 1.0)
    nudges = _NUDGE * scale * rng.standard_normal((3, prior.size))
    theta = np.vstack([kind.start, prior.box.parameters(prior.box.position(kind.start) + nudges)])
    sigma = kind.conductivity(theta)
    _expect_shape("conductivity", sigma, (len(theta), len(prior.basis.points)))
    _expect_shape("log_density", kind.log_density(theta), (len(theta),))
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
            kind.pullback(theta, sigma, np.tile(weights, (len(theta), 1))),
            lambda points: kind.conductivity(points) @ weights,
        ),
        "log_density_gradient": (kind.log_density_gradient(theta), kind.log_density),
        **{
            f"{type(factor).__name__}.gradient": (
                kind.pullback(theta, sigma, factor.gradient(sigma)),
                lambda points, factor=factor: factor.log_density(kind.conductivity(points)),
            )
            for factor in prior.densities
        },
    }
    for name, (given, function) in checks.items():
        _expect_shape(name, given, theta.shape)
        measured = np.array([kind.differences(function, each, FINE_STEP) for each in theta])
        gap = np.where(np.isfinite(measured), np.abs(given - measured), 0.0)
        if not gap.max() <= _TOLERANCE * np.nanmax(np.abs(measured)) + 1e-9:
            at = np.unravel_index(gap.argmax(), gap.shape)
            raise InputError(
                f"prior: {name} is wrong. For parameter {at[1]} it gives {given[at]:.6g}, "
                f"and finite differences give {measured[at]:.6g}"
            )


def check_posterior(posterior: Posterior, theta: Array) -> None:
    """The same for the other unknowns and a forward map, along some directions near θ."""
    if not all(each.has_gradient for each in posterior.predictor.unknowns):
        raise InputError("unknowns: a log_density of your own needs its log_density_gradient")
    if not posterior.has_gradient:
        return
    rng, start = np.random.default_rng(0), posterior.box.position(theta)
    width = np.diag(posterior.curvature(start)) ** -0.5
    moved = np.flatnonzero(np.arange(len(theta)) >= posterior.prior.size)
    # One direction for all the prior's parameters, and one for each of the others.
    steps = np.vstack(
        [rng.standard_normal(len(theta)) / len(theta) ** 0.5, np.eye(len(theta))[moved]]
    )
    steps, position = (
        100 * FINE_STEP * width * steps,
        start + width * rng.standard_normal(len(theta)),
    )
    density = in_blocks(posterior.log_density)
    gradient = posterior.log_density_and_gradient(position[None])[1][0]
    with np.errstate(invalid="ignore"):
        gaps = np.abs(
            (density(position + steps) - density(position - steps)) / 2 - steps @ gradient
        )
    sizes = np.linalg.norm(steps * gradient, axis=1) + 100 * FINE_STEP
    if (wrong := np.isfinite(gaps) & (gaps > 10 * _TOLERANCE * sizes)).any():
        name = ["the conductivity", *np.array(posterior.predictor.names)[moved]][
            np.flatnonzero(wrong)[-1]
        ]
        raise InputError(
            f"the gradient by {name} does not match finite differences. Check the pullbacks of "
            "your unknowns and your forward map"
        )


def _expect_shape(name: str, values: Array, shape: tuple[int, ...]) -> None:
    if np.shape(values) != shape:
        raise InputError(
            f"prior: for a batch of {shape[0]}, expected {name} to give shape {shape}, "
            f"found {np.shape(values)}"
        )
