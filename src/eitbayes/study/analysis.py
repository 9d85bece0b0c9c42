"""The steps that every method of inference shares: screen, calibrate, and judge the fit."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.forward.model import contact_impedances
from eitbayes.geometry.mesh import Mesh
from eitbayes.inference import criticism
from eitbayes.inference.calibration import Calibrator
from eitbayes.inference.error_budget import StatedNoise
from eitbayes.inference.fit import Fit
from eitbayes.inference.model_choice import Rival, weighed
from eitbayes.inference.quantities import Quantities
from eitbayes.inference.verdict import Verdict, judge, too_simple
from eitbayes.model.noise import Noise
from eitbayes.model.prior import Prior
from eitbayes.montecarlo.budget import Budget
from eitbayes.parallel.checkpoint import fingerprint
from eitbayes.priors.settings import PriorSettings
from eitbayes.results.regions import Regions
from eitbayes.setup.recording import Recording
from eitbayes.study.assumptions import Assumptions, FrozenNoise, prior_settings
from eitbayes.study.inspection import Inspection
from eitbayes.study.load import load_noise
from eitbayes.study.overload import within_range
from eitbayes.study.region_weights import regions_on_grid

Choice = Literal["all", "fields", "none"]
_UNIFORM = PriorSettings(kind="uniform")
_OVERLOAD_ROUNDS = 4


@dataclass(frozen=True)
class Analysis:
    """A screened recording, and its fixed posterior."""

    inspection: Inspection
    assumptions: Assumptions
    prior_settings: PriorSettings
    calibrator: Calibrator
    regions: tuple[Regions, Array] | None
    fit: Fit
    started: float  # by `time.monotonic`
    rivals: Sequence[Rival] = ()  # best first, if the readings chose the prior

    @cached_property
    def quantities(self) -> Quantities:
        """What its draws mean."""
        relative, factor = self.inspection.units == "relative", self.prior_settings.object_factor
        return Quantities(self.fit.posterior.predictor, relative, factor, self.regions)

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the model could have produced the readings."""
        fit, found = self.fit, self.inspection
        verdict = judge(fit, found.voltages)
        background = self.calibrator.background_of(fit.reference)
        if found.units != "relative":
            background = float(self.quantities.of(fit.mode)["background"])
        causes = fit.geometry.faults + verdict.causes
        causes += [] if self.rivals else too_simple(fit, verdict, found.voltages)
        return verdict._replace(causes=found.objections or causes or found.range_faults(background))

    def under_its_leader(self) -> "Analysis":
        """With all the weight on the leading rival."""
        rivals = [x._replace(weight=float(at == 0)) for at, x in enumerate(self.rivals)]
        return replace(self, rivals=rivals)

    def following(self, lead: Fit, settings: PriorSettings, to_beat: float) -> Fit | None:
        """The fit under another prior, unless it is refused. Errors that are frozen stay so."""
        make_prior = partial(_build, self.inspection, settings)
        setup = self.inspection.recording.setup
        stand_in = setup and setup.noise.estimate_with == "smooth"
        try:
            if stand_in or isinstance(self.assumptions.noise, FrozenNoise):
                background = self.calibrator.background_of(lead.reference)
                fit = self.calibrator.refit(lead, make_prior(lead.geometry.mesh.coarse, background))
            else:
                fit = self.calibrator.following(lead, make_prior, to_beat)
        except InputError:  # It does not suit this body, as objects do not suit a thin film.
            return None
        is_refused = replace(self, fit=fit, rivals=[Rival(settings, 0.0)]).verdict.causes
        return None if is_refused else fit

    def fingerprint(self, options: dict[str, Any]) -> str:
        """Of the run. The mode and its density stand for any parts of a user's own."""
        fit, recording = self.fit, self.inspection.recording
        tables = recording.setup and recording.setup.model_dump(include={"regions", "phase"})
        settings = [options, self.prior_settings.model_dump(), tables, self.inspection.units]
        density = fit.posterior.log_joint(fit.mode[None])
        return fingerprint(settings, [fit.errors.readings, recording.mesh.nodes, fit.mode, density])

    def sensitivity(self) -> dict[str, Array]:
        """How the MAP moves when the prior's length or contrast is halved or doubled."""
        if isinstance(self.assumptions.prior, Prior):
            raise InputError("sensitivity: expected the smooth prior, found one of your own")
        background = self.calibrator.background_of(self.fit.reference)
        variants = self.prior_settings.lead.variants(mesh := self.fit.geometry.mesh).items()
        priors = {
            name: _build(self.inspection, each, mesh.coarse, background) for name, each in variants
        }
        return criticism.sensitivity(self.calibrator, self.fit, priors, self.quantities.probes)


