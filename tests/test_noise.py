"""The reduced likelihood against the plain one, and the estimated noise against the true."""

import numpy as np
import pytest
from scipy import sparse, stats
from tanks import PHANTOM

import eitbayes as eb
from eitbayes.arrays import rms
from eitbayes.linalg.packed import triangle
from eitbayes.model.likelihood import GaussianLikelihood
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout
from eitbayes.rig.electronics import estimate_instrument

PROTOCOLS = {
    "adjacent": eb.named_protocol(8, current=1e-3),
    "opposite": eb.named_protocol(8, "opposite", keep_driven=True, rotating=True),
    "trigonometric": eb.named_protocol(8, "trigonometric", "trigonometric", keep_driven=True),
}


@pytest.mark.parametrize("form", ["scalar", "diagonal", "full", "shared"])
@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_the_reduced_likelihood_is_the_density_of_all_the_readings(protocol, form):
    rng = np.random.default_rng(0)
    present = ~protocol.missing & (rng.random(protocol.shape) < 0.9)
    count = present.sum()
    variances, columns = rng.uniform(0.5, 2, count), rng.normal(size=(count, 3))
    full = np.diag(variances) + columns @ columns.T
    noise, covariance = {
        "scalar": (GaussianNoise.checked(0.7, Readout(protocol, present)), 0.7 * np.eye(count)),
        "diagonal": (
            GaussianNoise.checked(variances, Readout(protocol, present)),
            np.diag(variances),
        ),
        "full": (GaussianNoise.checked(full, Readout(protocol, present)), full),
        "shared": (GaussianNoise(variances, sparse.csr_array(columns)), full),
    }[form]
    readout, readings = Readout(protocol, present), rng.normal(size=count)
    bodies = rng.normal(size=(5, 7, 7)) / np.abs(protocol.currents).max()
    bodies += bodies.swapaxes(1, 2)
    reduction = noise.regress(readout.design, readings).reduction
    upper = triangle(bodies.shape[1])
    likelihood = GaussianLikelihood.reduced(readout, reduction, bodies[0][upper])
    residuals = readings - protocol.read(bodies + bodies[0])[:, present]
    expected = stats.multivariate_normal(cov=covariance).logpdf(residuals)
    np.testing.assert_allclose(likelihood.log_density(bodies[:, *upper]), expected, rtol=1e-9)
    np.testing.assert_allclose(noise.variance, np.diag(covariance))


def test_noise_and_gain_levels_are_recovered_without_a_model():
    recording, _ = eb.simulate(PHANTOM, "kit4", noise=0.004, gain_error=0.02, seed=3)
    present = ~recording.protocol.missing
    readings = recording.voltages[present]
    found = estimate_instrument(Readout(recording.protocol, present), readings)
    # A level that rests on n numbers has a relative standard error of 1 / sqrt(2n).
    true_noise = 0.004 * np.hypot(rms(readings), 0.1 * rms(readings))
    assert rms(np.sqrt(found.noise.own)) == pytest.approx(true_noise, rel=4 / np.sqrt(2 * 200))
    assert found.levels["pattern gain"] == pytest.approx(0.02, rel=4 / np.sqrt(2 * 79))
    assert found.levels["channel gain"] == pytest.approx(0.02, rel=4 / np.sqrt(2 * 16))


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        (0, "above zero"),
        (np.ones(5), r"found shape \(5,\)"),
        (np.triu(np.ones((40, 40))), "symmetric"),
        (np.eye(40) - 0.5, "positive definite"),
    ],
)
def test_an_impossible_covariance_is_named(covariance, message):
    with pytest.raises(eb.InputError, match=message):
        GaussianNoise.checked(
            covariance, Readout(PROTOCOLS["adjacent"], ~PROTOCOLS["adjacent"].missing)
        )
