"""Weighing rival priors by their evidence, each at its own error levels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from eitbayes.inference.empirical_bayes import gain_of_lower_levels
from eitbayes.inference.error_budget import estimates_model_error
from eitbayes.inference.fit import Fit
from eitbayes.model.parameterisation import LEAST_MIMICRY
from eitbayes.priors.settings import PriorSettings

# A rival of less weight than one tail of a 90% interval is not worth its sampling.
_LEAST_WEIGHT = 0.05
_LINEAR_ERROR = 8.0  # of a log evidence that is foreseen from another field's mode

# The fit under a prior, from where another fit has got to, given the log evidence to beat.
# It is None if that prior cannot have given the readings.
Follow = Callable[[Fit, PriorSettings, float], Fit | None]


class Rival(NamedTuple):
    """One prior. It has no `fit` if another's showed that it is far behind."""

    settings: PriorSettings
    log_evidence: float
    fit: Fit | None = None
    weight: float = 0.0


def weighed(settings: PriorSettings, lead: Fit, follow: Follow, search: bool) -> list[Rival]:
    """The rivals of `settings`, best first. Those that need a `search` may be left out."""
    fields = settings.field_rivals(lead.posterior, lead.mode)
    fields.sort(key=lambda each: -each[1])
    rivals: list[Rival] = []

    def best() -> float:
        return max((each.log_evidence for each in rivals), default=-np.inf)

    def add_field(field: PriorSettings) -> None:
        if fit := follow(lead, field, -np.inf):
            over_scales = settings.field_rivals(fit.posterior, fit.mode, field.kind)[0][1]
            rivals.append(Rival(field, _log_evidence(fit) + over_scales, fit))

    if fields:
        add_field(fields[0][0])
    if not (rivals and (first := rivals[0].fit)):
        return []
    for each in settings.searched_rivals(first.geometry.mesh.coarse, first.image) * search:
        if fit := follow(first, each, best()):
            rivals.append(Rival(each, _log_evidence(fit), fit))
    for field, gain in fields[1:]:
        foreseen = rivals[0].log_evidence + gain - fields[0][1]
        if foreseen + _LINEAR_ERROR > best():
            add_field(field)
        else:
            rivals.append(Rival(field, foreseen))
    evidence = np.array([each.log_evidence if each.fit else -np.inf for each in rivals])
    weights = softmax(np.where(softmax(evidence) < _LEAST_WEIGHT, -np.inf, evidence))
    rivals = [each._replace(weight=float(w)) for each, w in zip(rivals, weights, strict=True)]
    return sorted(rivals, key=lambda each: (-each.weight, -each.log_evidence))


def _log_evidence(fit: Fit) -> float:
    """A field keeps larger errors in reserve than objects do, which must not count against it."""
    kind = fit.posterior.kind
    evidence = kind.log_evidence(fit.posterior, fit.modes)
    if kind.mimicry > LEAST_MIMICRY and estimates_model_error(fit.errors.stated):
        terms = [*fit.errors.terms, *kind.error_terms()]
        evidence += gain_of_lower_levels(fit.errors, terms, fit.linearisation, LEAST_MIMICRY)
    return float(evidence)
