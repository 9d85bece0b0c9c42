"""From a series' reference to the model of its changes."""

import re
from copy import copy
from os import PathLike
from pathlib import Path as FilePath
from typing import Any, Self

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError, MisfitError
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.fit import Fit
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout
from eitbayes.priors.settings import PriorSettings
from eitbayes.rig.built import Geometry
from eitbayes.rig.contacts import Contacts
from eitbayes.screening.reciprocity import noise_of_change
from eitbayes.screening.rivals import change_error, log_change
from eitbayes.screening.screen import Screening
from eitbayes.screening.uniform_body import ERROR_CEILING
from eitbayes.setup.recording import Recording
from eitbayes.setup.source import Source
from eitbayes.study.assumptions import PriorLike, prior_settings
from eitbayes.study.calibrate import Calibration
from eitbayes.study.inspection import Inspection
from eitbayes.study.load import ARRAY_NAMES, record, split_name
from eitbayes.study.region_weights import regions_on_basis
from eitbayes.study.stream import Stream
from eitbayes.timeseries.change import Change
from eitbayes.timeseries.electrode_watch import ContactWatch
from eitbayes.timeseries.fields import RelativeField
from eitbayes.timeseries.inversion import Inverter
from eitbayes.timeseries.linear import Linear, noise_between
from eitbayes.timeseries.reference_body import given_reference
from eitbayes.timeseries.rig_errors import SeriesRig

_LARGE = 0.9  # the share of the frames that change less than the one that is screened


class SeriesModel:
    """Checks the `reference`, and sets up from `pairs` (pair, 2, patterns, readings) of frames."""

    def __init__(
        self, reference: Recording, pairs: Array, prior: PriorLike | None, seed: int,
        calibration: Calibration | None = None,
    ):  # fmt: skip
        self.reference, self.given_prior, self.calibration = reference, prior, calibration
        setup, self.seed = reference.setup, seed
        geometry = calibration.geometry_of(reference.mesh) if calibration else None
        changes = _by_size([log_change(frame, reference.voltages) for frame in pairs[:, 1]])
        # A large change shows most of the set-up, but the very largest may be a fault.
        large = changes[int(_LARGE * len(changes))] if changes else None
        known = setup.known_contacts if setup else None
        self.found = found = Inspection(reference, None, known, geometry=geometry, change=large)
        if found.faults:
            raise MisfitError("the reference does not fit the set-up. " + " ".join(found.faults))
        _require_signal(found.data, pairs)
        self.notes = [f"In the reference: {each}" for each in found.data.notes]
        mended = found.data.voltages
        self._present = ~np.isnan(mended) & ~np.isnan(pairs[:, 1]).all(axis=0)
        signed = np.nanmin(reference.voltages) < 0
        self._signs = np.sign(np.nansum(mended * reference.voltages) if signed else mended)
        self._pairs = self.mended(pairs)
        self._pairs[:, 0] = np.where(
            np.isnan(self._pairs[:, 0]), mended[self._present], self._pairs[:, 0]
        )
        settings = prior_settings(setup, prior)
        self._stated = settings.model_dump(exclude_unset=True, exclude={"kind"})
        self.kind = "custom" if isinstance(prior, Prior) else settings.kind
        is_own = isinstance(prior, Prior)
        self.is_smooth = settings.is_plain_field and not is_own
        self.most_objects = 0 if is_own else settings.most_tracked
        self._build(found.geometry, found.uniform_body())

    def with_fitted_shape(self) -> Self:
        """On the mesh that the reference shows, unless that is too far from the drawing."""
        if not self.found.geometry.is_unfitted:
            return self
        fit = self.found.calibrator().fit_uniform(self.found.voltages, with_shape=True)
        if fit.geometry.faults:
            return self
        fitted = copy(self)
        fitted.notes = self.notes + fit.geometry.notes
        fitted._build(fit.geometry, fit)
        return fitted

    def _build(self, geometry: Geometry, uniform: Fit) -> None:
        """Any other prior still needs a smooth field, for its basis and to watch the electrodes."""
        reference, setup, mesh = self.reference, self.reference.setup, geometry.mesh.coarse
        sigma, contacts, _ = (each[0] for each in uniform.body)
        of_field = self._stated if self.is_smooth else {}
        unit, about = PriorSettings(kind="smooth", **of_field).unit_field(mesh, sigma[0])
        self.prior = about if self.is_smooth else {"kind": self.kind} | self._stated
        self.basis, self.blur = unit.basis, about["length"]
        field = RelativeField(unit.basis, np.full(len(unit.modes), sigma[0]), unit.modes)
        predictor = Predictor(mesh, Prior(field), [Contacts.of(mesh, sigma[0], contacts)])
        readout = Readout(reference.protocol, self._present)
        stated = Change.of(predictor, readout, self.found.data.voltages[self._present])
        self.rig = rig = given_reference(SeriesRig(stated, geometry))
        self.regions = regions_on_basis(setup, mesh, self.basis).resolving(
            self.basis.points, self.blur
        )
        self.watch = ContactWatch(rig.change, self._pairs[:, 1])
        before, self.sample = (self.watch.changes(self._pairs[:, each])[0] for each in (0, 1))
        variance = noise_between(rig.change, self.sample - before)
        drift = setup.series.drift if setup else 0.0
        self.linear = Linear(Inverter(rig), variance, reference.averaged, drift, self.seed)

    def mended(self, frames: Array, any_sign: bool = False) -> Array:
        """(..., patterns, readings) as (..., readings in use), with the check's signs.

        One frame may have `any_sign`, or none, if the reference is not as its instrument gave it.
        """
        signs, reference = self._signs, self.found.data.voltages
        if any_sign:
            is_signed = (frames < 0).any()
            signs = np.sign(np.nansum(frames * reference) if is_signed else reference)
        return (signs * frames)[..., self._present]


