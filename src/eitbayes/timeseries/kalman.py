"""Objects in motion: a Kalman filter with births and deaths, and its smoother.

Each object keeps its velocity but for random kicks, whose size is learnt from its own recent ones.
An ensemble of simulated errors goes through the same filter and smoother (Durbin and Koopman,
Biometrika 89, 603, 2002). In it the errors of the rig last from frame to frame, so they do not
average away.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.model.objects import LISTED
from eitbayes.results.frames import ALONE_DRAWS
from eitbayes.timeseries.inversion import root_of
from eitbayes.timeseries.scene import Errors, Scene, Scenes

# In half-widths of the body, and a frame: a new object's speed, its first kicks, and the least.
_SPEED, _KICK, _LEAST_KICK = 0.1, 0.02, 1e-4
_MEMORY = 3.0  # frames, for which the size of kicks is remembered
_LOGIT_KICK = 0.05
_JUMP = 0.5  # half-widths, within which a birth and a death are one object
_SURPRISE = 4.0  # standard deviations of χ², beyond which the errors' levels are fitted anew
_GROWTH = 1.5  # of the smooth field since the last search, from which there is another
_PLACE_ERROR, _STRENGTH_ERROR = 0.06, 0.01  # of a blurred edge: in blurs, and as a share


class Step(NamedTuple):
    """The filter after one frame. The state is the scene's θ, and then the objects' velocities."""

    labels: Array  # (object,) from 1
    kinds: Array
    probability: Array
    mean: Array  # (state,)
    errors: Array  # (state, draw): draws about it
    # For the smoother: the prediction of this state, its errors, and the gain from it to the last.
    predicted: Array
    predicted_errors: Array
    backward: Array
    misfit: float  # NaN for a frame that was not seen
    share_left: float


class ObjectFilter:
    """Takes one change after another, and remembers only the last."""

    def __init__(self, scenes: Scenes, seed: int):
        self._scenes, self._seed, self._rng = scenes, seed, np.random.default_rng([seed, 4])
        self._axes, self._born = scenes.axes, 0
        self._labels = self._kinds = np.zeros(0, int)
        self._mean, self._covariance = np.zeros(1), np.zeros((1, 1))
        self._errors, self._kicks = np.zeros((1, ALONE_DRAWS)), np.zeros((0, 2))
        self._frozen: Errors | None = None
        self._searched_at, self._missing = 0.0, np.zeros(0, bool)

    def update(self, change: Array | None) -> Step:
        """`change` is (readings,), or None for a frame that was not seen."""
        scene = None if change is None else self._scene(change)
        labels, kinds = (scene.labels, scene.kinds) if scene else (self._labels, self._kinds)
        move, offset, kicks = self._evolution(labels, scene)
        predicted = move @ self._mean + offset
        ahead = move @ self._errors + kicks @ self._rng.standard_normal((len(kicks), ALONE_DRAWS))
        covariance = move @ self._covariance @ move.T + kicks @ kicks.T
        backward = np.linalg.solve(covariance, move @ self._covariance).T
        self._labels, self._kinds = labels, kinds
        self._mean, self._covariance, self._errors = predicted, covariance, ahead
        probability, fit = np.ones(len(labels)), (np.nan, np.nan)
        if scene is not None and change is not None:
            self._observe(scene)
            probability = self._exists
            fit = rms(scene.residual), self._scenes.share_left(change, scene)
        return Step(
            labels, kinds, probability, self._mean, self._errors, predicted, ahead, backward, *fit
        )

    def _scene(self, change: Array) -> Scene:
        """The mode near the prediction. Only a surprise starts a search for births and deaths."""
        scenes, count, axes = self._scenes, len(self._labels), self._axes
        theta = self._mean[: 1 + count * (axes + 2)].copy()
        rows = theta[1:].reshape(count, axes + 2)
        rows[:, :axes] += self._mean[len(theta) :].reshape(count, axes)
        errors, first = self._frozen, self._frozen is None
        if errors is None or not np.array_equal(np.isnan(change), self._missing):
            errors = scenes.reweighted(change, errors)
        scene = scenes.climbed(change, theta, self._kinds, self._labels, errors)
        white = errors.whitened(scene.residual)
        surprise = abs(np.log(np.mean(white**2) + 1e-12)) * np.sqrt(len(white) / 2)
        self._exists = scenes.probability(scene)
        doubtful = (self._exists < LISTED).any()
        if first or doubtful or surprise > _SURPRISE:
            scene = replace(scene, errors=scenes.reweighted(change, errors))
            scene = scenes.refitted(change, scene)
            field = float(np.sqrt(scene.errors.variances[0]))
            self._searched_at = min(self._searched_at, field)
            if doubtful or field > _GROWTH * self._searched_at:
                scene = self._labelled(scenes.searched(change, scene), rows)
                self._searched_at = float(np.sqrt(scene.errors.variances[0]))
            self._exists = scenes.probability(scene)
        if scene.errors is not self._frozen:
            shape = len(white), ALONE_DRAWS
            lasting = np.random.default_rng([self._seed, 5]).standard_normal(shape)
            self._lasting = scene.errors.lasting_root @ lasting
        self._frozen, self._missing = scene.errors, np.isnan(change)
        return scene

    def _labelled(self, scene: Scene, expected: Array) -> Scene:
        """A new object takes the label of one that has just gone from near there, if any."""
        labels, rows = scene.labels.copy(), scene.theta[1:].reshape(-1, self._axes + 2)
        for new in np.flatnonzero(labels == 0):
            gaps = np.linalg.norm(expected[:, : self._axes] - rows[new, : self._axes], axis=1)
            gaps[np.isin(self._labels, labels) | (self._kinds != scene.kinds[new])] = np.inf
            if gaps.min(initial=np.inf) < _JUMP:
                labels[new] = self._labels[gaps.argmin()]
            else:
                labels[new] = self._born = self._born + 1
        return replace(scene, labels=labels)

    def _evolution(self, labels: Array, scene: Scene | None) -> tuple[Array, Array, Array]:
        """The next state is `move` @ the last + `offset` + `kicks` @ standard normals."""
        axes, width, count = self._axes, self._axes + 2, len(labels)
        size, before = 1 + count * (width + axes), 1 + len(self._labels) * width
        mean, spread = self._scenes.prior(count)
        move, offset = np.zeros((size, len(self._mean))), np.r_[mean, np.zeros(count * axes)]
        kicks = np.diag(np.r_[spread, np.full(count * axes, _SPEED)])
        sizes = np.full((count, 2), _KICK**2)
        for new, old in np.argwhere(labels[:, None] == self._labels):
            row, was = (1 + each * width + np.arange(width) for each in (new, old))
            speed = len(mean) + new * axes + np.arange(axes)
            had = before + old * axes + np.arange(axes)
            move[row, was] = move[speed, had] = move[row[:axes], had] = 1
            offset[row], sizes[new] = 0, self._kicks[old]
            if scene:  # The variance of a Student t's next kick, given this one.
                squares = (scene.theta[row] - move[row] @ self._mean) ** 2
                kicked = np.array([squares[:axes].mean(), squares[axes]])
                sizes[new] = (_MEMORY * sizes[new] + kicked) / (_MEMORY + 1)
            place, strength = np.maximum(np.sqrt(sizes[new]), _LEAST_KICK)
            kicks[row, row] = [*[_LEAST_KICK] * axes, strength, _LOGIT_KICK]
            kicks[speed, speed] = kicks[row[:axes], speed] = place
        self._kicks = sizes
        return move, offset, kicks

    def _observe(self, scene: Scene) -> None:
        """The frame's likelihood is linear about its mode, and is reduced to the size of θ."""
        errors, size, count = scene.errors, len(scene.theta), len(scene.labels)
        basis, design = np.linalg.qr(errors.whitened(scene.slopes.T).T)
        values = errors.whitened(scene.residual) @ basis + design @ scene.theta
        to_values = basis.T @ errors.to_white
        noise = root_of(to_values @ errors.reduction.noise @ to_values.T)
        simulated = noise @ self._rng.standard_normal((size, ALONE_DRAWS)) + basis.T @ self._lasting
        # The errors that last would outvote the prior of a contrast, so it is repeated with them.
        (mean, spread), logits = (
            self._scenes.prior(count),
            (1 + np.arange(count)) * (self._axes + 2),
        )
        design = np.vstack([design, (np.eye(size) / spread)[logits]])
        values = np.r_[values, (mean / spread)[logits]]
        simulated = np.vstack([simulated, *(_normals(self._seed, x)[-1] for x in scene.labels)])
        design = np.pad(design, ((0, 0), (0, count * self._axes)))
        across = design @ self._covariance
        gain = np.linalg.solve(across @ design.T + np.eye(len(design)), across).T
        self._mean = self._mean + gain @ (values - design @ self._mean)
        self._errors = self._errors + gain @ (simulated - design @ self._errors)
        kept = np.eye(len(gain)) - gain @ design
        self._covariance = kept @ self._covariance @ kept.T + gain @ gain.T


