"""Live use: one frame at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path as FilePath
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from eitbayes.arrays import Array
from eitbayes.errors import InputError, NoAnswerError
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.results.frames import TROUBLES, Alone, Path
from eitbayes.results.regions import region_summary, statistics
from eitbayes.results.series_record import PIXELS, SIGN
from eitbayes.results.tracks import ball_regions, object_entry, painted
from eitbayes.setup.recording import Recording
from eitbayes.setup.source import Source
from eitbayes.study.assumptions import PriorLike
from eitbayes.study.calibrate import Calibration, CalibrationLike, as_calibration
from eitbayes.study.frame_reader import FrameReader
from eitbayes.study.load import ARRAY_NAMES, Data, open_frames, record, rig_of
from eitbayes.study.series_model import SeriesModel
from eitbayes.study.series_objects import Objects, may_be_a_tank
from eitbayes.study.setups import SetupLike
from eitbayes.timeseries.kalman import Step
from eitbayes.timeseries.linear import sizes_of
from eitbayes.timeseries.solver import FrameSolver, fits


class State:
    """The body in one frame, relative to the reference. Each part is worked out when first read."""

    def __init__(
        self, number: int, bad_electrode: int, model: SeriesModel,
        tracked: tuple[Objects, Step] | None, solve: Callable[[], Alone],
    ):  # fmt: skip
        self.frame, self.bad_electrode = number, bad_electrode or None
        self._model, self._tracked, self._solve = model, tracked, solve

    @property
    def trouble(self) -> str | None:
        """Why the frame has no answer, or else None."""
        return None if self._tracked else TROUBLES.get(self._field.path)

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """As in summary.json, each with the number of its `track`. A smooth field lists none."""
        if not self._tracked:
            return []
        step = self._tracked[1]
        rows = zip(step.labels, step.kinds, step.probability, self._balls[1], strict=True)
        return [object_entry(*each) for each in rows]

    @cached_property
    def regions(self) -> dict[str, Any] | None:
        """As in summary.json, or None if there is no answer."""
        if not self._tracked:
            return (
                None
                if self.trouble
                else region_summary(self._model.regions.names, self._field.regions)
            )
        regions, points = self._tracked[0].regions, self._tracked[0].points
        return region_summary(
            regions.names, statistics(ball_regions(*self._balls, regions, points))
        )

    def images(self, pixels: int | None = None) -> dict[str, Any]:
        """The `ratio` with its 90% bounds, and the `change`, as a series exports one frame."""
        if self.trouble:
            raise NoAnswerError(f"there is no answer for frame {self.frame}: {self.trouble}")
        if pixels is not None and pixels not in range(2, 257):
            raise InputError(f"pixels: expected a whole number, 2 to 256, found {pixels}")
        grid = Grid(
            self._model.reference.mesh, pixels or (PIXELS, 16), self._model.rig.geometry.mesh
        )
        if self._tracked:
            values = statistics(painted(*self._balls, grid.points)).T
        else:
            values = self._field.ratio @ self._model.basis.at(grid.points).T
        images = dict(zip(("ratio", "ratio_lower", "ratio_upper"), grid.image(values), strict=True))
        return images | {"change": images["ratio"] - 1, "sign": SIGN} | grid.axes

    @cached_property
    def _balls(self) -> tuple[Array, Array]:
        assert self._tracked is not None
        return self._tracked[0].drawn(self._tracked[1])

    @cached_property
    def _field(self) -> Alone:
        return self._solve()


class Tracker:
    """Follows a body as its frames arrive. It keeps no history, so it can run for ever.

    Args:
        setup, protocol: As for `load`.
        reference: A recording of the body as it starts, or a `Calibration` or its file.
        prior: "inclusions" or "anomaly" follows objects, and "smooth" a field. By default each
            frame of a tank is given as objects if those explain it, and else as a field.
        calibration: The rig's shape, if `reference` is a recording.
    """

    def __init__(
        self, setup: SetupLike | Mesh, reference: Data | CalibrationLike | None = None, *,
        protocol: Protocol | None = None, prior: PriorLike | None = None,
        calibration: CalibrationLike | None = None, seed: int = 0,
    ):  # fmt: skip
        named = (
            isinstance(reference, str | PathLike) and FilePath(reference).suffix.lower() == ".nc"
        )
        if named or isinstance(reference, Calibration):
            reference, calibration = None, reference
        built, self._threads = as_calibration(calibration), ThreadpoolController()
        rig, mesh = rig_of(setup, reference if isinstance(reference, Recording) else [])
        if isinstance(reference, Recording):
            empty = replace(reference, setup=rig, mesh=mesh)
        elif reference is not None:
            source = rig.reference_source if rig else Source()
            source = source.model_copy(update={"frames": (rig and rig.reference.frames) or "all"})
            empty = record(reference, ARRAY_NAMES[1], rig, source, mesh, protocol)
        elif built:
            data = {name: each.values for name, each in built.dataset.items()}
            theirs = Protocol(data["currents"], data["measurements"])
            empty = Recording(data["voltages"], theirs, mesh, setup=rig, source="the calibration")
        else:
            raise InputError("reference: expected a recording of the body, or a calibration")
        self._open = partial(open_frames, name="frame", setup=rig, mesh=mesh, given=protocol)
        self._source, self._is_mended = rig.data if rig else Source(), reference is None
        with self._threads.limit(limits=1):
            model = SeriesModel(empty, np.array([[empty.voltages] * 2]), prior, seed, built)
            if not (model.is_smooth or model.most_objects):
                raise InputError(
                    f"prior: a tracker takes smooth, inclusions or anomaly, found {model.prior}"
                )
            follows = may_be_a_tank(model) or not model.is_smooth
            self._model = model = model.with_fitted_shape() if follows else model
            self._objects = Objects(model) if follows else None
        self._filter = self._objects and self._objects.filter()
        self._reader: FrameReader | None = None
        self.frames, self.notes = 0, model.notes

    def update(self, frame: Data) -> State:
        """Take the next frame: an array, a `Recording`, or a file of one frame."""
        model, voltages = self._model, self._voltages(frame)
        with self._threads.limit(limits=1):
            changes, electrode = model.watch.changes(model.mended(voltages[None], self._is_mended))
            change = None if np.isnan(sizes_of(changes)[0]) else changes[0]
            self.frames, tracked = self.frames + 1, None
            if self._objects and self._filter:
                step = self._filter.update(change)
                is_plain = not model.is_smooth or self._objects.explain(step)
                if change is not None and is_plain and fits(step.misfit, change):
                    tracked = self._objects, step
        return State(
            self.frames,
            int(electrode[0]),
            model,
            tracked,
            partial(self._field, change, self.frames),
        )

    def _field(self, change: Array | None, number: int) -> Alone:
        model = self._model
        if change is None or not model.is_smooth:
            return Alone.without_answer(
                Path.BLANK if change is None else Path.UNFITTED, model.regions
            )
        with self._threads.limit(limits=1):
            return FrameSolver(model.linear, model.regions).by_itself(change, number)

    def _voltages(self, frame: Data) -> Array:
        reference = self._model.reference
        if isinstance(frame, Recording):
            if not self.frames:
                frame.require_comparable(reference)
            return frame.voltages
        if self._reader is None:
            reader = self._open(
                frame, source=self._source, like=None if self._is_mended else reference
            )
            if not np.array_equal(reader.protocol.currents, reference.protocol.currents):
                raise InputError(
                    f"{reader.name}: expected a frame with the patterns of {reference.source}"
                )
            self._reader = reader
        return self._reader.one_frame(frame)
