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

# The fit of a prior, from where another fit has got to, with the log evidence that it must beat.
Follow = Callable[[Fit, PriorSettings, float], Fit]


class Rival(NamedTuple):
    """One prior. It has no `fit` if the lead's showed that it is far behind."""

    settings: PriorSettings
    log_evidence: float
    fit: Fit | None = None
    weight: float = 0.0


def weighed(settings: PriorSettings, lead: Fit, follow: Follow, search: bool) -> list[Rival]:
    """The rivals of `settings`, best first. Those that need a `search` may be left out."""
    if not (fields := settings.field_rivals(lead.posterior, lead.mode)):
        return []
    rivals = [Rival(each, -np.inf) for each, _ in fields]

    def fit_field(index: int) -> Fit:
        fit = follow(lead, rivals[index].settings, -np.inf)
        gain = settings.field_rivals(fit.posterior, fit.mode, fields[index][0].kind)[0][1]
        rivals[index] = Rival(rivals[index].settings, _log_evidence(fit) + gain, fit)
        return fit

    first, *others = np.argsort([-gain for _, gain in fields])
    best = fit_field(first)
    for each in settings.searched_rivals(best.geometry.mesh.coarse, best.image) if search else []:
        fit = follow(best, each, max(rival.log_evidence for rival in rivals))
        rivals.append(Rival(each, _log_evidence(fit), fit))
    for index in others:
        behind = fields[first][1] - fields[index][1]
        rivals[index] = Rival(fields[index][0], rivals[first].log_evidence - behind)
        if rivals[index].log_evidence + _LINEAR_ERROR > max(x.log_evidence for x in rivals):
            fit_field(index)
    evidence = np.array([each.log_evidence if each.fit else -np.inf for each in rivals])
    weights = softmax(np.where(softmax(evidence) < _LEAST_WEIGHT, -np.inf, evidence))
    rivals = [each._replace(weight=float(w)) for each, w in zip(rivals, weights, strict=True)]
    return sorted(rivals, key=lambda each: (-each.weight, -each.log_evidence))


def _log_evidence(fit: Fit) -> float:
    """A field keeps larger errors in reserve than objects do, which must not count against it."""
    kind = fit.posterior.kind
    evidence = kind.log_evidence(fit.posterior, fit.modes)
    if kind.mimicry > LEAST_MIMICRY and estimates_model_error(fit.errors.stated):
        evidence += gain_of_lower_levels(fit.errors, fit.linearisation, LEAST_MIMICRY)
    return float(evidence)
