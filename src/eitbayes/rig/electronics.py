"""The instrument's noise, estimated from the readings alone.

Any body obeys reciprocity and superposition, so what breaks them is noise, whatever the body.
The levels maximise the restricted likelihood (REML), by fixed-point steps.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array, Indices, rms
from eitbayes.model.noise import GaussianNoise, Regression
from eitbayes.model.readout import Readout

_ITERATIONS = 5
_WEIGHT_OF_DEFAULTS = 1e-3  # in readings
# Degrees of freedom of the Student t that lets one channel, or one gain, be worse than the rest.
_TAIL = 3.0
_WILD = 4.0  # standard deviations
# No working instrument has larger gain errors, and larger ones could explain the signal away.
_GAIN_CEILING = 0.05


class Instrument(NamedTuple):
    """The noise, and its levels by name."""

    noise: GaussianNoise
    levels: dict[str, float]
    wild: Indices  # readings so far out that each was given its own variance


class _Term(NamedTuple):
    """An error whose standard deviation is a level times `size`."""

    size: Array  # (readings,) in V
    default: float  # the level that stands where the protocol repeats nothing, and cannot tell
    group: Indices  # (readings,) those of a group share one error, or one variance
    ceiling: float = np.inf


def estimate_instrument(
    readout: Readout,
    readings: Array,
    reference: Array | None = None,
    least_variance: Array | float = 0.0,
) -> Instrument:
    """Noise in `readings` (V). If they are a change, `reference` is what they changed from."""
    # Errors are shares of a fit. Shares of the noisy readings would bias the answer low.
    rough = _OwnNoise(_terms(readout, readings, reference)[0])
    fit = GaussianNoise(rough.variance).regress(readout.design, readings)
    own_terms, shared_terms = _terms(readout, readout.design @ fit.reduction.estimate, reference)
    own, shared = _OwnNoise(own_terms), _SharedNoise(shared_terms)

    def noise() -> GaussianNoise:
        return GaussianNoise(np.maximum(own.variance, least_variance), shared.columns)

    for _ in range(_ITERATIONS):
        own.update(fit := noise().regress(readout.design, readings))
        shared.update(fit)
    return Instrument(noise(), own.named | shared.named, np.flatnonzero(own.wild > 1))


def _terms(
    readout: Readout, readings: Array, reference: Array | None
) -> tuple[dict[str, _Term], dict[str, _Term]]:
    """The errors that each reading has to itself, and those that readings share."""
    channel, pattern = readout.channel, readout.pattern
    typical = np.full(len(readings), rms(readings if reference is None else reference))
    own = {"floor": _Term(typical, 1e-3, channel), "proportional": _Term(readings, 1e-2, channel)}
    shared = {
        "channel offset": _Term(typical, 1e-3, channel),
        "common mode": _Term(_common_mode(readout, readings), 1e-3, channel),
        "channel gain": _Term(readings, 1e-2, channel, _GAIN_CEILING),
        "pattern gain": _Term(readings, 1e-2, pattern, _GAIN_CEILING),
    }
    if reference is not None:
        own["jitter"] = _Term(reference, 1e-3, channel)
        shared["channel drift"] = _Term(reference, 1e-3, channel, _GAIN_CEILING)
        shared["pattern drift"] = _Term(reference, 1e-3, pattern, _GAIN_CEILING)
    return own, shared


def _common_mode(readout: Readout, readings: Array) -> Array:
    """The voltage of each reading's electrodes above the current sink, which amplifiers leak."""
    weights = readout.protocol.weights * readout.present[..., None]
    gram = weights.swapaxes(1, 2) @ weights
    # The small ridge gives the least-norm voltages where the readings leave some open.
    gram += 1e-9 * gram.max() * np.eye(gram.shape[-1])
    table = np.nan_to_num(readout.spread(readings))[..., None]
    voltages = np.linalg.solve(gram, weights.swapaxes(1, 2) @ table)
    sink = np.maximum(-readout.protocol.currents, 0.0)[:, None]
    voltages -= sink @ voltages / np.maximum(sink.sum(axis=2, keepdims=True), np.finfo(float).tiny)
    return (np.abs(weights) @ voltages / 2)[readout.present, 0]


class _Levels:
    """The squared level of each term."""

    def __init__(self, terms: dict[str, _Term]):
        self._terms = terms
        self._squared = self._default = np.square([term.default for term in terms.values()])
        self._ceiling = np.square([term.ceiling for term in terms.values()])

    @property
    def named(self) -> dict[str, float]:
        return dict(zip(self._terms, np.sqrt(self._squared).tolist(), strict=True))

    def _match(self, squares: Array, freedom: Array) -> Array:
        """Match each term's whitened squares to its degrees of freedom. Returns new over old."""
        old, weight = self._squared, _WEIGHT_OF_DEFAULTS
        matched = (old * squares + weight * self._default) / (freedom + weight)
        self._squared = np.minimum(matched, self._ceiling)
        return self._squared / old


class _OwnNoise(_Levels):
    """Independent noise: the sum of the terms, times an excess for each channel and reading."""

    def __init__(self, terms: dict[str, _Term]):
        super().__init__(terms)
        self._sizes = np.square([term.size for term in terms.values()])
        self._channel = terms["floor"].group
        self._excess: Array = np.ones(len(self._channel))
        self.wild: Array = np.ones(len(self._channel))

    @property
    def variance(self) -> Array:
        return self._squared @ self._sizes * self._excess * self.wild

    def update(self, fit: Regression) -> None:
        freedom, squares = np.maximum(1 - fit.leverage, 1e-6), fit.residual**2
        share = self._squared[:, None] * self._sizes / (self._squared @ self._sizes)
        squares = squares * self._excess / (self._match(share @ squares, share @ freedom) @ share)
        by_channel = [np.bincount(self._channel, each) for each in (squares, freedom)]
        self._excess = _shrunk(*by_channel)[self._channel]
        surprise = squares * self.wild / (self._excess * np.maximum(freedom, 0.01))
        self.wild = np.where(surprise > _WILD**2, surprise, 1.0)


class _SharedNoise(_Levels):
    """One error for each group of each term, with an excess of its own."""

    def __init__(self, terms: dict[str, _Term]):
        super().__init__(terms)
        blocks = [
            sparse.csr_array((term.size, (np.arange(len(term.size)), term.group)))
            for term in terms.values()
        ]
        self._unit = sparse.hstack(blocks, "csr")
        self._term = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self._excess = np.ones(len(self._term))

    @property
    def columns(self) -> sparse.csr_array:
        return self._unit @ sparse.diags_array(np.sqrt(self._squared[self._term] * self._excess))

    def update(self, fit: Regression) -> None:
        errors = slice(-len(self._term), None)
        squares, freedom = fit.coefficients[errors] ** 2, 1 - np.diag(fit.covariance)[errors]
        change = self._match(np.bincount(self._term, squares), np.bincount(self._term, freedom))
        excess = _shrunk(self._excess * squares / change[self._term], freedom)
        self._excess = np.minimum(excess, (self._ceiling / self._squared)[self._term])


def _shrunk(squares: Array, freedom: Array) -> Array:
    return (squares + _TAIL) / (freedom + _TAIL)
