"""Priors, their gradients and their draws; and the checks on a user's own."""

import numpy as np
import pytest
from custom_prior import Layers
from harness import assert_within_error
from tanks import OBJECTS, SETUP, assert_objects, changed

import eitbayes as eb
from eitbayes.model.prior_check import check_prior

RIGHT_HALF = {"shape": "polygon", "corners": [[0, -1], [1, -1], [1, 1], [0, 1]]}
SETTINGS = {
    "smooth": {},
    "bounded": {"bounds": [0.2, 1.5], "spacing": 0.025},
    "region": {"region": RIGHT_HALF, "background": 0.5},
    "sized": {"anomaly_size": 0.003, "spacing": 0.025},
    "positive": {"kind": "positive"},
    "anomaly": {"kind": "anomaly"},
    "uniform": {"kind": "uniform"},
}


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize("prior", SETTINGS.values(), ids=SETTINGS)
def test_the_posterior_gradient_matches_finite_differences(recordings, prior, with_reference):
    data, water = recordings
    posterior = eb.posterior(data, reference=water if with_reference else None, prior=prior)
    positions = posterior.initial_positions(3)
    steps = 1e-5 * (posterior.initial_positions(3, seed=1) - posterior.mode)
    before = posterior.solves
    value, gradient = posterior.log_density_and_gradient(positions)
    np.testing.assert_allclose(posterior.log_density(positions), value, rtol=1e-12)
    rise = posterior.log_density(positions + steps) - posterior.log_density(positions - steps)
    np.testing.assert_allclose(np.sum(gradient * steps, axis=1), rise / 2, rtol=1e-3)
    assert posterior.solves == before + 12
    assert posterior.conductivity(positions).shape == (3, len(data.mesh.cells))


@pytest.mark.parametrize("bounds", [None, [1e-3, 1e3]], ids=["modes", "box"])
def test_the_smooth_prior_has_its_stated_length_and_contrast(bounds):
    prior = {"length": 0.05, "contrast": 2.0, "background": 1.0, "spacing": 0.025}
    found = eb.prior_draws(SETUP, prior | ({"bounds": bounds} if bounds else {}), count=1600)
    nodes = found.basis.points
    first, second = (
        np.linalg.norm(nodes, axis=1).argmin(),
        np.abs(np.hypot(*nodes.T) - 0.05).argmin(),
    )
    a, b = np.log(found.variables["conductivity"][:, [first, second]]).T / np.log(2)
    correlation = (1 + np.sqrt(3)) * np.exp(-np.sqrt(3))
    assert_within_error(np.column_stack([a, a * a, a * b]).reshape(16, 100, 3), [0, 1, correlation])


def test_a_size_preference_sets_the_anomalous_area():
    def area(size):
        found = eb.prior_draws(
            SETUP, {"anomaly_size": size, "background": 1.0, "spacing": 0.03, "contrast": 1.5}, 200
        )
        return (
            np.pi
            * 0.1**2
            * np.mean(np.abs(np.log(found.variables["conductivity_at_probes"])) > np.log(1.5))
        )

    assert area(0.002) < 0.5 * area(0.015)


def test_tight_bounds_hold_without_clipping(recordings):
    result = eb.reconstruct(
        recordings[0], reference=recordings[1], prior={"bounds": [0.2, 1.5], "spacing": 0.035}
    )
    assert result.converged
    draws = result.pooled("conductivity")
    assert 0.2 < draws.min() < 0.201
    assert 1.49 < draws.max() < 1.5
    assert_objects(result.objects, OBJECTS, within=0.01)


def test_outside_its_region_the_body_is_the_known_background():
    draws = eb.prior_draws(SETUP, SETTINGS["region"], count=20).draws([[-0.001, 0.02], [0.05, 0]])
    np.testing.assert_allclose(draws[:, 0], 0.5)
    assert draws[:, 1].std() > 0.1


@pytest.fixture(scope="module")
def rod():
    shape = {"shape": "circle", "centre": [0.04, -0.03], "radius": 0.01, "conductivity": 2.5}
    return eb.simulate({"background": 0.5, "shapes": [shape]}, SETUP, noise=0.002, gain_error=0.01)


def test_a_small_anomaly_is_found_within_its_errors(rod):
    result = eb.reconstruct(rod[0], reference=rod[1], prior="anomaly")
    assert_objects(result.objects, [("conductive", (0.04, -0.03))], within=0.002)
    draws = np.column_stack([result.pooled("anomaly_centre"), result.pooled("anomaly_radius")])
    assert (np.abs(draws.mean(axis=0) - [0.04, -0.03, 0.01]) < 4 * draws.std(axis=0)).all()
    low, high = result.summary["anomaly"]["conductivity_interval"]
    assert low < 2.5 < high
    assert (
        result.objects[0]["size_interval"][0]
        < np.pi * 0.01**2
        < result.objects[0]["size_interval"][1]
    )
    assert len(eb.figures.pairs(result).child_axes) == 10


