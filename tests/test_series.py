"""Recordings over time, regions, and bodies of any outline."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from tanks import SETUP, SETUP_TEXT, changed, cli

import eitbayes as eb
from eitbayes.geometry.wall import Wall
from eitbayes.io import read
from eitbayes.results import spill
from eitbayes.results.series_record import Path as Solved
from eitbayes.study.series_model import SeriesModel
from eitbayes.study.setups import as_setup, mesh_of, protocol_of
from eitbayes.study.simulate import measured, on_cells
from eitbayes.timeseries.frame_mode import frame_mode

CHEST = Path(__file__).parents[1] / "examples" / "setups" / "goettingen.toml"
HALVES = changed(regions={"west": "left", "east": "right"})


def record(fields, setup=SETUP, noise=0.001, contacts=1e-3):
    """Frames (frame, readings) of functions from points to the ratio to 0.5 S/m."""
    rig = as_setup(setup)
    mesh, protocol = rig.mesh(1.7), protocol_of(rig, 16)
    sigma = [0.5 * on_cells(lambda p, f=each: f(p) + np.zeros(len(p)), mesh) for each in fields]
    clean = eb.ForwardModel(mesh, protocol, contacts, order=2).voltages(sigma)
    return measured(clean, protocol, noise, 0.02, np.random.default_rng(0))[:, ~protocol.missing]


def disc(ratio, radius=0.03, centre=(-0.045, 0.0)):
    return lambda points: np.where(np.linalg.norm(points - centre, axis=1) < radius, ratio, 1.0)


@pytest.fixture(scope="module")
def breaths():
    """24 frames in which the left side's disc falls by up to a fifth, twice."""
    depths = 0.2 * np.sin(np.arange(24) * np.pi / 12) ** 2
    return depths, record([disc(1 - each) for each in depths])


@pytest.mark.parametrize("driven", ["omitted", "kept"])
def test_an_even_drop_of_14_percent_is_recovered_as_such(driven):
    setup = changed(protocol={"driven": driven})
    result = eb.series(record([lambda _: 1.0] * 3 + [lambda _: 0.86], setup), setup, (1, 3))
    mean, lower, upper = result.frames.regions[3, 0, 0]
    assert lower < 0.86 < upper < lower + 0.01
    assert mean == pytest.approx(0.86, abs=0.002)
    assert np.nanmax(np.abs(result.images(frames=[4])["change"] + 0.14)) < 0.02


def test_allowed_drift_widens_the_level():
    frames = record([lambda _: 1.0] * 4)
    still, drifting = (
        np.ptp(eb.series(frames, changed(series={"drift": each}), 1).frames.regions[3, 0, 0, 1:])
        for each in (0, 0.02)
    )
    assert still < 0.003
    assert drifting == pytest.approx(2 * 1.645 * 0.02, rel=0.3)


def test_the_curves_follow_the_truth_and_their_average_keeps_the_shared_error(breaths):
    depths, frames = breaths
    result = eb.series(frames, HALVES, 1)
    assert result.summary["approximation"]
    values = result.frames.regions[:, :, 0]
    truth = 1 - np.outer(depths, [0.09, 0.18, 0.0])
    assert np.mean((values[..., 1] <= truth) & (truth <= values[..., 2])) > 0.85
    assert np.abs(values[..., 0] - truth).max() < 0.005
    average, widths = result.average().iloc[2], values[:, 1, 2] - values[:, 1, 1]
    assert 0.6 * widths.mean() < average["upper"] - average["lower"] < widths.mean()
    tidal = result.difference([7], [1, 13], pixels=20)
    assert np.nanmean(tidal["difference"]) == pytest.approx(-0.2 * 0.09, abs=0.002)
    assert tidal["difference_upper"][10, 5] < -0.1
    assert tidal["difference_lower"][10, 15] < 0 < tidal["difference_upper"][10, 15]
    true = result.grid(20).image(disc(0.8)(result.grid(20).points) - 1)
    covered = (tidal["difference_lower"] <= true) & (true <= tidal["difference_upper"])
    assert covered[~np.isnan(true)].mean() > 0.85


