"""The errors that a run would allow for. It estimates them, so it is less sure than it could be."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.inference.error_budget import Errors
from eitbayes.linalg.dense import gram_matrix, whitener
from eitbayes.planning.instrument import Instrument
from eitbayes.planning.linear_model import LinearModel
from eitbayes.priors.inclusions.layout import with_objects
from eitbayes.priors.inclusions.slots import Slots

# Many readings cost more, and fix the levels better. So about this many are rehearsed in all.
_READINGS, _FEWEST, _MOST = 1500, 3, 12


class Rehearsal:
    """A run's own estimates of the noise and of the levels, for some draws of the noise.

    The `weights` (seen, packed) give an empty body's readings unit variance in a typical run.
    In those units, `noise` (seen, seen) is a root of the covariance that they really have.
    """

    def __init__(self, empty: LinearModel, instrument: Instrument):
        readout, noise = instrument.reading(instrument.protocol, empty.resistance)
        self._empty, self._projection = empty, sparse.csr_array(readout.projection).toarray()
        self._unknowns = gram_matrix((self._projection @ empty.tangent.jacobian).T)
        count = int(np.clip(_READINGS // len(self._projection), _FEWEST, _MOST))
        changes = noise.draw(np.random.default_rng(0), count)
        self.runs = [
            empty.with_fitted_levels(Errors.of(readout, each, empty.resistance, None))
            for each in changes
        ]
        self._white = whitener(np.mean([self._covariance(each) for each in self.runs], axis=0))
        real = noise.regress(readout.design, changes[0]).reduction.covariance
        self.weights = self._white @ self._projection
        self.noise = self._white @ np.linalg.cholesky(real)

    def with_object(self, run: Errors, centre: Array, radius: float, change: Array) -> Array:
        """How a run sees an insulator of this `centre` and `radius`, in m, and packed `change`.

        The levels first grow to explain what they can of it. Once it is born they shrink again, but
        it brings errors of its own. For both stages (2, 2): its signal over that in a typical empty
        run, and the signal's standard deviation.
        """
        kind, signal, found = self._empty.prior.parameterisation, self._projection @ change, []
        assert isinstance(kind, Slots)
        born = with_objects(self._empty.tangent.theta, [kind.disc(-1, centre, radius)])
        noisy = run.noise_alone._replace(estimate=run.noise_alone.estimate + signal)
        unborn = self._empty.with_fitted_levels(replace(run, noise_alone=noisy))
        for errors in (unborn, self._empty.with_fitted_levels(unborn, born)):
            matched = np.linalg.solve(self._covariance(errors), signal)
            length = np.sqrt(matched @ signal)
            scatter = np.linalg.norm(np.linalg.solve(self._white.T, matched) @ self.noise)
            found.append([length / np.linalg.norm(self._white @ signal), scatter / length])
        return np.array(found)

    def _covariance(self, errors: Errors) -> Array:
        return errors.reduction.covariance + self._unknowns