def _by_size(changes: list[Array]) -> list[Array]:
    """Those of frames that are neither blank nor the same, the smallest first."""
    changes = [each for each in changes if np.nan_to_num(each).any()]
    return sorted(changes, key=lambda each: float(np.nanmean(np.abs(each))))


def _require_signal(reference: Screening, pairs: Array) -> None:
    """A typical frame's noise, as the step from its neighbour shows it, has a frame's ceiling."""
    recording = reference.recording
    before = np.where(np.isnan(pairs[:, 0]), recording.voltages, pairs[:, 0])
    some = slice(None, None, 1 + len(pairs) // 200)
    if not (steps := _by_size(list(map(log_change, pairs[some, 1], before[some])))):
        return
    step = steps[(len(steps) - 1) // 2]
    noise = noise_of_change(step, recording.protocol, reference.compared())
    if noise is None:
        noise = change_error(step, recording.mesh, recording.protocol)
    if (noise := noise / np.sqrt(2)) > ERROR_CEILING:
        raise MisfitError(
            f"there is no signal. The frames differ in ways that no body explains, as by a noise "
            f"of {noise:.0%} of each reading, and the ceiling is {ERROR_CEILING:.0%}."
        )


def frame_span(given: Any) -> tuple[int, int] | None:
    """(first, last) from a number, a pair, or text such as "5" or "1-20". Otherwise None."""
    if isinstance(given, str | PathLike) and not FilePath(given).exists():
        found = re.fullmatch(r"(\d+)(?:[-:](\d+))?", str(given))
        given = found and (int(found[1]), int(found[2] or found[1]))
    given = (given, given) if isinstance(given, int | np.integer) else given
    if not (isinstance(given, tuple | list) and np.shape(given) == (2,)):
        return None
    if not 1 <= given[0] <= given[1]:
        raise InputError(f"expected frames counted from 1, the first one first, found {given}")
    return int(given[0]), int(given[1])


def reference_of(
    stream: Stream, data: Any, given: Any, protocol: Protocol | None
) -> tuple[Recording, str]:
    """The reference, and what it is in words."""
    first, rig = stream.first, stream.first.setup
    table = rig.reference if rig else Source()
    if given is None and table.model_fields_set & {"variable", "rows", "columns"}:
        given = split_name(str(data))[0]
    if given is None or frame_span(given):
        span = frame_span(table.frames if given is None else given) or stream.span
        if span and span[0] == span[1]:
            return stream.mean(span), f"frame {span[0]}"
        what = f"frames {span[0]} to {span[1]}" if span else "all frames"
        return stream.mean(span), f"the mean of {what}"
    if not isinstance(given, Recording):
        source = rig.reference_source if rig else table
        source = source.model_copy(update={"frames": table.frames or "all"})
        given = record(given, ARRAY_NAMES[1], rig, source, first.mesh, protocol, first)
    first.require_comparable(given)
    return given, given.source
