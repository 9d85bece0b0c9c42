"""A layout: one arrangement of inclusions, with the Gaussian that approximates it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices
from eitbayes.model.modes import Mode
from eitbayes.model.posterior import Posterior
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.optimise.gauss_newton import ascend, levenberg_marquardt
from eitbayes.priors.inclusions.slots import Slots, columns_of, slots_of

_SIZE_REACH = 0.5  # the log ratio of radii that counts as much as a shift by one radius
_ROAMING = 0.07  # of the body's width
_SAME = 1.5  # squared separation
_STEPS, _ROUGH_STEPS, _TOLERANCE = 20, 8, 0.2
_OUTLOOK = 6  # steps for which a climb may keep its pace


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout(Mode):
    """The objects of `theta` fill its first slots. Its height is Laplace's log evidence."""

    curvature: Array  # over the `moving` columns
    sites: Array  # (object, feature): see `features`


def inclusions_of(posterior: Posterior) -> Slots:
    """The parameterisation of a posterior that is known to be made of inclusions."""
    assert isinstance(posterior.kind, Slots)
    return posterior.kind


def moving(posterior: Posterior, slots: Indices | range) -> Indices:
    """The columns of θ that hold the background, the nuisance and then the objects in `slots`."""
    common = np.r_[0, posterior.prior.size : posterior.size]
    return np.concatenate([common, *map(columns_of, slots)])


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


def features(inclusions: Slots, slots: Array) -> Array:
    """(..., SLOT) -> the kind, the radius, the reach and the centre, (..., 3 + d), in m.

    The radius is that of a solid object as strong. A faint object roams farther than that, and the
    centre is shrunk by the `vagueness` too, so that a layout spans all of its places.
    """
    centre, radius = inclusions.discs(slots)
    centre = centre / inclusions.vagueness
    sizes = np.stack([radius, np.hypot(radius, _ROAMING * inclusions.mesh.width)], axis=-1)
    return np.concatenate([np.sign(slots[..., :1]), sizes, centre], axis=-1)


def separation(first: Array, second: Array) -> Array:
    """How unlike objects (..., feature) are: a squared distance in radii, or ∞ between kinds."""
    shift = (
        np.sum((first[..., 3:] - second[..., 3:]) ** 2, axis=-1) / first[..., 2] / second[..., 2]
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

    `pull` shifts the prior's centre. The climb is given up once its pace would leave the log
    evidence below `floor`.
    """
    inclusions, count = inclusions_of(posterior), len(occupied(theta))
    columns = moving(posterior, range(count))
    tilt = np.zeros(len(columns)) if pull is None else pull

    def whole(points: Array) -> Array:
        filled = np.tile(theta, (*points.shape[:-1], 1))
        filled[..., columns] = points
        return filled

    def expand(point: Array) -> tuple[Array, Array]:
        gradient, curvature = posterior.expand(posterior.predictor.linearise(whole(point)), columns)
        return gradient + tilt, curvature

    def height(points: Array) -> Array:
        return posterior.log_joint(whole(points)) + points @ tilt

    constant = inclusions.log_arrangements(count) + len(columns) / 2 * np.log(2 * np.pi)
    climb = ascend(height, expand, theta[columns], levenberg_marquardt)
    for left, step in zip(range(steps, 0, -1), climb, strict=False):
        evidence = step.height + constant - np.linalg.slogdet(step.curvature)[1] / 2
        if step.gain <= _TOLERANCE or evidence + step.gain * min(left, _OUTLOOK) < floor:
            break
    found = whole(step.point)
    sites = features(inclusions, occupied(found))
    return Layout(
        found, float(evidence), step.gain <= _TOLERANCE, curvature=step.curvature, sites=sites
    )


def perturbed_modes(
    posterior: Posterior, layout: Layout, rng: Generator, count: int, mapper: Mapper = map
) -> list[Layout]:
    """Rough draws by randomised maximum likelihood (Oliver, He and Reynolds, 1996).

    Each is the mode under a prior whose centre is drawn from the prior, in mirrored pairs.
    """
    pulls = rng.standard_normal((count // 2, len(layout.curvature)))
    climb = partial(settle, posterior, layout.theta, _ROUGH_STEPS)
    return list(mapper(climb, [*pulls, *-pulls]))
