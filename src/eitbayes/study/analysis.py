"""A recording, its prior and its fit: what every method of inference starts from."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.forward.model import contact_impedances
from eitbayes.inference import criticism
from eitbayes.inference.error_budget import StatedNoise
from eitbayes.inference.fit import Fit
from eitbayes.inference.quantities import Quantities
from eitbayes.inference.verdict import judge, too_simple
from eitbayes.model.likelihood import NoiseDensity
from eitbayes.model.noise import Noise
from eitbayes.model.prior import Prior
from eitbayes.model.prior_check import check_prior
from eitbayes.montecarlo.blocks import Mapper
from eitbayes.parallel.checkpoint import fingerprint
from eitbayes.priors.kinds import PriorSettings
from eitbayes.setup.recording import Recording
from eitbayes.setup.schema import Setup
from eitbayes.study.inspection import Inspection
from eitbayes.study.load import ARRAY_NAMES, load_noise
from eitbayes.study.region_weights import regions_on_grid


@dataclass(frozen=True)
class FrozenNoise:
    """The errors of one analysis, to be used unchanged under other priors."""

    fit: Fit


_UNIFORM = PriorSettings(kind="uniform")

PriorLike = str | Mapping[str, Any] | Prior
NoiseLike = ArrayLike | Noise | NoiseDensity | FrozenNoise


class Analysis:
    """Finds the MAP and the error levels. The arguments are those of `reconstruct`."""

    def __init__(
        self,
        recording: Recording,
        reference: Recording | None = None,
        prior: PriorLike | None = None,
        noise: NoiseLike | None = None,
        contact_impedance: ArrayLike | None = None,
        mapper: Mapper = map,
    ):
        self.started = time.monotonic()
        setup = recording.setup
        for each in (recording, reference):
            if each and each.changing:
                raise InputError(each.change_of_frames)
        self.prior_settings = prior_settings(setup, prior)
        self._own_prior = prior if isinstance(prior, Prior) else None
        self.setup = setup and setup.model_copy(update={"prior": self.prior_settings})
        files = all(each.source not in ARRAY_NAMES for each in (recording, reference) if each)
        # Whether one command could do the same.
        self.repeatable = bool(setup and files and not self._own_prior)
        self.repeatable &= noise is None and contact_impedance is None
        self.contacts = setup.known_contacts if setup else None
        if contact_impedance is not None:
            self.contacts = contact_impedances(contact_impedance, len(recording.mesh.electrodes))
        noise = load_noise(recording) if noise is None else noise
        stated = noise.fit.errors.stated if isinstance(noise, FrozenNoise) else noise
        # Whether the errors come from another prior's fit. Total variation has no Gaussian that
        # could stand in for it there, and would pass its edges off as errors.
        self.frozen = isinstance(noise, FrozenNoise) or bool(
            (setup and setup.noise.estimate_with == "smooth")
            or (self.prior_settings.kind == "edges" and not self._own_prior)
        )
        self.inspection = found = Inspection(
            recording, reference, self.contacts, stated is not None
        )
        self.recording, self.reference = found.recording, found.reference
        self._regions = (
            regions_on_grid(setup, found.recording.mesh) if setup and setup.has_regions else None
        )
        self.units, self.fitter, pairing = found.units, found.fitter(), found.pairing
        self.fitter.mapper = mapper
        self._voltages = pairing.voltages[found.present]
        self._empty = None if pairing.reference is None else pairing.reference[found.present]
        self._faults = found.faults or (pairing.notes if pairing.leaks and not reference else [])
        if self._faults:  # There will be no image, so the simplest fit serves to show the misfit.
            self.use(self.fitter.fit(self._voltages, partial(self._build, _UNIFORM), self._empty))
        else:
            self.use(self._fit(noise))

    def use(self, fit: Fit) -> None:
        """Make `fit` the one that is judged and reported."""
        relative, verdict = self.units == "relative", judge(fit, self._voltages)
        verdict.causes.extend(too_simple(fit, verdict, self._voltages))
        self.quantities = Quantities(
            fit, relative, self.prior_settings.object_factor, self._regions
        )
        background = fit.background if relative else self.quantities.of(fit.mode)["background"]
        causes = self._faults or verdict.causes or self.inspection.range_faults(float(background))
        self.fit, self.verdict = fit, verdict._replace(causes=causes)

    def fingerprint(self, options: dict[str, Any]) -> str:
        """Of the run. The mode and its density stand for any prior or noise of a user's own."""
        fit, recording = self.fit, self.recording
        tables = self.setup and self.setup.model_dump(include={"regions", "phase"})
        settings = [options, self.prior_settings.model_dump(), tables, self.units]
        density = fit.posterior.log_joint(fit.mode[None])
        return fingerprint(settings, [fit.errors.readings, recording.mesh.nodes, fit.mode, density])

    def sensitivity(self) -> dict[str, Array]:
        """How the MAP moves when the prior's length or contrast is halved or doubled."""
        if self._own_prior:
            raise InputError("sensitivity: expected the smooth prior, found one of your own")
        variants = self.prior_settings.variants(self.recording.mesh)
        makers = {
            name: partial(self._build, each, self.fit.background) for name, each in variants.items()
        }
        return criticism.sensitivity(self.fitter, self.fit, makers, self.quantities.probes)

    def _fit(self, noise: NoiseLike | None) -> Fit:
        if isinstance(noise, FrozenNoise):
            change = self._voltages if self._empty is None else self._voltages - self._empty
            same_body = np.array_equal(
                noise.fit.posterior.predictor.mesh.nodes, self.recording.mesh.coarse.nodes
            )
            if not (same_body and np.array_equal(noise.fit.errors.readings, change)):
                raise InputError("noise: it was frozen for another recording, reference or set-up")
            return self.fitter.refit(noise.fit, self._prior(noise.fit.background))
        stated = noise if noise is None or isinstance(noise, StatedNoise) else Noise(noise)
        if not self.frozen:
            return self.fitter.fit(self._voltages, self._prior, self._empty, stated)
        smooth = self.fitter.fit(
            self._voltages, partial(self._build, PriorSettings()), self._empty, stated
        )
        return self.fitter.refit(smooth, self._prior(smooth.background))

    def _prior(self, background: float) -> Prior:
        return self._own_prior or self._build(self.prior_settings, background)

    def _build(self, settings: PriorSettings, background: float) -> Prior:
        return settings.build(self.recording.mesh.coarse, background, self.units == "relative")


def prior_settings(setup: Setup | None, prior: PriorLike | None) -> PriorSettings:
    """The set-up's [prior] table, as changed by `prior`. A user's own prior is checked."""
    table = setup.prior.model_dump(exclude_unset=True) if setup else {}
    if isinstance(prior, Prior):
        check_prior(prior)
    elif isinstance(prior, str):
        table["kind"] = prior
    elif isinstance(prior, Mapping):
        table |= prior
    elif prior is not None:
        raise InputError(
            f"prior: expected a name, a dictionary or a Prior, found {type(prior).__name__}"
        )
    return PriorSettings.checked(table, "prior")
