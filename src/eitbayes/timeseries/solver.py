"""Every frame of a series: linearised where that holds, and redone where it does not."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from eitbayes.arrays import Array, blocks
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.inference.samplers import hamiltonian
from eitbayes.model.modes import Mode
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.diagnostics import Diagnostics, diagnose_unless_hopeless
from eitbayes.montecarlo.store import Store
from eitbayes.progress import silent
from eitbayes.results.regions import statistics
from eitbayes.results.series_record import Frames, Path
from eitbayes.shipping import Shared
from eitbayes.timeseries.frame_mode import FrameMode, frame_mode, frame_posterior
from eitbayes.timeseries.linearised import Linearised
from eitbayes.timeseries.reducer import Reducer, linear_model
from eitbayes.timeseries.steep_field import SteepField

_PART = 500  # frames for each worker


class _Redone(NamedTuple):
    """What replaces a frame's linearised answer."""

    path: Path
    nodes: Array | float = np.nan  # (statistic, node) of the ratio
    regions: Array | float = np.nan  # (region, quantity, statistic)
    misfit: float = np.nan


class SeriesSolver(Shared):
    """The nonlinear model has the noise of the `linear` one, and a field that can hold gas."""

    def __init__(self, linear: Linearised):
        self._linear, self._model, self._regions = linear, linear.model, linear.regions
        self._reducer = Reducer(linear.change.under(SteepField), linear.reducer.factor)

    def solve(
        self, voltages: Array, sampled: Mapping[int, Budget], mapper: Mapper, store: Store
    ) -> tuple[Frames, dict[int, Array]]:
        """Frames (frame, readings) in V, of which those in `sampled` get the full posterior.

        Also gives the ratio (statistic, node) of each frame that is not linearised.
        """
        parts = [voltages[each] for each in blocks(len(voltages), _PART)]
        solved, unused = zip(*mapper(self._linear.solve, parts), strict=True)
        frames = Frames(*map(np.concatenate, zip(*solved, strict=True)))
        voltages = np.where(np.concatenate(unused), np.nan, voltages)
        again = [int(at) for at in np.flatnonzero(frames.path) if at not in sampled]
        approximated = _unless_kept(store, partial(mapper, self._approximate, voltages[again]))
        redone = dict(zip(again, approximated, strict=True))
        budgets = list(sampled.values())
        if len(budgets) > 1:  # The workers share the frames, and not each frame's chains.
            budgets = [replace(each, mapper=map, progress=silent) for each in budgets]
        redone |= zip(
            sampled, mapper(self._kept_sample, voltages[list(sampled)], budgets), strict=True
        )
        shape = (3, len(self._model.modes))
        for at, each in redone.items():
            frames.path[at], frames.regions[at] = each.path, each.regions
            frames.misfit[at], frames.own_noise[at] = each.misfit, 0.0
        return frames, {at: np.full(shape, each.nodes, np.float32) for at, each in redone.items()}

    def _approximate(self, voltages: Array) -> _Redone:
        if (mode := frame_mode(self._reducer, voltages)) is None:
            return _Redone(Path.UNFITTED)
        model = linear_model(mode.model, self._model.modes, self._linear.simulations, 0.0)
        centre = (model.modes @ mode.theta)[:, None]
        ratios, draws = self._quantities(mode, centre + np.add(*model.errors(mode.amplitude)))
        # The posterior is curved, so a Gaussian's draws stray from the fraction that readings fix.
        fixed = self._regions.of_draws(np.exp(SteepField.steepened(centre)))[:, 1]
        draws[:, 1] += fixed - draws[:, 1].mean(axis=1, keepdims=True)
        return _Redone(Path.NONLINEAR, statistics(ratios).T, statistics(draws), mode.misfit)

    def _kept_sample(self, voltages: Array, budget: Budget) -> _Redone:
        return _unless_kept(budget.store, lambda: [self._sample(voltages, budget)])[0]

    def _sample(self, voltages: Array, budget: Budget) -> _Redone:
        if (mode := frame_mode(self._reducer, voltages)) is None:
            return _Redone(Path.UNFITTED)
        posterior, scales = frame_posterior(self._reducer.change, mode)
        probes = posterior.prior.basis.at(Grid(posterior.predictor.mesh, PROBES_ACROSS).points)

        def fields_of(position: Array) -> Array:
            return self._model.modes @ (scales * position.reshape(-1, len(scales))).T

        def check(position: Array) -> Diagnostics:
            fields = fields_of(position)
            draws = self._quantities(mode, fields)[1].reshape(-1, fields.shape[1])
            monitored = np.vstack([probes @ fields, draws]).T.reshape(*position.shape[:2], -1)
            return diagnose_unless_hopeless(monitored, budget.mapper)

        position = hamiltonian(posterior, [Mode(mode.theta / scales)], check, budget.restarted())[0]
        if not check(position).converged:
            return _Redone(Path.UNCONVERGED)
        ratios, draws = self._quantities(mode, fields_of(position))
        return _Redone(Path.SAMPLED, statistics(ratios).T, statistics(draws), mode.misfit)

    def _quantities(self, mode: FrameMode, fields: Array) -> tuple[Array, Array]:
        """From draws (node, draw) of the Gaussian field: those of the ratio, and the regions'."""
        amounts = self._model.distortion * np.tanh(self._model.field(mode.theta[None])).T
        distortions = amounts * np.resize(self._linear.distortions.T, fields.T.shape).T
        ratios = np.exp(SteepField.steepened(fields) + distortions)
        return ratios, self._regions.of_draws(ratios)


def _unless_kept(store: Store, compute: Callable[[], Iterable[_Redone]]) -> list[_Redone]:
    """A frame that ran out of time is not kept, so that its chains can go on."""
    if kept := store.load("redone"):
        frames = range(len(kept) // len(_Redone._fields))
        return [_Redone._make(kept[f"{name} {at}"] for name in _Redone._fields) for at in frames]
    redone = list(compute())
    if redone and all(each.path != Path.UNCONVERGED for each in redone):
        fields = {
            f"{k} {at}": v for at, each in enumerate(redone) for k, v in each._asdict().items()
        }
        store.keep("redone", lambda: fields, now=True)
    return redone
