"""Three dimensions: the meshes, and every prior and output on them."""

import json
import re
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import pytest
import series
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat
from tanks import assert_objects, changed, cli

import eitbayes as eb
from eitbayes.geometry.outlines import covered, moments
from eitbayes.model.prior_check import check_prior
from eitbayes.priors.inclusions.conformal import PARAMETERS
from eitbayes.priors.inclusions.slots import slots_of
from eitbayes.priors.settings import PriorSettings
from eitbayes.study.setups import as_setup, mesh_of

RINGS = {"count": 16, "width": 0.02, "rings": [0.04, 0.08], "first_angle": 0}
TANK = {
    "body": {"shape": "cylinder", "radius": 0.06, "height": 0.12, "refinement": 0.6},
    "electrodes": RINGS | {"direction": "anticlockwise"},
    "protocol": {"drive": "skip 2", "current": 1e-3, "driven": "kept"},
}
PIPE = {
    "body": {"shape": "cylinder", "radius": 0.05, "height": 0.6, "constant_along_axis": True},
    "electrodes": TANK["electrodes"] | {"width": 0.008, "height": 0.015, "rings": [0.3]},
    "protocol": {"drive": "adjacent", "current": 1e-3},
}
PAIL = changed(
    TANK,
    body={"refinement": 1.0},
    electrodes={"width": 0.006, "zigzag": True},
    protocol={"drive": "adjacent", "driven": "omitted"},
)
BEAD = {"shape": "sphere", "centre": [0.02, 0.01, 0.045], "radius": 0.015, "conductivity": 1e-3}
CENTRE, RADIUS = [0.015, -0.015, 0.07], 0.02
BALL = {"shape": "sphere", "centre": CENTRE, "radius": RADIUS, "conductivity": 20.0}


@pytest.fixture(scope="module")
def ball():
    return eb.simulate({"background": 0.2, "shapes": [BALL]}, TANK, noise=0.002, gain_error=0.01)


@settings(max_examples=10)
@given(
    height=st.floats(0.1, 1.0), width=st.floats(0.004, 0.02), zigzag=st.booleans(),
    rings=st.sampled_from([[0.05], [0.03, 0.07], [0.02, 0.045, 0.07]]),
)  # fmt: skip
def test_a_cylinder_is_meshed_whole_with_its_electrodes(height, width, zigzag, rings):
    electrodes = {"count": 12, "width": width, "height": 0.015, "rings": rings, "zigzag": zigzag}
    mesh = mesh_of(as_setup(changed(TANK, body={"height": height}, electrodes=electrodes)))
    assert mesh.measures(mesh.cells).sum() == pytest.approx(np.pi * 0.06**2 * height, rel=0.03)
    # Prisms that were cut in ways that disagree would leave inner facets on the boundary.
    assert mesh.measures(mesh.boundary).sum() == pytest.approx(0.12 * np.pi * (height + 0.06), 0.02)
    assert mesh.electrode_areas == pytest.approx(0.015 * width, rel=0.01)
    ring = np.arange(12) % len(rings) if zigzag else np.arange(12) // (12 // len(rings))
    assert mesh.electrode_centres[:, 2] == pytest.approx(np.array(rings)[ring], abs=0.004)
    turn = np.exp(2j * np.pi * np.arange(12) / 12 * (1 if zigzag else len(rings)))
    assert mesh.electrode_centres[:, :2] @ [1, 1j] == pytest.approx(0.06 * turn, abs=0.006)


def test_the_box_of_act5_has_its_published_plates(data):
    mesh = mesh_of(as_setup("act5"))
    listed = (
        pd.read_excel(data / "act5/ElectrodeLayout.xlsx", header=1, engine="calamine").iloc[
            :32, 1:4
        ]
        / 100
    )
    centres = [
        np.average(mesh.nodes[each].mean(axis=1), 0, mesh.measures(each))
        for each in mesh.electrodes
    ]
    np.testing.assert_allclose(centres, listed, atol=1e-9)
    assert mesh.electrode_areas == pytest.approx(0.08**2)
    assert mesh.measures(mesh.cells).sum() == pytest.approx(0.17**2 * 0.255)


