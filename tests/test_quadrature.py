"""An EIT problem of two unknowns, against dense quadrature and a plain optimiser."""

from functools import cache

import numpy as np
import pytest
from harness import assert_within_error
from scipy import optimize, stats
from scipy.special import gammaln, logsumexp, softmax

import eitbayes as eb
from eitbayes.inference.samplers import SAMPLERS

MESH = eb.disc_mesh(0.1, 45.0 * np.arange(8), 0.03, depth=0.05, refinement=0.4)
PROTOCOL = eb.named_protocol(8, current=1e-3)
TAKEN = ~PROTOCOL.missing
LINEAR, QUADRATIC = (eb.ForwardModel(MESH, PROTOCOL, 0.01, order) for order in (1, 2))
INNER = np.linalg.norm(MESH.cell_centres - [0.02, 0.01], axis=1) < 0.035
FIELDS = np.array([INNER, ~INNER], dtype=float)
LOW, HIGH = np.array([0.2, 0.8]), np.array([4.0, 1.3])
POINTS = [[0.02, 0.01], [-0.06, -0.03]]  # one in each field

CLEAN = QUADRATIC.voltages([2.5, 1.0] @ FIELDS)[TAKEN]
_rng = np.random.default_rng(0)
_shared = _rng.normal(size=(40, 3)) * 0.05 * CLEAN[:, None]
COVARIANCE = np.diag((0.1 * CLEAN) ** 2) + _shared @ _shared.T
READINGS = CLEAN + _rng.multivariate_normal(np.zeros(40), COVARIANCE)
SD = np.sqrt(np.diag(COVARIANCE))
PRECISION = np.linalg.inv(COVARIANCE)


def span(*factors):
    return eb.Prior(eb.Span(eb.cell_basis(MESH), FIELDS, LOW, HIGH), factors)


def model(prior=None, noise=COVARIANCE):
    return {
        "data": READINGS, "setup": MESH, "protocol": PROTOCOL, "contact_impedance": 0.01,
        "prior": prior or span(), "noise": noise,
    }  # fmt: skip


@cache
def grid():
    """The middles (points, 2) of a fine grid over the box, and the linear elements' readings."""
    shares = (np.indices((160, 160)).reshape(2, -1).T + 0.5) / 160
    points = LOW + (HIGH - LOW) * shares
    return points, LINEAR.voltages(points @ FIELDS)[:, TAKEN]


def quadrature(mode, log_noise_density=None, allowed=None):
    """The mean, the variance and the log evidence, with the mesh corrected at `mode`."""
    points, readings = grid()
    correction = (QUADRATIC.voltages(mode @ FIELDS) - LINEAR.voltages(mode @ FIELDS))[TAKEN]
    keep = np.ones(len(points), dtype=bool) if allowed is None else allowed(points)
    density = log_noise_density or stats.multivariate_normal(cov=COVARIANCE).logpdf
    log_likelihood = density(READINGS - readings[keep] - correction)
    weights = softmax(log_likelihood)
    mean = weights @ points[keep]
    return (
        mean,
        weights @ (points[keep] - mean) ** 2,
        logsumexp(log_likelihood) - np.log(keep.sum()),
    )


def sample(prior=None, noise=COVARIANCE, sampler=None):
    """With enough draws to pin the variances too."""
    exact_gradient = not isinstance(noise, eb.NoiseDensity) or noise.gradient
    draws = 400 if sampler in (None, "hmc") and exact_gradient else 2000
    return eb.reconstruct(**model(prior, noise), sampler=sampler, draws=draws)


def mode_of(result):
    return result.at(POINTS)["map"]


def assert_matches(result, **changes):
    mean, variance, _ = quadrature(mode_of(result), **changes)
    draws = result.draws(POINTS)
    assert ((draws >= LOW) & (draws <= HIGH)).all()
    assert_within_error(np.concatenate([draws, (draws - mean) ** 2], axis=2), np.r_[mean, variance])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_matches_quadrature(sampler):
    assert_matches(sample(sampler=sampler))


