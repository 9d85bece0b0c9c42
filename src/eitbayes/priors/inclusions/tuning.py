"""Starting and tuning the reversible-jump kernel. Warm-up alone changes it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array, Indices
from eitbayes.linalg.dense import inverse
from eitbayes.model.posterior import Posterior
from eitbayes.model.starts import guided
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.montecarlo.budget import Budget
from eitbayes.montecarlo.chain import State
from eitbayes.montecarlo.diagnostics import superchain_of
from eitbayes.montecarlo.metric import Metric
from eitbayes.montecarlo.warmup import Untuned
from eitbayes.priors.inclusions.atlas import Atlas
from eitbayes.priors.inclusions.chart import Chart, chart
from eitbayes.priors.inclusions.layout import (
    Layout,
    same,
    settle,
    with_objects,
)
from eitbayes.priors.inclusions.reversible_jump import ReversibleJump, object_counts, patchwork
from eitbayes.priors.inclusions.search import NEGLIGIBLE

# Jumps after each trajectory: if the number of objects is sure, seldom differs, or often does.
# In 3D, where the solves are all the cost, a jump is cheap beside a trajectory.
_ROUNDS, _OFTEN = {2: (3, 7, 10), 3: (6, 14, 24)}, 0.03
_ENOUGH_DRAWS, _CURVATURE_POINTS, _NEW_CHARTS = 30, 8, 4
_MOST_CHARTS, _MOST_STEPS = 10, {2: 48, 3: 24}


def first_kernel(
    posterior: Posterior, layouts: Sequence[Layout], rng: Generator, budget: Budget
) -> Untuned:
    """For the `layouts` that matter, best first.

    Each group of chains starts in another of the best layouts, or from another draw of the best.
    """
    layouts = list(layouts[:_MOST_CHARTS])
    rivals = sum(each.height > layouts[0].height - NEGLIGIBLE / 2 for each in layouts)
    if all(len(each.sites) for each in layouts):
        layouts.append(settle(posterior, with_objects(layouts[0].theta, []), 1))
    charts = list(budget.mapper(partial(chart, posterior), layouts, rng.spawn(len(layouts))))
    atlas, groups = Atlas(posterior, charts), superchain_of(budget.chains)
    draws = [charts[group % rivals].draws[group % len(charts[0].draws)] for group in groups]
    starts, dimension = atlas.arranged(np.array(draws))[0], posterior.predictor.mesh.dimension
    kernel = ReversibleJump(
        posterior.log_density_and_gradient, patchwork(atlas), step_size=0.1, duration=2.0,
        max_steps=_MOST_STEPS[dimension], atlas=atlas, rounds=_ROUNDS[dimension][1],
    )  # fmt: skip
    return Untuned(guided(kernel, posterior, starts), starts, _retune)


def _retune(
    kernel: ReversibleJump, state: State, positions: Array, in_bulk: bool, mapper: Mapper
) -> tuple[ReversibleJump, State]:
    """Each chart learns from its own draws, and strays that persist get a chart."""
    draws, posterior = np.concatenate(positions), kernel.atlas.posterior
    region, charts = kernel.atlas.region(draws), _new_charts(kernel.atlas, positions, mapper)
    for index, old in enumerate(kernel.atlas.charts):
        within, columns = draws[region == index], kernel.atlas.columns[index]
        if in_bulk and len(within) >= _ENOUGH_DRAWS:
            points = within[-1 :: -(len(within) // _CURVATURE_POINTS)][:_CURVATURE_POINTS]
            curvatures = list(mapper(partial(_curvature, posterior, columns), points))
            metric = Metric(np.linalg.cholesky(np.mean(list(map(inverse, curvatures)), axis=0)))
            centre = old.centre.copy()
            centre[columns] = within[:, columns].mean(axis=0)
            metric, curvature = metric.corrected_by(within[:, columns]), np.mean(curvatures, axis=0)
            old = replace(old, centre=centre, metric=metric, curvature=curvature)
        charts.append(old)
    atlas = Atlas(posterior, charts)
    differing = 1 - np.bincount(object_counts(draws)).max() / len(draws)
    unsure = int(differing > 0) + int(in_bulk and differing > _OFTEN)
    rounds = _ROUNDS[posterior.predictor.mesh.dimension][unsure]
    kernel = replace(kernel, atlas=atlas, metric=patchwork(atlas), rounds=rounds)
    return kernel, kernel.state(atlas.arranged(state.position)[0])


def _new_charts(atlas: Atlas, positions: Array, mapper: Mapper) -> list[Chart]:
    strays = object_counts(positions) - atlas.counts[np.array(list(map(atlas.region, positions)))]
    lasting = positions[-1, (strays[-3:] > 0).all(axis=0)][:_NEW_CHARTS]
    known, new = [each.layout for each in atlas.charts], []
    floor = max(each.height for each in known) - NEGLIGIBLE / 2
    for layout in mapper(partial(settle, atlas.posterior), lasting):
        if layout.height > floor and not any(same(layout, each) for each in known):
            known.append(layout)
            new.append(chart(atlas.posterior, layout, np.random.default_rng(0)))
    return new


def _curvature(posterior: Posterior, columns: Indices, theta: Array) -> Array:
    return posterior.curvature(theta)[np.ix_(columns, columns)]