@pytest.mark.parametrize(("height", "tolerance"), [(1e-3, 0.005), (1e-4, 0.001)])
def test_a_pipe_with_electrodes_as_long_as_itself_is_a_flat_body(height, tolerance):
    section = mesh_of(
        as_setup(
            changed(
                PIPE, body={"height": height}, electrodes={"height": height, "rings": [height / 2]}
            )
        )
    )
    flat = eb.Mesh(section.nodes, section.cells, section.electrodes, depth=height)
    sigma = np.random.default_rng(0).lognormal(size=len(flat.cells))
    solid, plane = (
        eb.ForwardModel(each, eb.named_protocol(16), 0.001).voltages(sigma)
        for each in (section, flat)
    )
    # Even this thin a layer gives the potential a little more freedom than the plane does.
    np.testing.assert_allclose(solid, plane, rtol=tolerance)


@pytest.mark.parametrize("kind", ["anomaly", "inclusions", "edges"])
def test_the_priors_gradients_match_finite_differences(ball, kind):
    prior = PriorSettings(kind=kind).build(ball[0].mesh, 1.0)
    if kind == "inclusions":  # Two that overlap, and one through the wall.
        own = prior.parameterisation
        places = [[0.002, 0.003, 0.055], [0.02, 0.004, 0.07], [-0.05, 0.005, 0.03]]
        slots_of(own.start)[:3] = [
            own.disc(k, p, 0.018) for k, p in zip((1, -1, 1), places, strict=True)
        ]
        assert (
            own.log_density(own.start[None]) < eb.Parameterisation.log_density(own, own.start) - 5
        )
    check_prior(prior)


def test_a_lone_ring_mirrors_an_object():
    mesh = mesh_of(as_setup(changed(TANK, electrodes={"width": 0.01, "rings": [0.06]})))
    own = PriorSettings(kind="inclusions").build(mesh, 1.0).parameterisation
    theta = np.zeros((2, len(own.start)))
    slots_of(theta)[0, 0] = slot = np.r_[2.0, np.random.default_rng(0).normal(0, 0.5, PARAMETERS)]
    slots_of(theta)[1, 0] = own.mirrored(slot)
    np.testing.assert_allclose(own.mirrored(own.mirrored(slot)), slot)
    first, second = own.describe(theta)["inclusion_outline"][:, 0]
    np.testing.assert_allclose(second[[0, 1, 5]], [0, 0, 0.12] + first[:3] * [1, 1, -1], atol=1e-6)


@given(seed=st.integers(0, 1000))
def test_an_ellipsoid_holds_as_many_points_as_its_volume_says(seed):
    rng = np.random.default_rng(seed)
    axes, centre = 0.5 * np.eye(3) + rng.uniform(-0.15, 0.15, (3, 3)), rng.uniform(-0.1, 0.1, 3)
    outline = centre + np.vstack([axes, -axes])
    inside = covered(outline, rng.uniform(-1, 1, (20_000, 3)))
    assert moments(outline)[1] == pytest.approx(centre)
    assert abs(inside.mean() - moments(outline)[0] / 8) < 4 * inside.std() / len(inside) ** 0.5


@pytest.mark.parametrize(
    "prior", ["smooth", "edges", pytest.param("inclusions", marks=pytest.mark.slow)]
)
def test_each_prior_finds_the_ball(ball, prior):
    result = eb.reconstruct(ball[0], reference=ball[1], prior=prior, method="map")
    assert_objects(result.objects, [("conductive", CENTRE)], within=0.008)


