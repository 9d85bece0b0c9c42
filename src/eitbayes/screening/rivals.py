"""How well rival explanations predict the readings, whatever the body.

Each is a Gaussian linear model of the readings' logs, and is scored by its evidence. The body is
the default smooth prior, linearised about a uniform one, with an amplitude that is fitted.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.linalg.packed import unpack
from eitbayes.model.predictor import Predictor
from eitbayes.model.prior import Prior
from eitbayes.model.readout import Readout, channel_of
from eitbayes.priors.settings import PriorSettings
from eitbayes.rig.contacts import Contacts, typical_contacts
from eitbayes.screening.uniform_body import BETTER, DECISIVE, LARGEST_LOSS, Comparison, floor_of

_SIGNAL_TO_NOISE = np.geomspace(1e-2, 1e8, 41)[:, None]  # in variance, of the strongest direction


def prediction_error(values: Array, columns: Array) -> Array:
    """The typical error in predicting each of `values` (..., n) from those before it.

    It is exp(−log evidence / n), up to a constant, for values ~ N(0, a² C Cᵀ + s² I) with the
    `columns` C (n, k), and the best a and s.
    """
    strengths, directions = np.linalg.eigh(columns.T @ columns)
    ratios, count = _SIGNAL_TO_NOISE / strengths[-1], values.shape[-1]
    gains = 1 + ratios * np.maximum(strengths, 0)
    explained = (values @ columns @ directions) ** 2 @ (ratios / gains).T
    left = np.maximum(np.sum(values**2, axis=-1, keepdims=True) - explained, 1e-30)
    return np.asarray(np.sqrt(left / count * np.exp(np.log(gains).sum(axis=1) / count)).min(-1))


def log_change(voltages: Array, reference: Array) -> Array:
    """log |voltages / reference| less its median, in which gains cancel. NaN where either is 0."""
    with np.errstate(all="ignore"):
        logs = np.log(np.abs(voltages / reference))
    known = np.isfinite(logs)
    logs = np.where(known, logs - (np.median(logs[known]) if known.any() else 0.0), np.nan)
    return np.clip(logs, -LARGEST_LOSS, LARGEST_LOSS)


def change_error(change: Array, mesh: Mesh, protocol: Protocol) -> float:
    """The `prediction_error` of a `log_change` (patterns, readings), by a change of the body."""
    used = _undriven(change, protocol)
    return float(prediction_error(change[used], log_slopes(mesh, protocol, used)))


def is_out_of_place(change: Array, mesh: Mesh, protocol: Protocol, uniform: Comparison) -> bool:
    """Whether reciprocity alone, which holds under any wiring, predicts far better than a body."""
    used = _undriven(change, protocol)
    reciprocal = Readout(protocol, used).design.toarray() * np.sign(uniform.predicted[used, None])
    error = float(prediction_error(change[used], reciprocal))
    return error < BETTER * change_error(change, mesh, protocol)


def is_noise(
    voltages: Array, mesh: Mesh, protocol: Protocol, uniform: Comparison, change: Array | None
) -> bool:
    """Whether nothing predicts the readings decisively better than an offset for each channel."""
    used = ~np.isnan(voltages) & ~protocol.missing
    floor, channel = floor_of(voltages[used]) or 1.0, channel_of(protocol.weights[used])
    logs, offsets = np.arcsinh(voltages[used] / floor), np.eye(channel.max() + 1)[channel]
    of_noise = prediction_error(logs - logs.mean(), offsets)

    def shares_left() -> Iterator[Array]:
        reciprocal = Readout(protocol, used).design.toarray()
        yield prediction_error(logs - logs.mean(), reciprocal) / of_noise
        excess = logs - np.arcsinh(uniform.predicted[used] / floor)
        yield prediction_error(excess, log_slopes(mesh, protocol, used)) / of_noise
        if change is not None:  # Another recording may share any gains.
            alone = np.nan_to_num(log_change(voltages[used], np.ones(1)))
            yield change_error(change, mesh, protocol) / prediction_error(alone, offsets)

    return all(each > np.exp(-DECISIVE / len(logs)) for each in shares_left())


def log_slopes(mesh: Mesh, protocol: Protocol, used: Mask) -> Array:
    """(used readings, modes): the share by which each mode of the body changes each reading."""
    readings = protocol.read(_uniform_and_slopes(mesh.coarse))[:, used]
    uniform, slopes = readings[0], readings[1:]
    return np.asarray(slopes * uniform / (uniform**2 + floor_of(uniform) ** 2)).T


def _undriven(change: Array, protocol: Protocol) -> Mask:
    """The readings that are known, without the driven ones unless there are no others."""
    known = ~np.isnan(change) & ~protocol.missing
    return known & ~protocol.driven if (known & ~protocol.driven).any() else known


@lru_cache(maxsize=1)
def _uniform_and_slopes(mesh: Mesh) -> Array:
    """(1 + modes, L − 1, L − 1): a uniform body's resistance, and then its slopes."""
    field = PriorSettings().unit_field(mesh, 1.0)[0]
    contacts = Contacts.of(mesh, 1.0, typical_contacts(mesh, 1.0))
    predictor = Predictor(mesh, Prior(field), [contacts])
    tangent = predictor.linearise(predictor.start)
    return unpack(np.vstack([tangent.predicted, tangent.jacobian.T]))
