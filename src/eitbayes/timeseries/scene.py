"""One frame as a few round objects: their mode, and how many there are.

θ is the log of the background's ratio, and then a row for each object: its centre in half-widths of
the body, the log of its strength, and the logit of its polarisability p. The strength is the radius
times the d-th root of p. As under the prior `anomaly`, the readings see little else of its size.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import expit

from eitbayes.arrays import Array, rms
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.linalg.dense import gram_matrix, whitener
from eitbayes.model.objects import LISTED
from eitbayes.optimise.gauss_newton import ascend, levenberg_marquardt
from eitbayes.priors.blobs import Blobs, ratio_of
from eitbayes.screening.uniform_body import DECISIVE
from eitbayes.timeseries.inversion import Inverter, root_of
from eitbayes.timeseries.levels import Reduced, fit_levels

# The prior's mean and standard deviation.
_LEVEL, _CENTRE, _STRENGTH, _LOGIT = (0.0, 0.3), (0.0, 0.5), (np.log(0.15), 0.8), (3.0, 2.5)
_POLARISABILITIES = (0.09, 0.998)  # from a ratio of about 1.2 to one of 1000
_STEP = 1e-5
_WAVES, _MOST_RAGGED = np.arange(2, 6), 3.0  # their orders, and their size in log conductivity
_MOST_STEPS, _MOST_ROUNDS, _SETTLED = 12, 8, 1.0  # the last in log density
_LINEAR = 0.02  # the share of a step's promise that it may miss; the filter takes one more step
LEFT = 0.3  # of a change's rms: what objects may leave, if they are to count as explaining it
_BIRTH = _DEATH = 0.01  # the chance of each in a frame. An object that comes must also go.
_PATIENCE = 2  # objects are added in vain before a search ends, since one may hide another


@dataclass(frozen=True)
class Errors:
    """All that the objects do not explain: noise, the rig's errors, a smooth field, outlines."""

    reduction: Reduced
    variances: Array  # (term,): those of a rigid body in `Inverter.shapes`, then the outlines'
    to_white: Array  # (seen, seen)
    lasting: Array  # (seen, seen): the covariance of what is not noise

    def whitened(self, changes: Array) -> Array:
        """(..., readings) -> (..., seen)."""
        return changes @ self._whitening

    @cached_property
    def _whitening(self) -> Array:
        return self.reduction.matrix.T @ self.to_white.T

    @property
    def lasting_root(self) -> Array:
        """Whitened, (seen, error)."""
        return self.to_white @ root_of(self.lasting)


@dataclass(frozen=True)
class Scene:
    """A mode. `labels` name its objects, and are 0 for those that are new."""

    theta: Array
    kinds: Array  # (object,): −1 resistive, 1 conductive
    labels: Array
    residual: Array  # (readings,)
    slopes: Array  # (readings, parameter)
    errors: Errors
    log_evidence: float = np.nan

    def without(self, number: int) -> tuple[Array, Array, Array]:
        """θ, the kinds and the labels."""
        rows = np.delete(self.theta[1:].reshape(len(self.kinds), -1), number, axis=0)
        kinds, labels = (np.delete(each, number) for each in (self.kinds, self.labels))
        return np.r_[self.theta[0], rows.ravel()], kinds, labels