@pytest.mark.slow
def test_the_evidence_tells_an_anomaly_from_none(rod):
    setup = changed(body={"refinement": 0.5}, electrodes={"contact_impedance": 0.001})
    water_again = eb.simulate({"background": 0.5}, SETUP, noise=0.002, gain_error=0.01, seed=0)[
        0
    ].voltages
    assert eb.compare(rod[0].voltages, setup, rod[1].voltages)["anomaly"].probability > 0.999
    assert eb.compare(water_again, setup, rod[1].voltages)["uniform"].probability > 0.5


@pytest.mark.parametrize("prior", ["uniform", "anomaly", "inclusions"])
def test_frozen_noise_is_the_same_under_another_prior(result, recordings, prior):
    other = eb.reconstruct(
        recordings[0], reference=recordings[1], prior=prior, noise=result.noise, method="map"
    )
    np.testing.assert_array_equal(other.arrays("fit", "error_sd"), result.arrays("fit", "error_sd"))
    weights = (each.noise.fit.posterior.likelihood.weights for each in (other, result))
    np.testing.assert_array_equal(*weights)
    with pytest.raises(eb.InputError, match="another recording"):
        eb.reconstruct(recordings[0], noise=result.noise)


def test_an_image_has_no_maximum_likelihood(recordings):
    with pytest.raises(eb.InputError, match="do not determine"):
        eb.reconstruct(recordings[0], method="ml")


@pytest.mark.parametrize("sampler", ["importance", "rejection", "smc"])
def test_a_sampler_that_cannot_cope_gives_no_answer(recordings, sampler):
    result = eb.reconstruct(recordings[0], sampler=sampler)
    assert result.converged is False
    assert not result.has_draws
    assert "cannot cope" in result.summary["warnings"][0]


class WrongPullback(Layers):
    def pullback(self, theta, sigma, weights):
        return super().pullback(theta, sigma, weights) * [1, 1, 1.1]


class WrongDensity(Layers):
    def log_density(self, theta):
        return -0.5 * (theta[:, 0] / 0.02) ** 2

    def log_density_gradient(self, theta):
        return -theta * [1 / 0.02, 0, 0]


class Unbatched(Layers):
    def conductivity(self, theta):
        return super().conductivity(theta)[0]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (WrongPullback, "pullback is wrong. For parameter 2"),
        (WrongDensity, "log_density_gradient is wrong. For parameter 0"),
        (Unbatched, "expected conductivity to give shape"),
    ],
)
def test_a_wrong_prior_is_caught(recordings, own, message):
    with pytest.raises(eb.InputError, match=message):
        check_prior(eb.Prior(own(recordings[0].mesh)))


def test_a_prior_with_no_gradient_is_annealed_to_its_map():
    class Sharp(eb.Parameterisation):
        def conductivity(self, theta):
            return np.where(self.basis.points[:, 1] > theta[:, :1], theta[:, 1:], 0.5)

    top = {
        "shape": "polygon",
        "corners": [[-1, 0.03], [1, 0.03], [1, 1], [-1, 1]],
        "conductivity": 0.2,
    }
    data, _ = eb.simulate({"background": 0.5, "shapes": [top]}, SETUP)
    prior = eb.Prior(Sharp(eb.cell_basis(data.mesh), [0, 0.5], [-0.09, 0.05], [0.09, 2]))
    found = eb.reconstruct(data, prior=prior, method="map").arrays("map", "parameters")[0]
    assert found == pytest.approx([0.03, 0.2], rel=0.15)


def test_a_factor_of_ones_own():
    class Edges(eb.Factor):
        """A Laplace density on the jump between two coefficients, slightly rounded."""

        def log_density(self, sigma):
            return -np.hypot(sigma[:, 0] - sigma[:, 1], 1e-3) / 0.02

        def gradient(self, sigma):
            jump = sigma[:, :1] - sigma[:, 1:]
            return -jump / np.hypot(jump, 1e-3) / 0.02 * [1, -1]

    halves = eb.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], [[[0, 3]], [[1, 2]]])
    prior = eb.Prior(eb.Coefficients(eb.cell_basis(halves), 1, 3), [Edges()])
    jumps = np.diff(eb.prior_draws(halves, prior, 3200).variables["conductivity"]).reshape(
        16, -1, 1
    )
    grid = np.linspace(-2, 2, 100_001)
    density = np.exp(-np.hypot(grid, 1e-3) / 0.02) * (2 - np.abs(grid))
    assert_within_error(np.abs(jumps), np.average(np.abs(grid), weights=density))


@pytest.mark.parametrize("with_reference", [False, True])
def test_one_anomaly_does_not_pass_for_two_objects(recordings, with_reference):
    data, water = recordings
    result = eb.reconstruct(data, reference=water if with_reference else None, prior="anomaly")
    assert not result.fits
    assert "too simple" in " ".join(result.summary["warnings"])
