"""The main job: a recording in, a result out."""

import numpy as np
from numpy.typing import ArrayLike

from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.estimate import Estimate, laplace_estimate, map_estimate
from eitbayes.inference.sampling import Budget, sample_hamiltonian
from eitbayes.progress import Progress, Status, silent
from eitbayes.study.analysis import Analysis, PriorLike
from eitbayes.study.assemble import assemble
from eitbayes.study.load import Data, SetupLike, load, load_reference
from eitbayes.study.options import Options
from eitbayes.study.resources import resources
from eitbayes.study.result import Result

_LAPLACE_DRAWS = 2000


def reconstruct(
    data: Data,
    setup: SetupLike | Mesh | None = None,
    reference: Data | None = None,
    *,
    protocol: Protocol | None = None,
    prior: PriorLike | None = None,
    noise: ArrayLike | None = None,
    contact_impedance: ArrayLike | None = None,
    method: str = "mcmc",
    seed: int = 0,
    chains: int = 16,
    draws: int | None = None,
    max_time: float = 600.0,
    progress: Progress = silent,
) -> Result:
    """The conductivity inside a body, with its uncertainty.

    Args:
        data, setup, protocol: The recording, as for `load`.
        reference: A recording of the same body when uniform.
        prior: A kind of prior, or a dictionary of changes to the set-up's [prior] table.
        noise: The covariance of a recording's noise in V²: a scalar, one variance a reading, or a
            matrix. By default, the noise and the model's error are estimated from the recording.
        contact_impedance: Known values in Ω·m², a scalar or (L,). By default they are unknowns.
        method: "mcmc" samples the posterior, "laplace" approximates it, "map" finds its mode.
        seed, chains: Together they fix the draws. `chains` is a multiple of 4.
        draws: Keep exactly this many a chain, in place of running until converged.
        max_time: Seconds of sampling after which the run stops, converged or not.
        progress: Called with a `Status` as the work goes on.

    A run that does not converge or does not fit still returns: see `Result.has_answer`.
    """
    given = {"method": method, "seed": seed, "chains": chains, "draws": draws, "max_time": max_time}
    options = Options.checked(given, "options")
    recording = load(data, setup, protocol)
    empty = None if reference is None else load_reference(reference, recording)
    with resources(progress) as mapper:
        progress(Status("Fitting"))
        analysis = Analysis(recording, empty, prior, noise, contact_impedance)
        fit, quantities = analysis.fit, analysis.quantities
        if analysis.verdict.causes:
            estimate = Estimate([])
        elif options.method == "map":
            estimate = map_estimate(fit, quantities)
        elif options.method == "laplace":
            rng = np.random.default_rng(options.seed)
            estimate = laplace_estimate(fit, quantities, rng, options.draws or _LAPLACE_DRAWS)
        else:
            budget = Budget(
                options.seed, options.chains, options.draws, options.max_time, mapper, progress
            )
            estimate = sample_hamiltonian(fit, quantities, budget)
        return Result(assemble(analysis, estimate, options.model_dump()))
