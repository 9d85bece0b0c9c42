"""A series as objects in motion."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import xarray as xr

from eitbayes.arrays import Array
from eitbayes.montecarlo.budget import Budget
from eitbayes.progress import Status
from eitbayes.results.frames import ALONE_DRAWS, Frames, Path
from eitbayes.results.regions import statistics
from eitbayes.results.tracks import ball_regions
from eitbayes.setup.schema import Setup
from eitbayes.study.region_weights import regions_on_grid
from eitbayes.study.series_model import SeriesModel
from eitbayes.study.stream import Stream, Survey
from eitbayes.timeseries.displacement import true_places
from eitbayes.timeseries.kalman import ObjectFilter, Step, drawn, smoothed
from eitbayes.timeseries.linear import sizes_of
from eitbayes.timeseries.scene import LEFT, Scenes
from eitbayes.timeseries.solver import fits

_EVEN = 0.2  # A tank's reference is at most this uneven, in log conductivity. A chest's is more.
_PLAIN = 1 / 3  # the polarisability of a ratio of 2
_LEAST_FRAMES, _TRIED = 4, (0.9, 0.5, 0.7)  # the second are quantiles of the frames' sizes


class Objects:
    """Follows objects in the body of a `model`, and says where they are in the true one."""

    def __init__(self, model: SeriesModel):
        self.model, self._geometry = model, model.rig.geometry
        self.scenes = Scenes(model.linear.inverter, model.linear.variance, model.most_objects)
        self.regions, self.points = regions_on_grid(model.reference.setup, self.scenes.mesh)

    def filter(self) -> ObjectFilter:
        """A new one."""
        return ObjectFilter(self.scenes, self.model.seed)

    def drawn(self, step: Step) -> tuple[Array, Array]:
        """As `kalman.drawn`, with each draw moved by its own draw of the body's shape."""
        level, balls = drawn(step, self.scenes, self.model.seed)
        if self._geometry.root is not None:
            balls[..., :2] = self._place(balls[..., :2].swapaxes(0, 1)).swapaxes(0, 1)
        return level, balls

    def explain(self, step: Step) -> bool:
        """Whether a frame is one of plain objects that lie within the body."""
        axes, count = self.scenes.axes, len(step.labels)
        rows = step.mean[1 : 1 + count * (axes + 2)].reshape(count, axes + 2)
        centre, radius, signed = self.scenes.balls(rows, step.kinds)
        arms = 0.7 * radius[:, None, None] * np.vstack([np.eye(axes), -np.eye(axes)])
        plain = count > 0 and step.share_left < LEFT and (np.abs(signed) > _PLAIN).all()
        return bool(
            plain and self.scenes.mesh.contains((centre[:, None] + arms).reshape(-1, axes)).all()
        )

    @cached_property
    def _place(self) -> Callable[[Array], Array]:
        return true_places(self.model.rig, ALONE_DRAWS)


def may_be_a_tank(model: SeriesModel) -> bool:
    """Whether the default prior should try objects: in a flat, even body that is not a pipe."""
    setup: Setup | None = model.reference.setup
    is_pipe = setup is not None and "phase" in setup.model_fields_set
    flat = model.reference.mesh.solid.dimension == 2
    # Where each reading has its own gain, the reference says nothing of the body.
    even = model.found.data.own_gains or np.log(model.rig.change.field.baseline).std() < _EVEN
    return bool(model.is_smooth and model.most_objects and flat and even and not is_pipe)


def prefers_objects(model: SeriesModel) -> bool:
    """Whether they explain some of the frames, each decisively better than a smooth field does."""
    sizes = sizes_of(model.sample)
    order = np.argsort(sizes)[: np.sum(~np.isnan(sizes))]
    if len(order) < _LEAST_FRAMES or not may_be_a_tank(model):
        return False
    objects = Objects(model)
    tried = (model.sample[order[int(each * len(order))]] for each in _TRIED)
    return all(objects.explain(objects.filter().update(each)) for each in tried)


def solve_objects(
    stream: Stream, survey: Survey, objects: Objects, budget: Budget
) -> tuple[Frames, dict[str, xr.Dataset]]:
    """All frames, and the group of their tracks."""
    model, follower, count = objects.model, objects.filter(), len(survey.numbers)
    steps, electrodes, paths = list[Step](), list[Array](), list[Path]()
    for _, block, *_ in stream.blocks():
        changes, electrode = model.watch.changes(model.mended(block))
        electrodes.append(electrode.astype(np.int16))
        for change, size in zip(changes, sizes_of(changes), strict=True):
            budget.progress(Status("Following the objects", len(steps) / count))
            steps.append(step := follower.update(None if np.isnan(size) else change))
            fitted = Path.TRACKED if fits(step.misfit, change) else Path.UNFITTED
            paths.append(Path.BLANK if np.isnan(size) else fitted)
    levels = np.full((count, ALONE_DRAWS), np.nan, np.float32)
    regions = np.full((count, len(objects.regions.names), 2, 3), np.nan, np.float32)
    sightings = []
    for row, step in zip(reversed(range(count)), smoothed(steps), strict=True):
        if paths[row] == Path.TRACKED:
            level, balls = objects.drawn(step)
            levels[row] = level
            regions[row] = statistics(ball_regions(level, balls, objects.regions, objects.points))
            rows = zip(
                step.labels, step.kinds, step.probability, balls.astype(np.float32), strict=True
            )
            sightings += [(survey.numbers[row], *each) for each in rows]
    sightings.sort(key=lambda each: each[:2])
    number, track, kind, probability, draws = (
        np.array([x[at] for x in sightings]) for at in range(5)
    )
    tracks = {
        "seen_in": ("sighting", number.astype(int)),
        "track": ("sighting", track.astype(int)),
        "kind": ("sighting", kind.astype(np.int8)),
        "probability": ("sighting", probability),
        "draws": (
            ("sighting", "draw", "feature"),
            draws.reshape(-1, ALONE_DRAWS, objects.scenes.axes + 2),
        ),
        "level": (("frame", "draw"), levels),
    }
    misfit, none = (
        np.array([each.misfit for each in steps], np.float32),
        np.zeros(count, np.float32),
    )
    frames = Frames(
        np.array(paths, np.int8), np.concatenate(electrodes), misfit, regions, none + np.nan,
        np.zeros((count, 0), np.float32), none,
    )  # fmt: skip
    return frames, {"tracks": xr.Dataset(tracks)}