def analyse(
    recording: Recording, reference: Recording | None, assumptions: Assumptions, budget: Budget,
    anyway: bool = False, choice: Choice = "all",
) -> Analysis:  # fmt: skip
    """Unless `anyway`, readings that fail the screening get a uniform body, to show the misfit.

    `choice` says among which rivals of the prior `auto` the readings may choose.
    """
    lead = _within_range(recording, reference, assumptions, budget, anyway)
    is_given = choice == "none" or isinstance(assumptions.prior, Prior) or assumptions.forward
    if is_given or lead.verdict.causes:
        return lead
    search = choice == "all" and lead.fit.posterior.has_gradient
    rivals = weighed(lead.prior_settings, lead.fit, lead.following, search)
    return replace(lead, fit=rivals[0].fit, rivals=rivals) if rivals and rivals[0].fit else lead


def _within_range(
    recording: Recording, reference: Recording | None, assumptions: Assumptions, budget: Budget,
    anyway: bool,
) -> Analysis:  # fmt: skip
    """The first analysis or, if only that mends it, one without overloaded readings."""
    latest = first = _analysed(recording, reference, assumptions, budget, anyway)
    estimated = first.fit.errors.stated is None and not isinstance(assumptions.noise, FrozenNoise)
    # Only a field follows the other readings closely enough to show an overload.
    kind = first.fit.posterior.kind
    if not (estimated and first.verdict.causes and kind.is_flexible) or kind.is_sharp:
        return first
    for _ in range(_OVERLOAD_ROUNDS):  # Each reading that goes lets the fit show the next.
        if not (fewer := within_range(recording, latest.inspection, latest.verdict.residual)):
            break
        recording, latest = fewer, _analysed(fewer, reference, assumptions, budget, anyway)
    return first if latest.verdict.causes else replace(latest, started=first.started)


def _analysed(
    recording: Recording, reference: Recording | None, assumptions: Assumptions, budget: Budget,
    anyway: bool,
) -> Analysis:  # fmt: skip
    started, setup = time.monotonic(), recording.setup
    for each in (recording, reference):
        if each and each.changing:
            raise InputError(each.change_of_frames)
    settings, contacts = (
        prior_settings(setup, assumptions.prior),
        setup.known_contacts if setup else None,
    )
    if assumptions.contact_impedance is not None:
        contacts = contact_impedances(assumptions.contact_impedance, len(recording.mesh.electrodes))
    noise: Any = load_noise(recording) if assumptions.noise is None else assumptions.noise
    if not (noise is None or isinstance(noise, StatedNoise | FrozenNoise)):
        noise = Noise(noise)
    assumptions.require_consistent(noise, reference is not None)
    frozen = noise.fit if isinstance(noise, FrozenNoise) else None
    forward = frozen.posterior.predictor.forward if frozen else assumptions.forward
    stated = (frozen.errors.stated if frozen else noise) is not None
    rig = assumptions.calibration
    geometry = rig.geometry_of(recording.mesh) if rig else None
    found = Inspection(recording, reference, contacts, stated, forward is not None, geometry)
    parts = {"unknowns": assumptions.unknowns, "terms": assumptions.errors, "forward": forward}
    calibrator = replace(found.calibrator(), budget=budget, **parts)  # type: ignore[arg-type]
    if found.objections and not anyway:
        simplest = partial(_build, found, _UNIFORM)
        fit = found.calibrator().fit(found.voltages, simplest, found.reference_voltages)
    else:
        fit = _calibrated(found, calibrator, settings, assumptions.prior, noise)
    regions = regions_on_grid(setup, fit.geometry.mesh) if setup and setup.has_regions else None
    return Analysis(found, assumptions, settings, calibrator, regions, fit, started)


def _calibrated(
    found: Inspection, calibrator: Calibrator, settings: PriorSettings, given: Any, noise: Any
) -> Fit:
    def prior(mesh: Mesh, background: float) -> Prior:
        return given if isinstance(given, Prior) else _build(found, settings, mesh, background)

    voltages, empty, setup = found.voltages, found.reference_voltages, found.recording.setup
    stand_in = setup and setup.noise.estimate_with == "smooth"
    if isinstance(noise, FrozenNoise):
        other, change = noise.fit, voltages if empty is None else voltages - empty
        nodes = other.geometry.drawing.nodes, found.geometry.drawing.nodes
        if not (np.array_equal(*nodes) and np.array_equal(other.errors.readings, change)):
            raise InputError("noise: it was frozen for another recording, reference or set-up")
    elif stand_in or not (settings.calibrates or isinstance(given, Prior)):
        other = calibrator.fit(voltages, partial(_build, found, PriorSettings()), empty, noise)
    else:
        return calibrator.fit(voltages, prior, empty, noise)
    return calibrator.refit(
        other, prior(other.geometry.mesh.coarse, calibrator.background_of(other.reference))
    )


def _build(found: Inspection, settings: PriorSettings, mesh: Mesh, background: float) -> Prior:
    return settings.build(mesh, background, found.units == "relative")