@pytest.fixture(scope="module")
def long_breaths(breaths):
    """The same 24 bodies five times over, each time with other noise."""
    depths = np.tile(breaths[0], 5)
    clean = record([disc(1 - each) for each in breaths[0]], noise=0)
    frames = np.tile(clean, (5, 1)) * np.random.default_rng(1).normal(1, 0.001, (120, 208))
    return depths, frames, eb.series(frames, HALVES, 1)


def test_draws_agree_with_the_bands_and_share_their_errors(long_breaths):
    result = long_breaths[2]
    points = [[-0.045, 0.0], [0.03, 0.04]]
    draws, bands = result.draws(points)[0], result.at(points)
    assert draws.shape == (200, 120, 2)
    assert result.frames.courses.shape[1] < 8
    widths = bands["ratio_upper"] - bands["ratio_lower"]
    # A quantile of 200 draws has a standard error of 0.045 of the band's width.
    for key, share in (("ratio_lower", 0.05), ("ratio_upper", 0.95)):
        assert np.abs((np.quantile(draws, share, axis=0) - bands[key]) / widths).max() < 4 * 0.045
    # Frames 7 and 31 show the same body, so only their noise is left in their difference.
    assert np.std(draws[:, 6, 0] - draws[:, 30, 0]) < 0.2 * np.std(draws[:, 6, 0])
    deepest = result.expectation(lambda ratio: ratio[:, 0].min(), points)
    assert deepest.value == pytest.approx(draws[:, :, 0].min(axis=1).mean(), rel=1e-5)
    weights = np.eye(120)[6] - np.eye(120)[12]
    logs = np.log(draws[:, 6] / draws[:, 12])
    np.testing.assert_allclose(result.log_sums(points, weights)[0, :, 0], logs, atol=0.005)


def test_frames_that_are_kept_on_disk_give_the_same_files(long_breaths, tmp_path, monkeypatch):
    _, frames, in_memory = long_breaths
    monkeypatch.setattr(spill, "LARGE", 0)
    on_disk = eb.series(frames, HALVES, 1)
    assert spill.is_spilled(on_disk.frames.regions)
    on_disk.save(tmp_path)
    assert eb.Result.open(tmp_path).tree["frames"].equals(in_memory.tree["frames"])
    assert pd.read_csv(tmp_path / "regions.csv")["mean"].tolist() == pytest.approx(
        in_memory.table()["mean"]
    )


def test_a_step_in_the_level_is_not_the_tidal_image(long_breaths):
    frames = long_breaths[1] * np.repeat([1, 1.1], 60)[:, None]
    result = eb.series(frames, HALVES)
    assert len(result.breaths) in (8, 9)
    assert np.nanmean(result.images(20)["tidal"]) == pytest.approx(-0.2 * 0.09, abs=0.004)


def test_a_long_series_keeps_a_frame_with_gaps_and_a_rare_event(long_breaths):
    _, frames, sound = long_breaths
    frames = np.tile(frames, (8, 1)) * np.random.default_rng(2).normal(1, 0.001, (960, 208))
    frames[6, 20:80] = np.nan
    # No sample of every second frame holds this one.
    frames[501] = record([disc(0.8, centre=(0.03, 0.05))])[0]
    result = eb.series(frames, HALVES, 1)
    assert result.frames.answered.all()
    assert result.frames.regions[6, 1, 0, 0] == pytest.approx(
        sound.frames.regions[6, 1, 0, 0], abs=0.003
    )
    assert result.frames.noise_factor[6] > result.frames.noise_factor[30::24].max()
    assert result.at([[0.03, 0.05]], [502])["ratio_upper"] < 0.9


