"""Which of several low-dimensional models the readings favour."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from scipy.special import softmax

from eitbayes.errors import InputError, MisfitError
from eitbayes.geometry.mesh import Mesh
from eitbayes.progress import Progress, Status, silent
from eitbayes.study.assumptions import PriorLike
from eitbayes.study.load import Data
from eitbayes.study.own_sampler import posterior
from eitbayes.study.setups import SetupLike

_FROZEN = {"unknowns", "errors", "forward"}  # They come with the noise.


class Evidence(NamedTuple):
    """One model's log evidence, its Monte Carlo error, and its probability at even prior odds."""

    log_evidence: float
    error: float
    probability: float


def compare(
    data: Data,
    setup: SetupLike | Mesh | None = None,
    reference: Data | None = None,
    priors: Sequence[str] | Mapping[str, PriorLike] = ("uniform", "anomaly"),
    *,
    seed: int = 0,
    progress: Progress = silent,
    **model: Any,
) -> dict[str, Evidence]:
    """The evidence for each prior, by name. `model` takes the other arguments of `posterior`.

    All share the errors that the smooth prior finds, so none can excuse its misfit as noise.
    """
    named = priors if isinstance(priors, Mapping) else {name: name for name in priors}
    if len(named) < 2 or seed < 0:
        raise InputError(
            f"expected two or more priors and a seed from 0, found {list(named)}, {seed}"
        )
    progress(Status("Fitting"))
    flexible = posterior(data, setup, reference, prior="smooth", **model)
    if flexible.causes:
        raise MisfitError("the model does not fit. " + " ".join(flexible.causes))
    frozen: dict[str, Any] = {key: model[key] for key in model.keys() - _FROZEN} | {
        "noise": flexible.noise
    }
    found = [
        posterior(data, setup, reference, prior=prior, **frozen).log_evidence(seed, progress)
        for prior in named.values()
    ]
    shares = softmax([each.value for each in found]).tolist()
    return {
        name: Evidence(*each, share) for name, each, share in zip(named, found, shares, strict=True)
    }
