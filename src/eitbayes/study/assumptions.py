"""What a user says of the model, beyond the set-up."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from eitbayes.errors import InputError
from eitbayes.inference.error_budget import estimates_model_error
from eitbayes.inference.fit import Fit
from eitbayes.model.error_term import ErrorTerm
from eitbayes.model.forward_map import ForwardMap
from eitbayes.model.likelihood import NoiseDensity
from eitbayes.model.noise import Noise
from eitbayes.model.prior import Prior
from eitbayes.model.prior_check import check_prior
from eitbayes.model.unknown import Unknown
from eitbayes.priors.settings import PriorSettings
from eitbayes.results.tree import VARIABLES
from eitbayes.rig.contacts import Contacts
from eitbayes.rig.reference_level import ReferenceLevel
from eitbayes.setup.schema import Setup
from eitbayes.study.calibrate import Calibration

_TAKEN = {*VARIABLES, *Contacts.variables, *ReferenceLevel.variables, "chain", "draw"}


@dataclass(frozen=True)
class FrozenNoise:
    """The errors of one analysis, to be used unchanged under other priors."""

    fit: Fit


PriorLike = str | Mapping[str, Any] | Prior
NoiseLike = ArrayLike | Noise | NoiseDensity | FrozenNoise


@dataclass(frozen=True)
class Assumptions:
    """The arguments of `reconstruct` that have these names."""

    prior: PriorLike | None = None
    noise: NoiseLike | None = None
    contact_impedance: ArrayLike | None = None
    unknowns: Sequence[Unknown] = ()
    errors: Sequence[ErrorTerm] = ()
    forward: ForwardMap | None = None
    calibration: Calibration | None = None

    @property
    def has_own_parts(self) -> bool:
        """Whether the model has an unknown, an error term or a forward map of the user's."""
        return bool(self.unknowns or self.errors or self.forward)

    @property
    def fit_in_a_setup(self) -> bool:
        """Whether a set-up file could say it all."""
        in_python = isinstance(self.prior, Prior) or self.has_own_parts
        in_python |= bool(self.calibration and not self.calibration.source)
        return not in_python and self.noise is None and self.contact_impedance is None

    def require_consistent(self, noise: Any, has_reference: bool) -> None:
        """Refuse parts that are of the wrong type or cannot go together. `noise` is as stated."""
        for name, kind in (("unknowns", Unknown), ("errors", ErrorTerm)):
            parts = getattr(self, name)
            if not isinstance(parts, Sequence) or not all(isinstance(x, kind) for x in parts):
                raise InputError(
                    f"{name}: expected a list of eb.{kind.__name__}, found {parts!r:.60}"
                )
        if isinstance(noise, FrozenNoise) and (self.has_own_parts or self.calibration):
            raise InputError(
                "frozen noise brings its own unknowns, errors and forward map, and rig"
            )
        if self.calibration and (self.forward or not estimates_model_error(noise)):
            raise InputError(
                "calibration: what stays unsure of it is an error of the model, so it needs noise "
                "that is estimated or has model_error, and no forward map of your own"
            )
        for term in self.errors:
            least, first, greatest = term.level
            if not (
                isinstance(getattr(term, "name", None), str) and 0 < least <= first <= greatest
            ):
                raise InputError(
                    "errors: each needs a name, and a level with 0 < least ≤ first ≤ greatest"
                )
        for name, count in Counter(n for each in self.unknowns for n in each.names).items():
            if count > 1 or name in _TAKEN or not str(name).isidentifier():
                raise InputError(
                    f"unknowns: expected new, distinct names such as tilt_x, found {name!r}"
                )
        if self.errors and (
            isinstance(noise, NoiseDensity) or getattr(noise, "unknown_scale", False)
        ):
            raise InputError("errors: these are Gaussian, so they need noise of a known covariance")
        if self.forward is None:
            return
        if not isinstance(self.forward, ForwardMap):
            raise InputError(f"forward: expected an eb.ForwardMap, found {self.forward!r:.60}")
        if has_reference or self.contact_impedance is not None or estimates_model_error(noise):
            raise InputError(
                "forward: a map of your own needs stated noise, and takes no reference, contacts "
                "or estimate of the built-in model's error"
            )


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