def test_a_ball_has_its_volume_and_every_output(ball, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    eb.reconstruct(ball[0], reference=ball[1], prior="anomaly").save("o")
    (found,) = json.loads(Path("o/summary.json").read_text())["objects"]
    assert found["size_interval"][0] < 4 / 3 * np.pi * RADIUS**3 < found["size_interval"][1]
    assert found["centre"] == pytest.approx(CENTRE, abs=0.003)
    assert "size (m³)" in Path("o/report.html").read_text("utf-8")
    for ending in ("npz", "csv", "vtu"):
        assert cli(f"export o images.{ending} --pixels 24").exit_code == 0
    voxels, table, cells = (
        np.load("images.npz"),
        pd.read_csv("images.csv"),
        meshio.read("images.vtu"),
    )
    layer, row, column = np.nonzero(voxels["labels"] == 2)
    centres = cells.points[cells.cells_dict["tetra"]].mean(axis=1)
    for places in (
        np.column_stack([voxels["x"][column], voxels["y"][row], voxels["z"][layer]]),
        table.loc[table["labels"] == 2, ["x", "y", "z"]].to_numpy(),
        centres[cells.cell_data["labels"][0] == 2],
    ):
        assert places.mean(axis=0) == pytest.approx(CENTRE, abs=0.004)


def pail_readings(shapes, **tables):
    phantom, built = {"background": 0.2, "shapes": shapes}, changed(PAIL, **tables)
    return eb.simulate(phantom, built, noise=0.0005, seed=len(shapes))[0].voltages


def is_deformed(notes):
    return any("as wide as stated" in each for each in notes)


@pytest.mark.parametrize(
    ("radius", "rings", "twist"),
    [pytest.param(0.054, [0.04, 0.08], 0, marks=pytest.mark.slow), (0.06, [0.048, 0.088], 2.0)],
)
def test_a_reference_corrects_the_width_and_the_electrodes_places(radius, rings, twist):
    angles = 22.5 * np.arange(16) + twist * np.tile([1, -1], 8)
    electrodes = {"rings": rings, "angles": angles, "first_angle": None, "direction": None}
    built = changed(PAIL, body={"radius": radius}, electrodes=electrodes)
    data, water = eb.simulate({"background": 0.2, "shapes": [BEAD]}, built, noise=0.0005)
    result = eb.reconstruct(data.voltages, PAIL, water.voltages, prior="inclusions", method="map")
    assert is_deformed(result.summary["warnings"])
    assert result.mesh.electrode_centres == pytest.approx(data.mesh.electrode_centres, abs=0.005)
    places = np.array(
        [result.mesh.nodes[each].mean(axis=(0, 1)) for each in result.mesh.electrodes]
    )
    # Half the twist: an electrode that had not slid would be off by all of it.
    assert (
        np.abs(np.angle(places[:, :2] @ [1, 1j] / np.exp(1j * np.radians(angles)), True)).max() < 1
    )
    assert_objects(result.objects, [("resistive", BEAD["centre"])], within=0.005)


@pytest.mark.parametrize("balls", [[(0.0, 5.0)], [(-0.028, 0.04), (0.028, 0.04)]])
@pytest.mark.slow
def test_an_uneven_reference_is_not_taken_for_a_deformed_body(balls):
    shapes = [BALL | {"centre": [x, 0, 0.06], "radius": 0.025, "conductivity": k} for x, k in balls]
    found = eb.check(1.01 * (reference := pail_readings(shapes)), PAIL, reference)
    assert found.passed
    assert not is_deformed(found.notes)


@pytest.mark.slow
def test_the_liquid_that_an_object_displaces_is_no_object():
    rise = 4 / 3 * BEAD["radius"] ** 3 / 0.06**2
    data, water = pail_readings([BEAD], body={"height": 0.12 + rise}), pail_readings([])
    result = eb.reconstruct(data, PAIL, water, prior="inclusions", method="map")
    assert_objects(result.objects, [("resistive", BEAD["centre"])], within=0.005)


def test_a_series_follows_the_ball(ball):
    result = eb.series(np.array([each.voltages for each in ball]), TANK, reference=2)
    assert result.at([CENTRE], [1])["ratio_lower"] > 1
    assert result.images()["ratio"].shape == (2, 16, 16, 16)
    assert 'type="range"' in result.page()


@pytest.mark.slow
def test_a_long_pipe_gives_its_gas_fraction(tmp_path):
    fractions = np.array([0.1, 0.25, 0.5])
    core = {"shape": "circle", "centre": [0.004, 0.006], "conductivity": 1e-3}
    pairs = [
        eb.simulate(
            {"background": 1.0, "shapes": [core | {"radius": radius}]}, PIPE, noise=0.002, seed=seed
        )
        for seed, radius in enumerate(0.05 * np.sqrt(fractions))
    ]
    eb.series([gas.voltages for gas, _ in pairs], PIPE, pairs[0][1]).save(tmp_path)
    _, lower, upper = eb.Result.open(tmp_path).frames.regions[:, 0, 1].T
    assert ((lower < fractions) & (fractions < upper) & (upper < 1.3 * lower)).all()


@pytest.mark.parametrize("seed", [5, 11])
@pytest.mark.slow
def test_flows_in_a_long_pipe_are_within_their_intervals(seed):
    """On seed 5, a climb with no limit on its amplitude runs off to a false mode."""
    _, found, true = map(np.array, zip(*series.pipe(seed), strict=True))
    mean, lower, upper = found.T / true
    # Of nine honest 90% intervals, more than two miss in one run of twenty.
    assert np.sum((lower < 1) & (upper > 1)) >= 7
    assert np.abs(mean - 1).max() < 0.1
    assert upper.max() < 1.4


def test_act5_files_give_their_own_patterns(tmp_path):
    rng = np.random.default_rng(0)
    currents, voltages = rng.normal(0, 1e-4, (32, 9)), rng.normal(size=(32, 9))
    currents -= 0.999 * currents.mean(axis=0)  # as measured currents nearly balance
    frames = voltages[..., None] + rng.normal(0, 1e-6, (32, 9, 5))
    savemat(tmp_path / "a.mat", {"current_patterns": currents, "frame_voltage": frames})
    recording = eb.load(tmp_path / "a.mat", "act5")
    np.testing.assert_allclose(recording.protocol.currents, currents.T, atol=2e-7)
    np.testing.assert_allclose(
        recording.voltages, (voltages - np.roll(voltages, -1, 0)).T, atol=1e-5
    )


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"body": {"depth": 0.1}}, "depth is for a 2D body"),
        ({"body": {"height": None}}, "needs height"),
        ({"electrodes": {"rings": None}}, "rings, or positions"),
        ({"electrodes": {"rings": [0.04, 0.08, 0.1]}}, "do not fill 3 rings"),
        ({"electrodes": {"rings": [0.04, 0.115]}}, "electrode 9 runs from z = 0.105 to 0.125"),
        ({"electrodes": {"rings": [0.04, 0.05]}}, "overlap"),
        ({"body": {"shape": "disc", "height": None, "depth": 0.1}}, "need a 3D body"),
    ],
)
def test_bad_bodies_are_named(tables, words):
    with pytest.raises(eb.InputError, match=re.escape(words)):
        mesh_of(as_setup(changed(TANK, **tables)))


def test_an_electrode_off_the_box_is_named():
    places = [[0.05, 0, 0], [-0.05, 0, 0], [0, 0.05, 0.045], [0, 0, 0.05]]
    electrodes = {"count": 4, "width": 0.02, "positions": places}
    with pytest.raises(eb.InputError, match="electrode 3 does not lie within one face"):
        mesh_of(as_setup({"body": {"shape": "box", "size": [0.1] * 3}, "electrodes": electrodes}))
