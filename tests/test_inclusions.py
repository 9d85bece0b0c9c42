"""Sharp objects: the outlines, the sampler that changes their number, and what is reported."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ktc2023 import score, targets
from scipy.io import loadmat
from scipy.special import softmax
from tanks import OBJECTS, PHANTOM, SETUP, assert_objects

import eitbayes as eb
from eitbayes.geometry.outlines import bands, covered, moments
from eitbayes.geometry.polygon import inside_polygon
from eitbayes.inference.prior_draws import draw_prior
from eitbayes.inference.quantities import monitored
from eitbayes.montecarlo import diagnose
from eitbayes.montecarlo.advance import advance
from eitbayes.priors.inclusions import reversible_jump as jumps
from eitbayes.priors.inclusions.atlas import Atlas
from eitbayes.priors.inclusions.chart import chart
from eitbayes.priors.inclusions.conformal import BAYS
from eitbayes.priors.inclusions.kind import Inclusions
from eitbayes.priors.inclusions.layout import settle, with_objects
from eitbayes.priors.inclusions.matching import inclusion_objects
from eitbayes.priors.inclusions.slots import PRESENT, objects_of, slots_of
from eitbayes.study.setups import as_setup

MESH = eb.disc_mesh(0.1, 45.0 * np.arange(8), 0.03, depth=0.05, refinement=0.5)
PROTOCOL = eb.named_protocol(8, current=1e-3)
FINE = Inclusions(eb.disc_mesh(0.1, 45.0 * np.arange(8), 0.03), 1.0, False)
RING = {
    "body": {"shape": "cylinder", "radius": 0.1, "height": 0.16, "refinement": 0.4},
    "electrodes": {
        "count": 8, "width": 0.04, "rings": [0.07], "first_angle": 0, "direction": "clockwise",
    },
}  # fmt: skip
# The mesh, an object's centre and radius, and the share of noise that leaves it in doubt.
FAINT = {
    "disc": (MESH, [0.04, 0.02], 0.022, 0.36),
    "lone ring": (as_setup(RING).mesh(), [0.04, 0.02, 0.07], 0.035, 0.22),
}
CIRCLE = np.exp(2j * np.pi * np.arange(48) / 48).view(float).reshape(-1, 2)


@given(seed=st.integers(0, 10_000))
def test_the_gradients_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(4, len(FINE.start)))
    step, sigma = 1e-6 * rng.normal(size=theta.shape), FINE.conductivity(theta)
    weights = rng.normal(size=sigma.shape) / sigma
    for function, gradient in (
        (
            lambda at: np.sum(weights * FINE.conductivity(at), 1),
            FINE.pullback(theta, sigma, weights),
        ),
        (FINE.log_density, FINE.log_density_gradient(theta)),
    ):
        measured = (function(theta + step) - function(theta - step)) / 2
        size = np.linalg.norm(gradient * step, axis=1)
        assert (np.abs(measured - np.sum(gradient * step, axis=1)) < 1e-3 * size).all()


@pytest.mark.parametrize("kind", [-1, 1])
def test_a_solid_disc_has_the_readings_of_its_exact_radius(kind):
    mesh, sharp = FINE.sharpened()
    theta = with_objects(FINE.start, [FINE.disc(kind, np.zeros(2), 0.03, contrast=5.0)])
    radius = np.sqrt(moments(FINE.describe(theta[None])["inclusion_outline"][0, 0])[0] / np.pi)
    cosine = np.cos(np.arange(8) * np.pi / 4)[None]
    model = eb.ForwardModel(mesh, eb.Protocol(cosine, cosine), 1e-3, order=2)
    inside = np.linalg.norm(mesh.subdivided.subdivided.cell_centres, axis=1) < radius
    share = inside.reshape(16, -1).mean(axis=0)
    ours, exact, empty = model.voltages(
        [sharp(theta[None])[0], (1 - 0.999 * share) ** -kind, np.ones(len(share))]
    ).ravel()
    assert ours - empty == pytest.approx(exact - empty, rel=0.02)


@cache
def faint_object(body):
    """An object that the noise leaves in doubt, exact posterior draws, and two charts of it."""
    mesh, centre, radius, noise = FAINT[body]
    near = np.linalg.norm(mesh.cell_centres - centre, axis=1) < radius
    clean = eb.ForwardModel(mesh, PROTOCOL, 0.01, 2).voltages(np.where(near, 0.05, 1.0))
    posterior = eb.posterior(
        clean, mesh, protocol=PROTOCOL, contact_impedance=0.01,
        prior={"kind": "inclusions", "background": 1.0}, noise=(noise * clean) ** 2,
    )._posterior  # fmt: skip
    rng, own = np.random.default_rng(0), posterior.prior.parameterisation
    theta = np.concatenate([draw_prior(posterior.prior, 2000, rng) for _ in range(30)])
    log_weight = np.concatenate([posterior.log_likelihood(part) for part in np.split(theta, 120)])
    exact = np.zeros((2400, theta.shape[1]))
    chosen = theta[rng.choice(len(theta), len(exact), p=softmax(log_weight))]
    row, slot, kind, parameters = objects_of(chosen)
    exact[:, 0] = chosen[:, 0]
    slots_of(exact)[row, slot] = np.column_stack([PRESENT * kind, parameters])
    starts = [[own.disc(-1, np.array(centre), 0.9 * radius)], []]
    layouts = [settle(posterior, with_objects(own.start, each), 10) for each in starts]
    atlas = Atlas(posterior, [chart(posterior, each, rng) for each in layouts])
    return atlas, atlas.arranged(exact)[0], 1 / np.sum(softmax(log_weight) ** 2)


def statistics(theta):
    slots = slots_of(theta)
    kinds = [slots[..., 0] < 0, slots[..., 0] > 0]
    sums = [np.sum(kinds[0] * slots[..., column], axis=1) for column in (1, 2, 3, 4)]
    sums.append(np.sum(slots[..., 1 + BAYS] < 0, axis=1))  # in 3D, those in the lower half
    return np.column_stack([*np.sum(kinds, axis=2), kinds[0].any(axis=1), *sums])


def assert_exact_draws_stay_exact(body):
    atlas, exact, effective = faint_object(body)
    target = atlas.posterior.log_density_and_gradient
    kernel = jumps.ReversibleJump(target, jumps.patchwork(atlas), 0.4, 1.0, atlas=atlas, rounds=6)
    rngs = np.random.default_rng(1).spawn(len(exact))
    (step,) = advance(kernel, rngs, kernel.state(exact), range(1))
    change = statistics(step["position"]) - statistics(exact)
    assert np.mean(change[:, 0] != 0) > 0.1, "the number of objects hardly changes"
    error = change.std(axis=0) * np.sqrt(1 / len(exact) + 1 / effective)
    assert (error < 0.05 * statistics(exact).std(axis=0)).all(), "too few draws to tell"
    assert (np.abs(change.mean(axis=0)) < 4 * error).all(), "draws are not exact"


@pytest.mark.parametrize("body", ["disc", pytest.param("lone ring", marks=pytest.mark.slow)])
def test_jumps_keep_exact_draws_exact(body, monkeypatch):
    monkeypatch.setattr(
        jumps, "_SWITCHES", {"disc": 3, "lone ring": 1}[body]
    )  # 3D solves are slow.
    assert_exact_draws_stay_exact(body)


@pytest.mark.slow
def test_the_mirror_move_is_exact_and_a_wrong_one_is_rejected(monkeypatch):
    def upwards(own, slot):
        return np.where(np.arange(len(slot)) == 1 + BAYS, np.abs(slot), slot)

    monkeypatch.setattr(jumps, "_FADE_WEIGHT", 5.0)  # Most moves are then fades or mirrors.
    monkeypatch.setattr(jumps, "_switch", lambda atlas, rngs, *state: state)
    assert_exact_draws_stay_exact("lone ring")
    monkeypatch.setattr(Inclusions, "mirrored", upwards)
    with pytest.raises(AssertionError, match="not exact"):
        assert_exact_draws_stay_exact("lone ring")


@pytest.mark.parametrize("broken", ["birth", "carry"])
def test_a_wrong_jump_is_rejected(broken, monkeypatch):
    birth, carry = jumps._log_birth, Atlas.carry

    def without_its_volume(atlas, theta, start, end, rng):
        moved, log_factor = carry(atlas, theta, start, end, rng)
        return moved, log_factor + np.log(3) * (end - start)

    if broken == "birth":
        monkeypatch.setattr(jumps, "_log_birth", lambda slot: birth(slot) + np.log(2))
    else:
        monkeypatch.setattr(Atlas, "carry", without_its_volume)
    with pytest.raises(AssertionError, match="not exact"):
        assert_exact_draws_stay_exact("disc")


def two_discs(rng, second_is_there):
    """Draws (chain, draw, ...) of two discs, in random slots."""
    centres = np.array([[-0.04, 0.0], [0.04, 0.0]]) + rng.normal(0, 0.002, (16, 200, 2, 2))
    outlines = centres[..., None, :] + rng.normal(0.02, 0.001, (16, 200, 2, 1, 1)) * CIRCLE
    conductivity = rng.uniform(0.1, 0.2, (16, 200, 2))
    outlines[~second_is_there, 1] = conductivity[~second_is_there, 1] = np.nan
    swap = rng.random(16) < 0.5
    outlines[swap], conductivity[swap] = outlines[swap, :, ::-1], conductivity[swap, :, ::-1]
    values = {"inclusion_outline": outlines, "inclusion_conductivity": conductivity}
    values["background"] = rng.normal(1, 0.01, (16, 200))
    return values, inclusion_objects({k: v.reshape(-1, *v.shape[2:]) for k, v in values.items()})


def test_convergence_ignores_numbering_but_not_chains_that_disagree():
    rng = np.random.default_rng(0)
    values, found = two_discs(rng, rng.random((16, 200)) < 0.75)
    assert sorted(each.probability for each in found) == pytest.approx([0.75, 1.0], abs=0.03)
    assert diagnose(monitored(values, found, Inclusions)).converged
    for groups in (1, 3):
        stuck = np.repeat(np.arange(16) < 4 * groups, 200).reshape(16, 200)
        assert not diagnose(monitored(*two_discs(rng, stuck), Inclusions)).converged


def test_a_sure_object_whose_place_is_unsure_keeps_all_its_draws():
    centres = np.random.default_rng(0).normal(0, [0.002, 0.015], (2000, 1, 1, 2))
    draws = {"inclusion_outline": centres + 0.02 * CIRCLE, "background": np.ones(2000)}
    (found,) = inclusion_objects(draws | {"inclusion_conductivity": np.full((2000, 1), 0.1)})
    assert found.probability > 0.98
    assert found.summary()["centre_interval"][1] == pytest.approx([-0.0247, 0.0247], rel=0.1)


def test_the_band_of_discs_lies_at_the_quantiles_of_their_radius():
    radii = np.linspace(0.01, 0.03, 500)
    found = bands(radii[:, None, None] * CIRCLE)
    for name, radius in (("outline_inner", 0.011), ("outline", 0.02), ("outline_outer", 0.029)):
        assert np.linalg.norm(found[name], axis=1) == pytest.approx(radius, abs=3e-4)


@given(seed=st.integers(0, 1000))
def test_rows_of_points_are_covered_as_single_points_are(seed):
    rng = np.random.default_rng(seed)
    polygon, points = rng.normal(size=(7, 2)), rng.normal(size=(50, 2)).round(1)
    assert (covered(polygon, points) == inside_polygon(polygon, points)).all()


@pytest.mark.slow
def test_two_objects_come_with_their_sizes_outlines_and_exports(tmp_path):
    solid = [
        each | {"conductivity": k} for each, k in zip(PHANTOM["shapes"], (500, 5e-4), strict=True)
    ]
    data, water = eb.simulate(PHANTOM | {"shapes": solid}, SETUP, gain_error=0.01, noise=0.002)
    result = eb.reconstruct(data, reference=water, prior="inclusions")
    assert result.converged
    assert_objects(result.objects, OBJECTS, within=0.002)
    for shape in PHANTOM["shapes"]:
        found = min(
            result.objects, key=lambda o: np.hypot(*np.subtract(o["centre"], shape["centre"]))
        )
        assert found["probability"] > 0.99
        assert found["size"] == pytest.approx(np.pi * shape["radius"] ** 2, rel=0.15)
        areas = [
            abs(moments(np.array(found[f"outline{end}"]))[0]) for end in ("_inner", "", "_outer")
        ]
        assert (
            areas[0] < found["size_interval"][0] < areas[1] < found["size_interval"][1] < areas[2]
        )
    result.save(tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text()) == result.summary
    eb.Result.open(tmp_path).export(tmp_path / "images.npz", 64)
    stored = np.load(tmp_path / "images.npz")
    assert stored["object_outline_outer"].shape == (2, 48, 2)
    np.testing.assert_allclose(stored["object_size"], [each["size"] for each in result.objects])
    assert set(np.unique(stored["labels"])) == {0, 1, 2}


def test_the_map_follows_a_concave_object_and_finds_none_in_water():
    corners = np.array([[-4, -4], [4, -4], [4, -1.5], [-1.5, -1.5], [-1.5, 4], [-4, 4]]) / 100
    shape = {"shape": "polygon", "corners": corners, "conductivity": 0.001}
    data, water = eb.simulate({"background": 0.5, "shapes": [shape]}, SETUP, noise=0.002)
    result = eb.reconstruct(data, reference=water, prior="inclusions", method="map")
    assert len(result.objects) == 1
    # The last point is in the convex hull, but not in the object.
    assert list(result.at([[0.03, -0.028], [-0.028, 0.03], [0.008, 0.008]])["labels"]) == [1, 1, 0]
    assert eb.reconstruct(water, prior="inclusions", method="map").objects == []


def test_a_stated_size_is_the_priors_median():
    draws = eb.prior_draws(SETUP, {"kind": "inclusions", "object_size": 5e-4}, 600).variables
    assert np.nanmedian(moments(draws["inclusion_outline"])[0]) == pytest.approx(5e-4, rel=0.2)


@pytest.mark.parametrize("options", [{"sampler": "smc"}, {"method": "ml"}])
def test_methods_that_cannot_count_objects_are_refused(recordings, options):
    with pytest.raises(eb.InputError):
        eb.reconstruct(recordings[0], prior="inclusions", **options)


def test_the_edges_prior_keeps_a_plateau_that_the_smooth_one_overshoots():
    disc = {"shape": "circle", "centre": [0.02, 0.0], "radius": 0.045, "conductivity": 1.0}
    data, water = eb.simulate({"background": 0.5, "shapes": [disc]}, SETUP, noise=0.002)
    points = [[0.02, y] for y in (0, 0.01, 0.02, 0.03)]
    edges, smooth = (
        np.abs(
            eb.reconstruct(data, reference=water, prior=kind, method="map").at(points)["map"] - 1
        )
        for kind in ("edges", "smooth")
    )
    assert edges.max() < min(0.12, smooth.max())


def test_the_challenges_score(data):
    truth = loadmat(data / "ktc2023/level4/truth.mat")["truth"]
    scores = [score(truth, each) for each in (np.roll(truth, 5, axis=1), truth[::-1], 0 * truth)]
    assert scores == pytest.approx([0.876367, -0.034341, 0.006410], abs=1e-6)
    assert [len(list(targets(data / each))) for each in ("ktc2023", "ktc2023/training")] == [7, 4]