class Scenes:
    """Fits changes (readings,), NaN where missing, whose noise has this `variance`."""

    def __init__(self, inverter: Inverter, variance: Array, most: int):
        self._inverter, self._variance, self._most = inverter, variance, most
        self._change = change = inverter.rig.change
        predictor = change.predictor
        self.mesh = mesh = predictor.mesh
        self.axes, self.unit = mesh.dimension, mesh.width / 2
        self.blobs, self._solver = Blobs(mesh), ResistanceMap(mesh)
        sigma, self._contacts, _ = predictor.body(predictor.start[None])
        self._baseline = predictor.to_cells @ sigma[0]
        self._inside = mesh.contains(points := predictor.prior.basis.points)
        self._places = (points[self._inside] - mesh.centre) / self.unit

    def prior(self, count: int) -> tuple[Array, Array]:
        """The mean and the standard deviation of θ for so many objects."""
        mean, spread = np.array([_LEVEL, *[*[_CENTRE] * self.axes, _STRENGTH, _LOGIT] * count]).T
        return mean, spread

    def balls(self, rows: Array, kinds: Array) -> tuple[Array, Array, Array]:
        """The centres and radii in m, and signed polarisabilities, of objects (..., d + 2)."""
        share = np.interp(expit(rows[..., -1]), (0, 1), _POLARISABILITIES)
        radius = self.unit * np.exp(np.clip(rows[..., -2], -9, 1)) / share ** (1 / self.axes)
        return self.mesh.centre + self.unit * rows[..., :-2], radius, kinds * share

    def described(self, rows: Array, kinds: Array) -> Array:
        """(..., d + 2): the centre and the radius in m, and the ratio to the background."""
        centre, radius, signed = self.balls(rows, kinds)
        return np.concatenate([centre, np.stack([radius, ratio_of(signed, self.axes)], -1)], -1)

    def predicted(self, theta: Array, kinds: Array, factors: Array | float = 1.0) -> Array:
        """The changes (batch, readings) of θ (batch, parameter), with `factors` on the cells."""
        rows, batch = theta[:, 1:].reshape(-1, self.axes + 2), np.arange(len(theta))
        blobs = self.blobs.blobs(*self.balls(rows, np.tile(kinds, len(theta))))
        sigma = self.blobs.conductivity(blobs, batch.repeat(len(kinds)), np.exp(theta[:, 0]))
        sigma = sigma * self._baseline * factors
        packed = self._solver.evaluate(sigma, self._contacts.repeat(len(sigma), 0))
        return self._change.compressed(self._change.readout.read(packed))

    def outline_slopes(self, scene: Scene) -> Array:
        """(readings, wave): what it does that objects are not round, by waves along their edges."""
        centres, radii, _ = self.balls(scene.theta[1:].reshape(-1, self.axes + 2), scene.kinds)
        offsets = self.mesh.cell_centres - centres[:, None]
        gaps = (np.linalg.norm(offsets, axis=-1) - radii[:, None]) / self.mesh.cell_width
        waves = np.exp(1j * _WAVES[:, None, None] * np.angle(offsets[..., :2] @ [1, 1j]) - gaps**2)
        waves = np.concatenate([waves.real, waves.imag]).reshape(-1, len(self._baseline))
        factors = 1 + _STEP * np.vstack([0 * self._baseline, waves])
        here, *moved = self.predicted(scene.theta[None], scene.kinds, factors)
        return (np.reshape(moved, (-1, len(here))) - here).T / _STEP

    def climbed(
        self, change: Array, theta: Array, kinds: Array, labels: Array, errors: Errors
    ) -> Scene:
        """The mode uphill of θ, for these `errors`."""
        (mean, spread), known = self.prior(len(kinds)), ~np.isnan(change)
        values, last = np.nan_to_num(change), dict[str, Array]()

        def height(points: Array) -> Array:
            with np.errstate(all="ignore"):
                last["left"] = (values - self.predicted(mean + spread * points, kinds)) * known
                squares = np.sum(errors.whitened(last["left"]) ** 2, 1) + np.sum(points**2, 1)
            last["points"] = points
            return np.nan_to_num(-squares / 2, nan=-np.inf)

        def expand(point: Array) -> tuple[Array, Array]:
            nudged = mean + spread * (point + _STEP * np.eye(len(point) + 1, len(point), -1))
            here, *moved = self.predicted(nudged, kinds)
            last["slopes"] = (np.array(moved) - here) * known / _STEP
            white = errors.whitened(np.vstack([(values - here) * known, last["slopes"]]))
            last["gradient"] = white[1:] @ white[0] - point
            return last["gradient"], np.eye(len(point)) + white[1:] @ white[1:].T

        for step in islice(
            ascend(height, expand, (theta - mean) / spread, levenberg_marquardt), _MOST_STEPS
        ):
            # A step that gains all that it promised was linear, so there is no need for another.
            promised = last["gradient"] @ np.linalg.solve(step.curvature, last["gradient"]) / 2
            if step.gain < _SETTLED or abs(promised - step.gain) < _SETTLED + _LINEAR * promised:
                break
        residual = last["left"][np.all(last["points"] == step.point, axis=1).argmax()]
        return Scene(
            mean + spread * step.point, kinds, labels, residual, last["slopes"].T / spread, errors
        )

    def refitted(self, change: Array, scene: Scene, steps: int = 8) -> Scene:
        """With the levels of the errors that suit it, and its evidence by Laplace's method."""
        (matrix, noise, _), (mean, spread) = scene.errors.reduction, self.prior(len(scene.kinds))
        greatest = np.r_[
            self._inverter.greatest(scene.errors.reduction, rigid=True), _MOST_RAGGED**2
        ]
        shapes = self._inverter.shapes(matrix, None)[: len(greatest) - 1]
        outlines = gram_matrix((matrix @ self.outline_slopes(scene)).T) + 1e-9 * shapes[1]
        shapes = np.concatenate([shapes, outlines[None]])
        values = matrix @ (scene.residual + scene.slopes @ (scene.theta - mean))
        known = noise + gram_matrix((matrix @ scene.slopes * spread).T)
        fit = fit_levels(values, known, shapes, scene.errors.variances, steps, greatest)
        lasting = np.tensordot(fit.variances, shapes, 1)
        errors = Errors(scene.errors.reduction, fit.variances, whitener(noise + lasting), lasting)
        return replace(scene, errors=errors, log_evidence=fit.log_evidence)

    def reweighted(self, change: Array, errors: Errors | None) -> Errors:
        """For the readings that this change has, and the noise that it shows."""
        reduction = self._inverter.reduced_at_any_size(change, self._variance)
        if errors is None:
            fit = self._inverter.fit(change, reduction, rigid=True)
            variances = np.r_[fit.evidence.variances, (_MOST_RAGGED / 10) ** 2]
            lasting = fit.evidence.covariance - reduction.noise
        else:
            variances, lasting = errors.variances, errors.lasting
        return Errors(reduction, variances, whitener(reduction.noise + lasting), lasting)

    def settled(
        self, change: Array, theta: Array, kinds: Array, labels: Array, errors: Errors
    ) -> Scene:
        """The mode and the levels, found in turn."""
        before = -np.inf
        for _ in range(_MOST_ROUNDS):
            scene = self.refitted(change, self.climbed(change, theta, kinds, labels, errors), 4)
            theta, errors = scene.theta, scene.errors
            if scene.log_evidence < before + _SETTLED:
                break
            before = scene.log_evidence
        return scene

    def searched(self, change: Array, scene: Scene) -> Scene:
        """The best scene that births and deaths lead to, from this one or else from none."""
        best = self._greedy(change, scene, is_first=not len(scene.kinds))
        if len(scene.kinds) and self.share_left(change, best) > LEFT:
            empty, errors = np.zeros(0, int), self.reweighted(change, None)
            none = self.climbed(change, np.zeros(1), empty, empty, errors)
            return max(best, self._greedy(change, none, True), key=lambda each: each.log_evidence)
        return best

    def _greedy(self, change: Array, scene: Scene, is_first: bool) -> Scene:
        """Each object must be decisive. Among others that are followed, a birth is itself rare."""
        best = latest = self.settled(change, scene.theta, scene.kinds, scene.labels, scene.errors)

        def worth(scene: Scene) -> float:
            births = 0 if is_first else np.sum(scene.labels == 0)
            cost = DECISIVE * len(scene.kinds) - np.log(_BIRTH * _DEATH) * births
            return scene.log_evidence - cost if self._allows(scene) else -np.inf

        while len(latest.kinds) < min(len(best.kinds) + _PATIENCE, self._most + 1):
            latest = self.settled(change, *self._with_one_more(latest), latest.errors)
            best = max(best, latest, key=worth)
        while len(best.kinds):
            fewer = [
                self.settled(change, *best.without(x), best.errors) for x in range(len(best.kinds))
            ]
            if (
                worth(rival := max(fewer, key=worth)) < worth(best)
                and len(best.kinds) <= self._most
            ):
                break
            best = rival
        return best

    def probability(self, scene: Scene) -> Array:
        """That each object exists, from the signal that is its alone and from Occam's factor."""
        count, width = len(scene.labels), self.axes + 2
        spread = self.prior(count)[1]
        white = scene.errors.whitened(scene.slopes.T * spread[:, None])
        covariance = np.linalg.inv(np.eye(len(white)) + white @ white.T)
        odds = np.empty(count)
        for number in range(count):
            own = slice(1 + number * width, 1 + (number + 1) * width)
            # The signal grows as the strength to the power d.
            unsure = covariance[own, own][-2, -2] * (self.axes * spread[own][-2]) ** 2
            odds[number] = 1 / (2 * unsure) + np.linalg.slogdet(covariance[own, own])[1] / 2
        return expit(odds - DECISIVE)

    def share_left(self, change: Array, scene: Scene) -> float:
        """The rms of the residual over that of the change."""
        return rms(scene.residual) / (rms(np.nan_to_num(change)) or 1.0)

    def _allows(self, scene: Scene) -> bool:
        """Objects are likely, and lie in the body and not in each other.

        Nor is one born close beside a much larger one, where it reads as a bump in that outline.
        """
        if not len(scene.kinds):
            return True
        centres, radii, _ = self.balls(scene.theta[1:].reshape(-1, self.axes + 2), scene.kinds)
        first, second = np.triu_indices(len(radii), 1)
        is_new = scene.labels[np.where(radii[first] < radii[second], first, second)] == 0
        touching = radii[first] + radii[second] - 2 * self.blobs.blur
        touching += is_new * np.abs(radii[first] - radii[second]) / 2
        likely = (self.probability(scene) >= LISTED).all()
        return bool(
            likely and self.mesh.contains(centres).all() and (pdist(centres) > touching).all()
        )

    def _with_one_more(self, scene: Scene) -> tuple[Array, Array, Array]:
        """Where a smooth image of the residual peaks."""
        errors, modes = scene.errors, self._change.modes[self._inside, 1:]
        pull = errors.whitened(scene.residual) @ errors.to_white
        image = modes @ (pull @ self._inverter.slopes[:, 1:]) * errors.variances[0]
        peak = np.abs(image).argmax()
        # A blurred peak is about as wide as the prior's usual object.
        strength = _STRENGTH[0] + np.log(np.clip(np.abs(image[peak]), 0.01, 1.0)) / self.axes
        row = [*self._places[peak], strength, _LOGIT[0]]
        return (
            np.r_[scene.theta, row],
            np.r_[scene.kinds, np.sign(image[peak]) or 1],
            np.r_[scene.labels, 0],
        )
