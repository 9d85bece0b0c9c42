"""Every frame of a series: linearised where that holds, and redone where it does not."""

from functools import cache
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.inference.change import DRAWS, Change, Reducer, linear_model, with_moving_wall
from eitbayes.inference.contacts import ContactWatch
from eitbayes.inference.redo import FrameMode, frame_mode, frame_posterior
from eitbayes.inference.samplers import Budget, hamiltonian
from eitbayes.linalg.lanes import blocks
from eitbayes.model.fields import SteepField
from eitbayes.montecarlo.diagnostics import Diagnostics, diagnose, diagnose_suspects
from eitbayes.montecarlo.parallel import Mapper
from eitbayes.results.linear import AMPLITUDES, LEVEL_ERROR
from eitbayes.results.regions import Regions, even_normals, statistics
from eitbayes.results.series import Frames, Path

_QUIET = 0.1  # the share of steps between frames that are smaller than the one that shows the noise
_MODEST = 0.2  # Frames that change their readings by more do not set the linear model's errors.
_PLAINLY_LINEAR = 0.08  # the largest change of log conductivity
# Linearisation fails if it moves the nodes, or the body as a whole, by this many sds.
_TOLERATED = (0.3, 0.5)
_DOUBTFUL_ERROR, _WORST_ERROR = 0.1, 0.5  # as shares of the change
_LEAST_RISE = 0.01  # A frame that reads less than this share of the reference is blank.
_PART = 500  # frames for each worker
_LEAST_USED = 0.5  # of the readings


class Redone(NamedTuple):
    """What replaces a frame's linearised answer."""

    path: Path
    nodes: Array  # (statistic, node) of the ratio
    regions: Array  # (region, quantity, statistic)
    misfit: float