def test_the_draws_of_an_inversion_have_the_gaussian_posterior():
    water, body = (eb.load(each, SETUP) for each in record([lambda _: 1.0, disc(0.9)]))
    model = SeriesModel(water, np.array([[water.voltages, body.voltages]]), None, 0)
    found = model.linear.invert(model.sample[0])
    precision = np.diag(found.spread**-2) + found.slopes.T @ np.linalg.solve(
        found.errors, found.slopes
    )
    mean = np.linalg.solve(precision, found.slopes.T @ np.linalg.solve(found.errors, found.values))
    white = np.linalg.cholesky(precision)
    assert np.abs((found.theta - mean) @ white).max() < 0.01
    for normals in (model.linear.normals(1), model.linear.normals(2, like=model.sample[0])):
        squares = (found.deviations(normals) @ white) ** 2
        assert squares.mean() == pytest.approx(1, abs=4 * np.sqrt(2 / squares.size))
        assert np.abs(squares.mean(axis=0) - 1).max() < 5 * np.sqrt(2 / len(squares))


def test_any_prior_can_be_followed():
    frames = record([lambda _: 1.0, disc(0.3)])
    result = eb.series(frames[1:], SETUP, frames[0], prior={"kind": "smooth", "contrast": 1.8})
    found = result.at([[-0.045, 0.0], [0.05, 0.0]])
    assert found["ratio_upper"][0, 0] < 0.7 < found["ratio_lower"][0, 1]
    assert result.draws([[0.0, 0.0]]).shape == (1, 100, 1, 1)


def test_the_gradient_of_a_frames_posterior_matches_finite_differences():
    water, gas = (eb.load(each, SETUP) for each in record([lambda _: 1.0, disc(1e-3)]))
    model = SeriesModel(water, np.array([[water.voltages, gas.voltages]]), None, 0)
    mode = frame_mode(model.linear.inverter, model.sample[0], model.linear.variance)
    posterior = mode.posterior
    rng = np.random.default_rng(0)
    points = mode.theta + 0.05 * rng.normal(size=(4, len(mode.theta)))
    step = 1e-6 * rng.normal(size=points.shape)
    terms = posterior.log_density_and_gradient(points)[1] * step
    measured = (posterior.log_density(points + step) - posterior.log_density(points - step)) / 2
    assert (np.abs(terms.sum(axis=1) - measured) < 1e-3 * np.linalg.norm(terms, axis=1)).all()


def test_large_changes_are_redone_and_the_full_posterior_agrees():
    layer = [disc(1e-3, 0.05, (0, 0)), lambda points: np.where(points[:, 1] > 0.04, 1e-3, 1.0)]
    frames = record([lambda _: 1.0, disc(0.97), *layer, *[disc(0.5)] * 2, layer[0]])
    result = eb.series(frames, SETUP, 1, full=(6, 7))
    paths = [Solved.LINEARISED, *[Solved.NONLINEAR] * 2, Solved.LINEARISED, *[Solved.SAMPLED] * 2]
    assert list(result.frames.path[1:]) == paths
    assert result.converged
    assert result.frames.regions[2:4, 0, 1, 0] == pytest.approx([0.25, 0.252], rel=0.08)
    for _, lower, upper in result.frames.regions[[2, 6], 0, 1]:
        assert 0.2 < lower < 0.25 < upper < 0.3
    approximate, (_, lower, upper) = result.frames.regions[4:6, 0, 0]
    assert lower < approximate[0] < upper < lower + 0.02


@pytest.mark.parametrize("fault", ["dead", "weak drive", "missing"])
def test_an_electrode_that_fails_for_a_while_is_left_out_there(breaths, fault):
    frames, protocol = breaths[1].copy(), protocol_of(as_setup(SETUP), 16)
    drives = np.broadcast_to(protocol.currents[:, None, 7] != 0, protocol.shape)[~protocol.missing]
    involved = drives | (protocol.weights[~protocol.missing][:, 7] != 0)
    factor = {"dead": 0.01, "weak drive": 0.7, "missing": np.nan}[fault]
    frames[4:7, drives if fault == "weak drive" else involved] *= factor
    result, sound = eb.series(frames, HALVES, 1), eb.series(breaths[1], HALVES, 1)
    assert np.abs(result.frames.regions - sound.frames.regions)[:, :, 0, 0].max() < 0.005
    named = "Electrode 8 has a bad contact in frames 5 to 7, and is left out there."
    assert result.summary["warnings"] == [named] * (fault != "missing")