def smoothed(steps: Sequence[Step]) -> Iterator[Step]:
    """Each step given all the frames, from the last to the first (Rauch, Tung and Striebel)."""
    later = None
    for step in reversed(steps):
        if later is not None:
            step = step._replace(
                mean=step.mean + later.backward @ (later.mean - later.predicted),
                errors=step.errors + later.backward @ (later.errors - later.predicted_errors),
            )
        yield (later := step)


def drawn(step: Step, scenes: Scenes, seed: int) -> tuple[Array, Array]:
    """The background's ratio (draw,), and the objects (object, draw, d + 2) as `described`."""
    count, axes = len(step.labels), scenes.axes
    states = step.mean[:, None] + step.errors - step.errors.mean(axis=1, keepdims=True)
    rows = states[1 : 1 + count * (axes + 2)].reshape(count, axes + 2, ALONE_DRAWS)
    blur = np.r_[[_PLACE_ERROR * scenes.blobs.blur / scenes.unit] * axes, _STRENGTH_ERROR]
    for row, label in zip(rows, step.labels, strict=True):
        row[:-1] += blur[:, None] * _normals(seed, label)[: axes + 1]
    return np.exp(states[0]), scenes.described(rows.swapaxes(1, 2), step.kinds[:, None])


def _normals(seed: int, label: int) -> Array:
    """Those that belong to one object for all its life."""
    return np.random.default_rng([seed, 6, label]).standard_normal((5, ALONE_DRAWS))