class SeriesSolver:
    """Set up from a sample of frames, as `pairs` (pair, 2, readings) of neighbours in time."""

    def __init__(
        self, change: Change, modes: Array, regions: Regions, pairs: Array,
        averaged: int, drift: float, seed: int,
    ):  # fmt: skip
        change, forward_modes = with_moving_wall(change, modes)
        self._forward_modes = forward_modes
        modes = np.pad(modes, ((0, 0), (0, forward_modes.shape[1] - modes.shape[1])))
        contacts = change.readout.read(change.predictor.contact_slopes()).T
        self.regions, self._contacts, self._own_noise = (
            regions,
            contacts.sum(axis=1),
            1 / (1 + 1 / averaged),
        )
        compressed = self._levelled(change, pairs.reshape(-1, pairs.shape[-1]))[1].reshape(
            pairs.shape
        )
        steps = compressed[:, 1] - compressed[:, 0]
        sizes = np.linalg.norm(steps / change.size, axis=1)
        quiet = np.argsort(np.where(sizes > 0, sizes, np.inf))[
            int(_QUIET * np.count_nonzero(sizes))
        ]
        self.change = change = change.with_noise(steps[quiet], averaged, drift, contacts)
        slopes, reducer = change.linearised(change.predictor.start)[1], Reducer(change)
        self._watch = ContactWatch(reducer)
        sound = self._watch.worst(self._levelled(change, pairs[:, 1])[2], compressed[:, 1]) == 0
        sizes = np.sqrt(np.mean((compressed[:, 1] / change.size) ** 2, axis=1))
        sound &= sizes <= max(_MODEST, sizes.min())
        reducer, self.found = reducer.best_for(slopes, compressed[sound | ~sound.any(), 1])
        self._steep = Reducer(change.under(SteepField, forward_modes), reducer.factor)
        self._simulations = reducer.simulations(np.random.default_rng(seed))
        self.model = linear_model(self.found, modes, self._simulations, change.distortion)
        self._distortions = self.model.field(self.model.theta[::-1]).T
        self._errors = cache(self._errors_at)

    def solve(self, voltages: Array, mapper: Mapper) -> tuple[Frames, dict[int, Array]]:
        """Frames (frame, readings) in V, and the nodes' statistics of those that were redone."""
        parts = list(
            mapper(self._linearised, [voltages[each] for each in blocks(len(voltages), _PART)])
        )
        frames = Frames(*map(np.concatenate, zip(*parts, strict=True)))
        again = np.flatnonzero(frames.path != Path.LINEARISED)
        redone = mapper(self.nonlinear, voltages[again], frames.bad_electrode[again])
        return frames, {
            at: replace_frame(frames, at, each) for at, each in zip(again, redone, strict=True)
        }

    def nonlinear(self, voltages: Array, electrode: int) -> Redone:
        """One frame's mode and the Gaussian about it, without the readings of any bad electrode."""
        if (mode := self._mode(voltages, electrode)) is None:
            return self._no_answer(Path.UNFITTED)
        model = linear_model(mode.model, self.model.modes, self._simulations, self.model.distortion)
        fields = (model.modes @ mode.theta)[:, None] + np.add(*model.errors(mode.amplitude))
        ratios, draws = self._quantities(mode, fields)
        # The posterior is curved, so a Gaussian's draws stray from what the readings fix.
        at_mode = np.exp(SteepField.steepened(model.modes @ mode.theta))
        fixed = self.regions.draws(at_mode[None], np.ones((len(at_mode), 1)))[0, :, 1]
        draws[:, 1] += fixed - draws[:, 1].mean(axis=1, keepdims=True)
        return self._redone(Path.NONLINEAR, mode, ratios, draws)

    def sampled(self, voltages: Array, electrode: int, budget: Budget) -> Redone:
        """One frame's full posterior."""
        if (mode := self._mode(voltages, electrode)) is None:
            return self._no_answer(Path.UNFITTED)
        posterior, scales = frame_posterior(self._steep.change, mode, self._forward_modes)
        probes = posterior.prior.basis.at(Grid(posterior.predictor.mesh, PROBES_ACROSS).points)
        modes = self.model.modes * scales

        def check(position: Array) -> Diagnostics:
            fields = modes @ position.reshape(-1, len(scales)).T
            draws = self._quantities(mode, fields)[1].reshape(-1, fields.shape[1])
            monitored = np.vstack([probes @ fields, draws]).T.reshape(*position.shape[:2], -1)
            quick = diagnose_suspects(monitored)
            return diagnose(monitored) if quick.converged else quick

        position = hamiltonian(posterior, mode.theta / scales, check, budget).position
        if not check(position).converged:
            return self._no_answer(Path.UNCONVERGED)
        fields = modes @ position.reshape(-1, len(scales)).T
        return self._redone(Path.SAMPLED, mode, *self._quantities(mode, fields))

    def _linearised(self, voltages: Array) -> Frames:
        """Frames that must be redone are marked nonlinear."""
        model, missing = self.model, np.isnan(voltages)
        level, compressed, scaled = self._levelled(self.change, voltages)
        electrode = np.where(missing.any(axis=1), 0, self._watch.worst(scaled, compressed))
        coordinates = compressed @ self.found.projector.T
        grade = model.spectrum.amplitude(coordinates)
        theta = model.spectrum.estimate(coordinates, AMPLITUDES[grade])
        field, regions = model.field(theta), np.empty((len(theta), len(self.regions.names), 2, 3))
        own_noise, failed = np.empty(regions.shape[:2]), np.zeros(len(theta), dtype=bool)
        for each in np.unique(grade):
            at, (factors, sds, own_noise[grade == each]) = grade == each, self._errors(each)
            ratio = np.exp(field[at] + (level + theta[:, 0])[at, None])
            distortion = model.distortion * field[at], self._distortions
            draws = self.regions.draws(ratio, factors, distortion)
            draws[:, :, 0] *= 1 + LEVEL_ERROR * level[at, None, None] * even_normals(DRAWS)
            regions[at] = statistics(draws)
            failed[at] = self._nonlinear(theta[at], AMPLITUDES[each], field[at], *sds)
        misfit = self._misfit(compressed - theta @ self.found.slopes.T)
        failed |= (electrode > 0) | missing.any(axis=1) | np.isnan(level)
        path = np.where(failed, Path.NONLINEAR, Path.LINEARISED)
        return Frames(
            coordinates.astype(np.float32), level, grade.astype(np.int8),
            path.astype(np.int8), electrode.astype(np.int16),
            misfit.astype(np.float32), regions.astype(np.float32), own_noise.astype(np.float32),
        )  # fmt: skip

    def _quantities(self, mode: FrameMode, fields: Array) -> tuple[Array, Array]:
        """From draws (node, draw) of the Gaussian field: those of the ratio, and the regions'."""
        amounts = self.model.distortion * np.tanh(self.model.field(mode.theta[None])).T
        distortions = amounts * np.resize(self._distortions.T, fields.T.shape).T
        ratios = np.exp(SteepField.steepened(fields) + distortions)
        return ratios, self.regions.draws(np.ones((1, len(ratios))), ratios)[0]

    def _redone(self, path: Path, mode: FrameMode, ratios: Array, draws: Array) -> Redone:
        change = self._steep.change
        residual = mode.readings - change.compressed(change.predicted(mode.theta[None]))[0]
        return Redone(path, statistics(ratios).T, statistics(draws), float(self._misfit(residual)))

    def _levelled(self, change: Change, voltages: Array) -> tuple[Array, Array, Array]:
        """Each frame's rough log level, then its compressed and its scaled readings without that.

        Taking it out first makes an even change exact, however large.
        """
        scaled, telling = change.scaled(voltages), np.abs(change.uniform) > change.floor
        rises = np.sort(scaled[:, telling] / change.uniform[telling], axis=1)  # NaN comes last.
        rise = np.take_along_axis(rises, np.sum(~np.isnan(rises), axis=1)[:, None] // 2, axis=1)
        with np.errstate(all="ignore"):
            rise = np.where(rise > _LEAST_RISE, rise, np.nan)
            # The contacts have not changed with the liquid.
            scaled = scaled / rise - self._contacts * (1 / rise - 1)
        scaled = np.where(np.isnan(scaled), change.uniform, scaled)
        return -np.log(rise[:, 0]), change.compressed(scaled), scaled

    def _errors_at(self, grade: int) -> tuple[Array, tuple[Array, float], Array]:
        """Factors (node, draw), the sds of the nodes and of their mean, and shares of own noise."""
        common, noisy = self.model.errors(AMPLITUDES[grade])
        whole, part = (
            (self.regions.weights.T @ each).var(axis=1) for each in (common + noisy, noisy)
        )
        own = self._own_noise * np.minimum(part / whole, 1.0)
        return (
            np.exp(common + noisy).astype(np.float32),
            ((common + noisy).std(axis=1), whole[0] ** 0.5),
            own,
        )

    def _nonlinear(
        self, theta: Array, amplitude: float, field: Array, sd: Array, whole_sd: float
    ) -> Mask:
        """Whether the estimate would move, were it corrected for what linearisation leaves out."""
        failed = np.abs(field).max(axis=1) > _PLAINLY_LINEAR
        if failed.any():
            with np.errstate(all="ignore"):
                true = self.change.compressed(self.change.predicted(theta[failed]))
            left_out = (true - theta[failed] @ self.found.slopes.T) @ self.found.projector.T
            shift = self.model.spectrum.estimate(left_out, amplitude) @ self.model.modes.T
            sds, whole = (
                np.hypot(sd, self.model.distortion * field[failed]),
                self.regions.weights[:, [0]].toarray(),
            )
            moves = (
                np.sqrt(np.mean((shift / sds) ** 2, axis=1)),
                np.abs(
                    shift
                    @ whole
                    / np.hypot(whole_sd, self.model.distortion * field[failed] @ whole)
                )[:, 0],
            )
            failed[failed] = ~((moves[0] < _TOLERATED[0]) & (moves[1] < _TOLERATED[1]))
        return failed

    def _mode(self, voltages: Array, electrode: int) -> FrameMode | None:
        used = ~np.isnan(voltages) & ~(self._watch.readings_of[electrode - 1] & (electrode > 0))
        start = np.zeros(self.change.predictor.size)
        start[0] = self._levelled(self.change, np.where(used, voltages, np.nan)[None])[0][0]
        if np.isnan(start[0]) or used.mean() < _LEAST_USED:
            return None
        start[0] = SteepField.roughly_flattened(start[0])
        readings = self.change.compressed(self.change.scaled(voltages))
        mode = frame_mode(self._steep, readings, used, start)
        if mode.model.share > _DOUBTFUL_ERROR:  # It may be a false mode.
            other = frame_mode(self._steep, readings, used, np.zeros_like(start))
            mode = min(mode, other, key=lambda each: each.amplitude * each.model.share)
        return mode if mode.settled and mode.model.share < _WORST_ERROR else None

    def _misfit(self, residual: Array) -> Array:
        return np.sqrt(np.mean(residual**2, axis=-1) / np.mean(self.change.uniform**2))

    def _no_answer(self, path: Path) -> Redone:
        nodes = np.full((3, len(self.model.modes)), np.nan)
        return Redone(path, nodes, np.full((len(self.regions.names), 2, 3), np.nan), np.nan)


def replace_frame(frames: Frames, at: int, redone: Redone) -> Array:
    """Put a redone frame in its place, and give its nodes' statistics."""
    frames.path[at], frames.regions[at], frames.misfit[at] = (
        redone.path,
        redone.regions,
        redone.misfit,
    )
    frames.own_noise[at] = 0
    return redone.nodes.astype(np.float32)
