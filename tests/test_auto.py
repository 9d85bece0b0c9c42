"""The default prior: the readings choose among rivals, whose draws mix where that is close."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from tanks import PLAIN_SETUP, assert_objects, changed
from test_inclusions import CIRCLE, FINE, MESH, PROTOCOL

import eitbayes as eb
from eitbayes.geometry.outlines import moments
from eitbayes.inference import model_choice
from eitbayes.inference.prior_draws import draw_prior
from eitbayes.model.segmentation import segment
from eitbayes.priors.layers import Layers
from eitbayes.study.assumptions import prior_settings
from eitbayes.study.setups import as_setup, mesh_of

EIGHT = changed(PLAIN_SETUP, electrodes={"count": 8, "width": 0.03}, body={"refinement": 0.6})
R, C = "resistive", "conductive"


def disc(centre, radius, conductivity):
    return {"shape": "circle", "centre": centre, "radius": radius, "conductivity": conductivity}


def run(shapes, setup=PLAIN_SETUP, noise=0.002, **options):
    data, water = eb.simulate({"background": 0.5, "shapes": shapes}, setup, noise=noise, seed=3)
    return eb.reconstruct(data, reference=water, **options)


def within(value, interval):
    return interval[0] < value < interval[1]


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (None, "auto"),
        ({}, "auto"),
        ({"length": 0.03}, "smooth"),
        ({"object_factor": 2}, "smooth"),
        ({"object_size": 1e-3}, "inclusions"),
        ({"layers": 3}, "layers"),
        ({"kind": "auto", "length": 0.03}, "auto"),
    ],
)
def test_a_stated_key_selects_its_kind(table, kind):
    assert prior_settings(as_setup(PLAIN_SETUP), table).kind == kind
    assert as_setup(PLAIN_SETUP | {"prior": table or {}}).prior.kind == kind


def test_a_weak_object_has_its_size_and_conductivity_by_default(tmp_path):
    result = run([disc([0.03, -0.02], 0.035, 0.4)])
    assert result.converged
    assert result.summary["prior"]["inclusions"] == 1
    assert_objects(result.objects, [(R, (0.03, -0.02))], within=0.003)
    assert within(np.pi * 0.035**2, result.objects[0]["size_interval"])
    assert within(0.4, result.objects[0]["conductivity_interval"])
    assert "chose the prior inclusions" in result.page()
    result.save(tmp_path)
    stored = eb.Result.open(tmp_path).at([[0.03, -0.02], [-0.05, 0.05]])
    assert list(stored["labels"]) == [1, 0]
    assert stored["mean"] == pytest.approx([0.4, 0.5], rel=0.05)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([], []),
        ([disc([0, 0], 0.07, 0.005)], [(R, (0, 0))]),
        (
            [disc([-0.02, 0], 0.052, 1.2), disc([-0.03, 0.005], 0.024, 0.02)],
            [(C, (-0.02, 0)), (R, (-0.03, 0.005))],
        ),
    ],
    ids=["water", "most of the body", "nested"],
)
def test_the_map_lists_the_true_objects(shapes, expected):
    result = run(shapes, method="map")
    assert_objects(result.objects, expected, within=0.008)
    assert result.arrays("map", "background")[0] == pytest.approx(0.5, rel=0.02)


def test_a_layer_is_chosen_and_covered():
    corners = [[-0.2, 0.02], [0.2, 0.06], [0.2, 0.2], [-0.2, 0.2]]
    result = run([{"shape": "polygon", "corners": corners, "conductivity": 1.5}])
    assert result.converged
    assert result.summary["prior"]["2 layers"] == 1
    found = result.at([[0.0, 0.05], [0.04, 0.08], [0.0, 0.03], [0.0, -0.06]])
    assert found["mean"] == pytest.approx([1.5, 1.5, 0.5, 0.5], rel=0.04)
    assert [each["kind"] for each in result.objects] == [C]
    assert "2 layers" in result.page()


def test_a_smooth_body_gets_a_field_that_covers_it():
    fine = mesh_of(as_setup(changed(PLAIN_SETUP, body={"refinement": 1.7})))
    model = eb.ForwardModel(fine, eb.named_protocol(16, current=1e-3), 1e-3, order=2)

    def truth(points):
        return 0.5 * np.exp(0.4 * np.sin(25 * points[:, 0] + 1) * np.cos(18 * points[:, 1]))

    both = model.voltages([truth(fine.cell_centres), np.full(len(fine.cells), 0.5)])
    both *= 1 + 0.003 * np.random.default_rng(0).normal(size=both.shape)
    result = eb.reconstruct(both[0], PLAIN_SETUP, both[1], method="laplace")
    assert result.settings["prior"]["kind"] in ("smooth", "diffuse")
    found = result.at(points := 0.9 * fine.cell_centres[::20])
    assert np.mean((found["lower"] < truth(points)) & (truth(points) < found["upper"])) > 0.8
    assert np.median(found["upper"] / found["lower"]) < 1.2  # The fixed contrast gives about 2.


def test_close_rivals_mix_their_draws(monkeypatch, tmp_path):
    weighed = model_choice.weighed

    def tied(*arguments):
        first, second, *rest = weighed(*arguments)
        return [first._replace(weight=0.7), second._replace(weight=0.3), *rest]

    monkeypatch.setattr("eitbayes.study.analysis.weighed", tied)
    result = run([disc([0.04, 0.02], 0.025, 0.05)], EIGHT, draws=40)
    assert "inclusions 70%" in repr(result)
    assert result.pooled("rival").mean() == pytest.approx(0.3, abs=0.01)
    result = result.anyway()
    points, is_field = [[0.04, 0.02], [-0.05, -0.03]], result.pooled("rival") == 1
    draws = result.draws(points).reshape(-1, 2)
    assert np.isnan(result.pooled("inclusion_conductivity")[is_field]).all()
    for part in (draws[is_field], draws[~is_field]):
        assert np.median(part[:, 0]) < 0.25
        assert np.median(part[:, 1]) == pytest.approx(0.5, rel=0.1)
    assert draws[is_field, 1].std() > 3 * draws[~is_field, 1].std()
    assert list(result.at(points)["labels"]) == [1, 0]
    result.save(tmp_path)
    assert eb.Result.open(tmp_path).anyway().draws(points) == pytest.approx(result.draws(points))


def test_laplaces_evidence_for_inclusions_is_near_the_integral():
    near = np.linalg.norm(MESH.cell_centres - [0.04, 0.02], axis=1) < 0.03
    clean = eb.ForwardModel(MESH, PROTOCOL, 0.01, 2).voltages(np.where(near, 0.05, 1.0))
    fit = eb.posterior(
        clean, MESH, protocol=PROTOCOL, contact_impedance=0.01,
        prior={"kind": "inclusions", "background": 1.0}, noise=(0.3 * clean) ** 2,
    )._analysis.fit  # fmt: skip
    theta = draw_prior(fit.posterior.prior, 8000, np.random.default_rng(0))
    likelihoods = np.concatenate([fit.posterior.log_likelihood(x) for x in np.split(theta, 40)])
    exact = logsumexp(likelihoods) - np.log(len(theta))
    assert fit.posterior.kind.log_evidence(fit.posterior, fit.modes) == pytest.approx(exact, abs=2)


def test_the_scan_of_a_fields_scales_foresees_its_evidence(recordings):
    analysis = eb.posterior(recordings[0], reference=recordings[1])._analysis
    lead, settings = (
        analysis.fit,
        prior_settings(None, {"kind": "auto", "length": 0.05, "contrast": 2}),
    )
    for field, gain in settings.field_rivals(lead.posterior, lead.mode)[:2]:
        prior = field.build(lead.posterior.predictor.mesh, lead.posterior.kind.median)
        other = analysis.calibrator.refit(lead, prior)
        evidence = [x.posterior.kind.log_evidence(x.posterior, x.modes) for x in (lead, other)]
        assert abs(gain) > 8
        assert evidence[1] - evidence[0] == pytest.approx(gain, abs=4)


def test_draws_of_inclusions_agree_with_the_manuals_table():
    draws = eb.prior_draws(PLAIN_SETUP, "inclusions", 3000).variables
    sizes = moments(draws["inclusion_outline"])[0]
    shares = np.bincount(np.isfinite(sizes).sum(axis=1), minlength=5) / len(sizes)
    assert [*shares[:3], shares[3:].sum()] == pytest.approx([0.32, 0.36, 0.21, 0.11], abs=0.035)
    assert np.nanmedian(np.sqrt(abs(sizes) / np.pi)) == pytest.approx(0.017, rel=0.1)
    ratios = np.abs(np.log(draws["inclusion_conductivity"].T / draws["background"]))
    assert np.exp(np.nanquantile(ratios, [0.1, 0.5])) == pytest.approx([1.75, 19], rel=0.25)


def test_the_inside_of_a_solid_looking_object_is_unsure():
    theta = np.zeros((2000, len(FINE.start)))
    slot = FINE.disc(-1, np.zeros(2), 0.04, contrast=3.0)
    theta[:, 1 : 1 + len(slot)] = slot
    theta[:, len(slot)] = np.random.default_rng(0).normal(size=len(theta))
    values = FINE.field_at(FINE.basis, FINE.describe(theta), np.array([[0, 0], [0.038, 0.0]]))
    assert np.mean(values == 1, axis=1) == pytest.approx([1 / 8, 0], abs=0.025)


@given(seed=st.integers(0, 10_000), count=st.integers(2, 4))
def test_the_gradient_of_layers_matches_finite_differences(seed, count):
    rng, layers = np.random.default_rng(seed), Layers(MESH, 0.5, False, count)
    theta = rng.normal(size=(3, len(layers.start)))
    step, sigma = 1e-6 * rng.normal(size=theta.shape), layers.conductivity(theta)
    weights = rng.normal(size=sigma.shape) / sigma
    measured = (layers.conductivity(theta + step) - layers.conductivity(theta - step)) / 2
    terms = layers.pullback(theta, sigma, weights) * step
    assert (
        np.abs(np.sum(weights * measured, 1) - terms.sum(1)) < 1e-4 * np.abs(terms).sum(1)
    ).all()


@pytest.mark.parametrize(("gap", "count"), [(0.06, 1), (0.075, 2)])
def test_two_peaks_of_a_field_are_two_objects_if_the_saddle_is_deep(gap, count):
    basis = eb.linear_basis(MESH, 0.004)
    peaks = [np.sum((basis.points - [side * gap / 2, 0]) ** 2, axis=1) for side in (-1, 1)]
    field = np.exp(2 * np.exp(-peaks[0] / 0.028**2) + 1.9 * np.exp(-peaks[1] / 0.028**2))
    assert len(segment(MESH, basis, field[None], np.ones(1), 1.5)) == count


def test_a_field_does_not_list_the_water_round_a_large_object():
    result = run([disc([0, 0], 0.075, 0.005)], prior="smooth", method="map")
    assert_objects(result.objects, [(R, (0, 0))], within=0.005)
    assert result.arrays("map", "background")[0] == pytest.approx(0.5, rel=0.3)


@pytest.mark.parametrize(
    ("gap", "second", "count"), [(0.004, 0.1, 1), (0.012, 0.1, 2), (0.004, 9, 2)]
)
def test_pieces_of_one_kind_with_a_crack_between_them_are_one_object(gap, second, count):
    outlines = np.array([0.02 * CIRCLE + [side * (0.02 + gap / 2), 0] for side in (-1, 1)])
    draws = {"inclusion_outline": outlines[None], "background": np.ones(1)}
    found = FINE.list_objects(
        draws | {"inclusion_conductivity": np.array([[0.1, second]])}, MESH, 1
    )
    assert len(found) == count
    assert sum(each.size[0] for each in found) == pytest.approx(2 * np.pi * 0.02**2, rel=0.06)
    assert np.mean([each.centre[0] for each in found], axis=0) == pytest.approx([0, 0], abs=1e-3)