def test_a_wild_reading_is_left_out(breaths):
    frames = breaths[1].copy()
    frames[5, 40] *= 1.5
    result, sound = eb.series(frames, HALVES, 1), eb.series(breaths[1], HALVES, 1)
    assert (
        np.abs(result.images(16)["ratio"] - sound.images(16)["ratio"])[5, 4:12, 4:12].max() < 0.03
    )


def test_a_frame_of_zeros_has_no_answer_and_the_others_keep_theirs(breaths):
    frames = breaths[1].copy()
    frames[9] = 0
    result = eb.series(frames, SETUP, 1)
    assert np.isnan(result.frames.regions[:, 0, 0, 0]).nonzero()[0].tolist() == [9]
    assert "no answer for frame 10: most readings are" in result.summary["warnings"][-1]
    images = result.images(8)
    assert np.isnan(images["ratio"][9]).all()
    assert np.isnan(result.draws([[0.0, 0.0]], [9, 10])[0, 0, :, 0]).tolist() == [False, True]
    assert np.flatnonzero(~images["answered"]).tolist() == [9]
    ax = eb.figures.curves(result, Figure().gca())
    assert "no answer" in [each.get_text() for each in ax.get_legend().get_texts()]


def test_the_command_writes_curves_images_and_a_small_page(rig, breaths):
    np.savetxt("frames.csv", breaths[1], delimiter=";", header="Ventilation")
    extra = '[series]\nrate = 10\n[regions]\n"Left lung" = "Left"\nq = "quadrants"\n'
    Path("rig.toml").write_text(SETUP_TEXT + extra)
    assert cli("run frames.csv --setup rig.toml --series --reference 1-2 --out o").exit_code == 0
    table = pd.read_csv("o/regions.csv")
    assert list(table) == ["frame", "time", "region", "quantity", "mean", "lower", "upper"]
    assert list(table.iloc[-1, :4]) == [24, 2.3, "q bottom right", "fraction"]
    assert len(table) == 24 * 6 * 2
    assert cli("export o images.npz").exit_code == 0
    images = np.load("images.npz")
    assert images["change"].shape == (24, 32, 32)
    assert images["change"][6, 16, 8] < -0.1
    assert images["tidal"][16, 8] < -0.1
    page = Path("o/report.html").read_text("utf-8")
    assert 'type="range"' in page
    assert len(page) < 2e6
    assert "--series --out again --seed 0 --reference 1-2" in page
    stored = eb.Result.open("o")
    assert stored.summary == json.loads(Path("o/summary.json").read_text())
    assert as_setup(tomllib.loads(stored.settings["setup"])) == as_setup("rig.toml")
    assert cli("export o images.vtu").exit_code == 2


@pytest.mark.parametrize("name", ["frames.npy", "frames.csv"])
def test_reading_in_blocks_changes_nothing(breaths, tmp_path, monkeypatch, name):
    frames = np.tile(breaths[1], (45, 1))
    np.save(tmp_path / "frames.npy", frames)
    pd.DataFrame(frames).add_prefix("V").to_csv(tmp_path / "frames.csv")
    setup = changed(data={"frames": [990, 1020]}, reference={"frames": 1})
    in_blocks = eb.series(tmp_path / name, setup)
    monkeypatch.setattr(read, "_LARGE", np.inf)
    assert list(in_blocks.numbers[[0, -1]]) == [990, 1020]
    pd.testing.assert_frame_equal(in_blocks.table(), eb.series(tmp_path / name, setup).table())


@pytest.mark.parametrize(
    ("tables", "options", "words"),
    [
        ({}, {"reference": 99}, "only 24"),
        ({}, {"full": (20, 30)}, "from 1 to 24"),
        ({}, {"prior": "wavy"}, "wavy"),
        ({"regions": {"a": "north"}}, {}, "found 'north'"),
        ({"regions": {"=1+1": "left"}}, {}, "letters"),
        ({"regions": {"a": {"shape": "circle", "centre": [1, 1], "radius": 0.1}}}, {}, "outside"),
    ],
)
def test_bad_input_is_named(breaths, tables, options, words):
    with pytest.raises(eb.InputError, match=re.escape(words)):
        eb.series(breaths[1], changed(**tables), **options)


