"""A layout: one arrangement of inclusions, with the Gaussian that approximates it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices
from eitbayes.model.posterior import Posterior
from eitbayes.model.predictor import Predictor
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.priors.inclusions.slots import Inclusions, own_columns, slots_of

# One for each lane, in units of the prior's precision. The last is the present point.
_DAMPINGS = np.array([0.0, 1.0, 5.0, 25.0, 150.0, 1e3, 3e4, np.inf])
_SIZE_REACH = 0.5  # the log ratio of radii that counts as much as a shift by one radius
_SAME = 1.5  # squared separation
_STEPS, _ROUGH_STEPS, _TOLERANCE = 20, 8, 0.2
_OUTLOOK = 6  # steps for which a climb may keep its pace


@dataclass(frozen=True, eq=False)
class Layout:
    """The objects of `theta` fill its first slots. `curvature` is over the `moving` columns."""

    theta: Array
    curvature: Array
    log_evidence: float  # by Laplace's method, up to a constant
    sites: Array  # (object, feature): see `features`
    settled: bool


def inclusions_of(model: Posterior | Predictor) -> Inclusions:
    """The parameterisation of a model that is known to be made of inclusions."""
    own = model.prior.parameterisation
    assert isinstance(own, Inclusions)
    return own


def moving(posterior: Posterior, slots: Indices | range) -> Indices:
    """The columns of θ that hold the background, the nuisance and then the objects in `slots`."""
    common = np.r_[0, posterior.prior.size : posterior.size]
    return np.concatenate([common, *map(own_columns, slots)])


def with_objects(theta: Array, objects: Array | list[Array]) -> Array:
    """A copy of one θ whose slots hold only `objects`."""
    changed = theta.copy()
    slots = slots_of(changed)
    slots[:] = 0
    slots[: len(objects)] = np.reshape(objects, (-1, slots.shape[1]))
    return changed


def occupied(theta: Array) -> Array:
    """The slots (object, SLOT) of one θ that hold objects."""
    return slots_of(theta)[slots_of(theta)[:, 0] != 0]


def features(inclusions: Inclusions, slots: Array) -> Array:
    """(..., SLOT) -> the kind, the radius and the centre, (..., 2 + d), in m.

    The centre is shrunk by the `vagueness`, so that a layout spans all that an object may roam.
    """
    centre, radius = inclusions.discs(slots)
    centre = centre / inclusions.vagueness
    return np.concatenate([np.sign(slots[..., :1]), radius[..., None], centre], axis=-1)


def separation(first: Array, second: Array) -> Array:
    """How unlike objects (..., feature) are: a squared distance in radii, or ∞ between kinds."""
    shift = (
        np.sum((first[..., 2:] - second[..., 2:]) ** 2, axis=-1) / first[..., 1] / second[..., 1]
    )
    growth = np.log(first[..., 1] / second[..., 1]) / _SIZE_REACH
    return np.where(first[..., 0] == second[..., 0], shift + growth**2, np.inf)


def common_sites(first: Layout, second: Layout, within: float = _SAME) -> tuple[Indices, ...]:
    """The objects that two layouts share, as indices into each."""
    apart = separation(first.sites[:, None], second.sites)
    nearest = (apart == apart.min(axis=0, initial=np.inf)) & (
        apart == apart.min(axis=1, initial=np.inf, keepdims=True)
    )
    return np.nonzero(nearest & (apart < within))


def same(first: Layout, second: Layout) -> bool:
    """Whether they hold the same objects."""
    return len(first.sites) == len(second.sites) == len(common_sites(first, second)[0])


def settle(
    posterior: Posterior, theta: Array, steps: int = _STEPS,
    pull: Array | None = None, floor: float = -np.inf,
) -> Layout:  # fmt: skip
    """Levenberg–Marquardt steps from θ, with its objects kept.

    `pull` shifts the prior's centre, which turns the mode into a rough posterior draw. The climb
    is given up once its pace would leave the log evidence below `floor`.
    """
    inclusions, count = inclusions_of(posterior), len(occupied(theta))
    columns = moving(posterior, range(count))
    pull = np.zeros(len(columns)) if pull is None else pull
    for step in range(steps):
        gradient, curvature = posterior.gauss_newton(
            theta, *posterior.predictor.linearise(theta), columns
        )
        values, vectors = np.linalg.eigh(curvature)
        moves = ((gradient + pull) @ vectors / (values + _DAMPINGS[:, None])) @ vectors.T
        tried = np.tile(theta, (len(moves), 1))
        tried[:, columns] += moves
        log_density = posterior.log_joint(tried)
        best = np.argmax(height := log_density + moves @ pull)
        theta, gain = tried[best], height[best] - height[-1]
        evidence = log_density[best] + inclusions.log_arrangements(count) - np.log(values).sum() / 2
        evidence += len(columns) / 2 * np.log(2 * np.pi)
        if not gain > _TOLERANCE or evidence + gain * min(steps - step, _OUTLOOK) < floor:
            break
    sites = features(inclusions, occupied(theta))
    return Layout(theta, curvature, float(evidence), sites, bool(gain <= _TOLERANCE))


def rough_draws(
    posterior: Posterior, layout: Layout, rng: Generator, count: int, mapper: Mapper = map
) -> list[Layout]:
    """Modes under priors whose centres are drawn from the prior, in mirrored pairs."""
    pulls = rng.standard_normal((count // 2, len(layout.curvature)))
    climb = partial(settle, posterior, layout.theta, _ROUGH_STEPS)
    return list(mapper(climb, [*pulls, *-pulls]))