def test_quadrature_rejects_twice_the_noise_variance():
    with pytest.raises(AssertionError, match="a mean is wrong"):
        assert_matches(sample(noise=2 * COVARIANCE))


def test_a_predicate_holds_exactly_and_the_evidence_allows_for_it():
    prior = span(eb.Constraint(lambda sigma: sigma[:, INNER.argmax()] < 2.1))
    result = sample(prior)
    assert result.draws(POINTS)[..., 0].max() < 2.1
    assert mode_of(result)[0] == pytest.approx(2.1, abs=0.01)
    assert_matches(result, allowed=lambda points: points[:, 0] < 2.1)
    value, error = eb.posterior(**model(prior)).log_evidence()
    assert (
        abs(value - quadrature(mode_of(result), allowed=lambda p: p[:, 0] < 2.1)[2])
        < 4 * error
        < 0.3
    )


def test_the_evidence_matches_quadrature():
    value, error = eb.posterior(**model()).log_evidence()
    exact = quadrature(mode_of(eb.reconstruct(**model(), method="map")))[2]
    assert abs(value - exact) < 4 * error < 0.3


@pytest.mark.parametrize("with_gradient", [True, False])
def test_a_noise_density_of_ones_own(with_gradient):
    def log_density(noise):
        return -2 * np.log1p((noise / SD) ** 2 / 3).sum(axis=1)

    gradient = (lambda noise: -4 * noise / (3 * SD**2 + noise**2)) if with_gradient else None
    result = sample(noise=eb.NoiseDensity(log_density, SD, gradient))
    assert result.settings["sampler_tuning"]["name"] == ("hmc" if with_gradient else "random-walk")
    assert_matches(result, log_noise_density=log_density)


def test_an_unknown_noise_level_is_integrated_out():
    def log_density(noise):
        return gammaln(20) - 20 * np.log(np.sum(noise @ PRECISION * noise, axis=1))

    result = sample(noise=eb.Noise(COVARIANCE / 400, unknown_scale=True))
    assert_matches(result, log_noise_density=log_density)


def test_any_function_has_a_mean_with_its_error():
    result = eb.reconstruct(**model())
    value, error = result.expectation(lambda sigma: sigma[0] - sigma[1], POINTS)
    assert abs(value + np.diff(quadrature(mode_of(result))[0])[0]) < 4 * error < 0.2


def minimise(weights, penalty=lambda theta: 0.0):
    def objective(theta):
        residual = QUADRATIC.voltages(theta @ FIELDS)[TAKEN] - READINGS
        return residual @ weights @ residual + penalty(theta)

    return optimize.minimize(objective, [1, 1], bounds=np.column_stack([LOW, HIGH]), tol=1e-12).x


def test_least_squares_with_half_the_precision_is_the_map():
    mode = mode_of(eb.reconstruct(**model(), method="map"))
    fitted = mode_of(
        eb.reconstruct(**model(noise=SD**2), method="least-squares", weights=PRECISION / 2)
    )
    sd = np.sqrt(quadrature(mode)[1])
    assert (np.abs(fitted - mode) < 0.02 * sd).all()
    assert (np.abs(minimise(PRECISION / 2) - mode) < 0.05 * sd).all()
    assert (np.abs(mode_of(eb.reconstruct(**model(), method="ml")) - mode) < 0.02 * sd).all()
    ordinary = mode_of(eb.reconstruct(**model(), method="least-squares"))
    assert (np.abs(minimise(np.eye(40) / SD.mean() ** 2) - ordinary) < 0.05 * sd).all()
    assert (np.abs(ordinary - mode) > 0.1 * sd).any()


def test_regularised_least_squares():
    penalty = eb.Penalty(eb.cell_basis(MESH), 0.5, centre=1.0)
    found = eb.reconstruct(
        **model(), method="least-squares", weights=PRECISION / 2, penalty=penalty
    )
    expected = minimise(PRECISION / 2, lambda theta: np.sum((0.5 * (theta @ FIELDS - 1)) ** 2))
    assert mode_of(found) == pytest.approx(expected, abs=0.01)
    assert expected[0] < minimise(PRECISION / 2)[0] - 0.2