def test_regions_of_a_single_frame(tmp_path):
    setup = HALVES | {"phase": {"rule": "area"}}
    water, data = record([lambda _: 1.0, disc(1e-3)])
    result = eb.reconstruct(data, setup, water, prior="anomaly")
    west, east = (result.summary["regions"][name] for name in ("west", "east"))
    assert west["fraction_interval"][0] < 0.18 < west["fraction_interval"][1] < 0.25
    assert east["fraction"] == 0
    result.save(tmp_path)
    assert pd.read_csv(tmp_path / "regions.csv")["mean"][3] == pytest.approx(west["fraction"])


@given(seed=st.integers(0, 1000), smooth=st.booleans(), count=st.integers(4, 24))
def test_any_outline_is_meshed_whole_with_its_electrodes(seed, smooth, count):
    rng = np.random.default_rng(seed)
    turns = (np.arange(9) + rng.uniform(-0.3, 0.3, 9)) / 9
    corners = (rng.uniform(0.07, 0.12, 9) * np.exp(2j * np.pi * turns)).view(float).reshape(-1, 2)
    wall = Wall(corners[:: rng.choice([-1, 1])], smooth)
    mesh = wall.mesh(wall.length * np.arange(count) / count, 0.01, refinement=0.7)
    assert mesh.measures(mesh.cells).sum() == pytest.approx(np.pi * wall.radius**2, rel=0.01)
    assert mesh.measures(mesh.boundary).sum() == pytest.approx(wall.length, rel=0.02)
    assert mesh.electrode_areas == pytest.approx(0.01, rel=0.03)


def test_a_polygon_that_is_a_circle_reads_as_a_disc():
    corners = 0.1 * np.exp(2j * np.pi * np.arange(12) / 12).view(float).reshape(-1, 2)
    polygon = SETUP | {
        "body": {"shape": "polygon", "corners": corners, "smooth": True, "depth": 0.05}
    }
    ours, exact = (record([disc(3.0)], each, noise=0) for each in (polygon, SETUP))
    np.testing.assert_allclose(ours, exact, rtol=0.01)


def test_electrodes_at_stated_places():
    body = {"shape": "polygon", "corners": [[0, 0], [0.2, 0], [0.2, 0.1], [0, 0.1]], "depth": 1}
    places = [[0.05, 0], [0.2, 0.05], [0.15, 0.1], [0, 0.03]]
    setup = {"body": body, "electrodes": {"count": 4, "width": 0.01, "positions": places}}
    np.testing.assert_allclose(mesh_of(as_setup(setup)).electrode_centres, places, atol=1e-3)
    body["corners"] = [[0, 0], [0.2, 0.1], [0.2, 0], [0, 0.12]]
    with pytest.raises(eb.InputError, match="crosses itself"):
        mesh_of(as_setup(setup))


def test_the_baby_breathes_with_two_lungs(data):
    result = eb.series(data / "goettingen/P04P-1016.get", CHEST)
    right, left = result.frames.regions[:, 1:3, 0, 0].T
    # The left half holds the heart too, and the level shifts once on the right.
    assert np.corrcoef(right, left)[0, 1] > 0.65
    across = result.images()["tidal"][12:20, 4:28].mean(axis=0)
    assert max(across[:11].min(), across[15:].min()) < -0.02 < 0 < across[11:15].max()


def test_the_pig_shows_its_steps_in_pressure(data):
    ratio = eb.series(data / "goettingen/p1130107.get", CHEST).frames.regions[:, 0, 0, 0]
    start, peak, end = ratio[:100].mean(), ratio[650:850].mean(), ratio[-100:].mean()
    assert peak < 0.93 * min(start, end)
