"""There is one posterior, whatever the seed or the method, and users can add to it."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import assert_within_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from tanks import OBJECTS, SETUP, assert_objects, changed, cli

import eitbayes as eb
from eitbayes.model import modes
from eitbayes.optimise.gauss_newton import ascend, line_search

SOURCE = Path(eb.__file__).parent
MESH = eb.disc_mesh(0.1, 45.0 * np.arange(8), 0.03, depth=0.05, refinement=0.4)
PROTOCOL = eb.named_protocol(8, current=1e-3)
TAKEN = ~PROTOCOL.missing
MODEL = eb.ForwardModel(MESH, PROTOCOL, 0.01)
UNIT = MODEL.voltages(np.ones(len(MESH.cells)))
SD = 0.02 * np.abs(UNIT[TAKEN])
READINGS = 1.1 * UNIT[TAKEN] - 4e-4 + SD * np.random.default_rng(0).normal(size=40)
SMALL = {"data": READINGS, "setup": MESH, "protocol": PROTOCOL, "noise": SD**2}


@pytest.mark.parametrize("prior", ["smooth", "anomaly", "inclusions"])
def test_the_posterior_is_its_likelihood_times_its_prior(recordings, prior):
    data, water = recordings
    posterior = eb.posterior(data, reference=water, prior=prior)
    positions = posterior.initial_positions(6).reshape(2, 3, -1)
    parts = posterior.log_likelihood(positions) + posterior.log_prior(positions)
    np.testing.assert_allclose(parts, posterior.log_density(positions), rtol=1e-12)
    assert len(set(posterior.names)) == posterior.size
    assert posterior.voltages(positions).shape == (2, 3, 16, 16)
    result = eb.reconstruct(data, reference=water, prior=prior, method="map")
    residual = data.voltages - posterior.voltages(posterior.mode)
    # The position of a mode on a bound lies just inside it.
    np.testing.assert_allclose(residual, result.arrays("fit", "residual")[0], atol=2e-5)


def test_every_seed_samples_the_density_that_posterior_gives(recordings):
    model = {"data": recordings[0], "reference": recordings[1], "prior": "inclusions"}
    posterior = eb.posterior(**model)
    positions = posterior.initial_positions(8)
    for seed in (0, 1):
        result = eb.reconstruct(**model, seed=seed, chains=4, draws=8)
        sampled = result.noise.fit.posterior.log_density(positions)
        np.testing.assert_array_equal(sampled, posterior.log_density(positions))


@pytest.mark.parametrize("prior", ["anomaly", "inclusions"])
def test_the_reports_error_bars_are_the_likelihoods(recordings, prior):
    result = eb.reconstruct(recordings[0], reference=recordings[1], prior=prior, method="map")
    errors, weights = result.noise.fit.errors, result.noise.fit.posterior.likelihood.weights
    # The likelihood whitens the reduced errors, so their covariance follows from its weights.
    root = np.linalg.inv(weights @ np.linalg.pinv(errors.readout.projection))
    terms = errors.readout.design @ (root @ root.T - errors.noise_alone.covariance)
    variance = errors.instrument.noise.variance + np.diag(terms @ errors.readout.design.T)
    sd = result.arrays("fit", "error_sd")[0]
    np.testing.assert_allclose(sd[~np.isnan(sd)], np.sqrt(variance), rtol=1e-6)


def test_a_frozen_map_is_the_mode_of_a_box(recordings, result):
    """Steps that cannot leave a bound again stall 60 below it."""
    model = {"reference": recordings[1], "prior": "positive", "noise": result.noise}
    fit = eb.posterior(recordings[0], **model).noise.fit
    posterior = fit.posterior

    def cost(theta):
        tangent = posterior.predictor.linearise(theta)
        return -posterior.log_joint(theta[None])[0], -posterior.expand(tangent)[0]

    bounds = optimize.Bounds(posterior.box.low, posterior.box.high)
    best = optimize.minimize(cost, fit.mode, jac=True, bounds=bounds, options={"maxiter": 200})
    assert fit.modes[0].settled
    assert cost(fit.mode)[0] < best.fun + 0.5


@given(seed=st.integers(0, 1000))
def test_a_step_reaches_the_top_of_a_quadratic_within_bounds(seed):
    rng, low, high = np.random.default_rng(seed), np.full(8, -1.0), np.ones(8)
    matrix, target = 100 * rng.normal(size=(12, 8)), 300 * rng.normal(size=12)

    def height(points):
        return -np.sum((points @ matrix.T - target) ** 2, axis=1) / 2

    def expand(point):
        return (target - matrix @ point) @ matrix, matrix.T @ matrix

    step = next(ascend(height, expand, rng.choice([-1.0, 1.0], 8), line_search(low, high)))
    exact = optimize.lsq_linear(matrix, target, (low, high), method="bvls").x
    np.testing.assert_allclose(step.point, exact, atol=1e-3)


def test_annealing_that_is_still_rising_has_not_settled(monkeypatch):
    class Blind(eb.Parameterisation):
        def conductivity(self, theta):
            return theta * np.ones(len(MESH.cells))

    prior = eb.Prior(Blind(eb.cell_basis(MESH), [3.0], 0.1, 5), [eb.bounds(1.5, 5)])
    model = SMALL | {"prior": prior, "noise": 400 * SD**2, "contact_impedance": 0.01}
    found = eb.reconstruct(**model, method="map")
    assert found.converged is None
    assert found.at([0, 0])["map"] == pytest.approx(1.5, rel=1e-3)
    monkeypatch.setattr(modes, "anneal", lambda target, start, metric, rng: start - 0.05)
    posterior = eb.posterior(**model).noise.fit.posterior
    assert not modes._annealed(posterior, modes.Mode(np.array([4.0]), -np.inf)).settled


@pytest.mark.parametrize("count", [12, 13])
def test_a_prior_is_too_simple_whatever_its_size(recordings, count):
    basis = eb.cell_basis(recordings[0].mesh)
    ring = np.floor(np.linalg.norm(basis.points, axis=1) / 0.1 * count)
    prior = eb.Prior(eb.Span(basis, ring == np.arange(count)[:, None], 0.05, 5))
    result = eb.reconstruct(recordings[0], reference=recordings[1], prior=prior, method="map")
    assert "too simple" in " ".join(result.summary["warnings"])


def offset_map(with_gradient):
    def voltages(sigma, nuisance):
        return MODEL.voltages(sigma) - nuisance[:, :, None]

    def pullback(sigma, nuisance, weights):
        return MODEL.gradient(sigma, weights), -weights.sum(axis=(1, 2))[:, None]

    return eb.ForwardMap(voltages, pullback if with_gradient else None)


def own_map(forward):
    prior = eb.Prior(eb.Span(eb.cell_basis(MESH), [np.ones(len(MESH.cells))], 0.7, 1.2))
    return {"prior": prior, "forward": forward, "unknowns": [eb.Unknown("offset", 3e-4, 0, 1e-3)]}


@pytest.mark.parametrize("with_gradient", [True, False])
def test_a_forward_map_with_an_unknown_matches_quadrature(with_gradient):
    result = eb.reconstruct(**SMALL, **own_map(offset_map(with_gradient)), draws=1500)
    assert result.settings["sampler_tuning"]["name"] == ("hmc" if with_gradient else "random-walk")
    sigma, offset = np.linspace(0.7, 1.2, 500), np.linspace(0, 1e-3, 500)
    clean = MODEL.voltages(sigma[:, None] * np.ones(len(MESH.cells)))[:, TAKEN]
    log_weight = stats.norm.logpdf(READINGS, clean[:, None] - offset[:, None], SD).sum(axis=2)
    weight = np.exp(log_weight - log_weight.max())
    exact = np.array([weight.sum(axis=1) @ sigma, weight.sum(axis=0) @ offset]) / weight.sum()
    draws = np.stack([result.draws([0, 0])[..., 0], result.arrays("posterior", "offset")[0]], -1)
    assert_within_error(draws, exact)
    with pytest.raises(AssertionError, match="a mean is wrong"):
        assert_within_error(draws, exact + 0.3 * draws.std(axis=(0, 1)))


class Offset(eb.ErrorTerm):
    name = "offset"

    def mean(self, linearisation):
        return np.full(40, -3e-4)

    def covariance(self, linearisation):
        return np.full((40, 40), 2e-4**2)


def test_an_error_term_enters_with_its_mean_and_covariance():
    posterior = eb.posterior(**SMALL, prior="uniform", errors=[Offset()])
    positions = posterior.initial_positions(5)
    noise = stats.multivariate_normal(np.full(40, -3e-4), np.diag(SD**2) + 2e-4**2)
    exact = noise.logpdf(READINGS - posterior.voltages(positions)[:, TAKEN])
    np.testing.assert_allclose(posterior.log_likelihood(positions), exact, rtol=1e-9)


def test_the_level_of_an_error_term_is_fitted():
    class Jitter(eb.ErrorTerm):
        name, level = "jitter", eb.Level(1e-4, 0.5, 1.0)

        def columns(self, linearisation):
            return np.diag(linearisation.voltages)

    voltages = eb.simulate({"background": 0.5}, SETUP, noise=0)[0].voltages
    voltages *= np.random.default_rng(0).normal(1, 0.03, voltages.shape)
    result = eb.reconstruct(
        voltages, SETUP, prior="uniform", noise=1e-14, errors=[Jitter()], method="map"
    )
    level = result.settings["model_error_levels"]["jitter"]
    assert level == pytest.approx(0.03, rel=4 / np.sqrt(2 * 208))


class WrongGain(eb.Unknown):
    def apply(self, theta, body):
        return body._replace(scale=body.scale + 0.1 * theta), lambda by: (0.2 * by.scale, by)


class WrongSize(Offset):
    def mean(self, linearisation):
        return np.zeros(3)


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"unknowns": [WrongGain("gain")]}, "gradient by gain does not match"),
        ({"unknowns": eb.Unknown("gain")}, "expected a list of eb.Unknown"),
        ({"unknowns": [eb.Unknown("background")]}, "new, distinct names"),
        ({"errors": [WrongSize()]}, "cover the 40 readings"),
        ({"errors": [Offset(), Offset()]}, "distinct names"),
        (own_map(offset_map(True)) | {"noise": None}, "needs stated noise"),
        (own_map(eb.ForwardMap(lambda sigma, nuisance: sigma)), "expected voltages of shape"),
    ],
)
def test_a_wrong_part_is_named(parts, words):
    with pytest.raises(eb.InputError, match=words):
        eb.posterior(**SMALL | {"prior": "uniform"} | parts)


def test_a_result_that_does_not_fit_is_shown_only_on_request(rig, recordings):
    swapped = changed(electrodes={"wiring": [1, 2, 3, 4, 6, 5, *range(7, 17)]})
    model = {"data": "data.npy", "setup": swapped, "reference": "water.npy", "method": "laplace"}
    assert not eb.reconstruct(**model).has_draws
    shown = eb.reconstruct(**model, anyway=True)
    assert not shown.has_answer
    assert shown.objects == []
    assert "does not fit" in shown.images(16)["caveat"]
    assert shown.at([centre for _, centre in OBJECTS])["labels"].tolist() == [2, 1]
    shown.save("o")
    assert shown.caveat in Path("o/report.html").read_text("utf-8")
    assert cli("export o images.npz").exit_code == 4
    assert_objects(eb.reconstruct(**model | {"setup": SETUP}, anyway=True).objects, OBJECTS, 0.01)


def test_no_file_name_means_two_things():
    names = Counter(each.name for each in SOURCE.rglob("*.py") if each.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_outside_the_priors_asks_for_their_kind():
    asking = re.compile(
        r"Inclusions|Anomaly\b|EdgeField|inclusion_outline"
        r"|(==|!=|\bin) \(?[\"'](smooth|edges|inclusions|anomaly|positive)[\"']"
    )
    files = [each for each in SOURCE.rglob("*.[ph][yt]*") if each.suffix in (".py", ".html")]
    found = [
        f"{each.name}: {line}"
        for each in files
        if "priors" not in each.parts
        for line in each.read_text("utf-8").splitlines()
        if asking.search(line) and "estimate_with" not in line and "Anomaly's" not in line
    ]
    assert found == []
