"""A flat body that is not as drawn, and the derivative by which it is fitted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tanks import SETUP, assert_objects, changed

import eitbayes as eb
from eitbayes.rig.flat_shape import FlatShape
from eitbayes.study.setups import as_setup, mesh_of

ANGLES = 90 - 22.5 * np.arange(16)
DISC = eb.disc_mesh(0.1, ANGLES, 0.015, 0.05)
PROTOCOL = eb.named_protocol(16, current=0.001)
ROD = [("resistive", (0.04, 0.02))]


def built(oval=0.0, slide=0.0):
    """A finer mesh whose axes differ by `oval`, with electrode 12 moved by `slide` degrees."""
    mesh = eb.disc_mesh(0.1, ANGLES + slide * (np.arange(16) == 11), 0.015, 0.05, refinement=1.7)
    return mesh.moved(mesh.nodes * [oval / 2, -oval / 2])


def readings(mesh, rod, seed):
    inside = np.linalg.norm(mesh.cell_centres - ROD[0][1], axis=1) < 0.02
    clean = eb.ForwardModel(mesh, PROTOCOL, 1e-3, order=2).voltages(0.5 - 0.49 * rod * inside)
    return clean * (1 + 0.002 * np.random.default_rng(seed).standard_normal(clean.shape))


def farthest(centres, mesh):
    """The greatest gap between two sets of electrodes, once they are laid on each other."""
    ours, theirs = (np.asarray(each) @ [1, 1j] for each in (centres, mesh.electrode_centres))
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    return np.abs(ours * np.exp(1j * np.angle(np.vdot(ours, theirs))) - theirs).max()


def cylinder():
    body = {"shape": "cylinder", "radius": 0.1, "height": 0.1}
    electrodes = SETUP["electrodes"] | {"height": 0.03, "rings": [0.05]}
    return mesh_of(as_setup(SETUP | {"body": body, "electrodes": electrodes}, None)).solid


@pytest.mark.parametrize(("make", "order"), [(lambda: DISC, 1), (lambda: DISC, 2), (cylinder, 1)])
def test_the_shape_jacobian_matches_finite_differences(make, order):
    mesh, rng = make(), np.random.default_rng(0)
    mesh = eb.Mesh(mesh.nodes, mesh.cells, mesh.electrodes, mesh.depth)
    sigma, motions = rng.lognormal(size=len(mesh.cells)), rng.normal(size=(2, *mesh.nodes.shape))
    slopes = eb.ForwardModel(mesh, PROTOCOL, 1e-3, order).shape_jacobian(sigma, motions)
    after, before = (
        eb.ForwardModel(mesh.moved(step * motions[1]), PROTOCOL, 1e-3, order).voltages(sigma)
        for step in (1e-7, -1e-7)
    )
    measured = (after - before) / 2e-7
    np.testing.assert_allclose(slopes[..., 1], measured, atol=1e-5 * np.nanmax(np.abs(measured)))


@given(st.integers(0, 1000))
def test_a_deformed_wall_keeps_its_length_and_its_place(seed):
    shape = FlatShape.of(DISC)
    moved = shape.mesh(0.02 * np.random.default_rng(seed).standard_normal(shape.count))
    lengths = [each.measures(each.boundary).sum() for each in (moved, DISC)]
    assert lengths[0] == pytest.approx(lengths[1], rel=1e-3)
    assert np.abs(moved.electrode_centres.mean(axis=0)).max() < 1e-4


@pytest.mark.parametrize("with_reference", [True, False])
@pytest.mark.parametrize("flaw", [{"oval": 0.1}, {"slide": 10.0}])
def test_a_body_that_is_not_as_drawn_is_fitted(flaw, with_reference):
    mesh = built(**flaw)
    reference = readings(mesh, False, 1) if with_reference else None
    result = eb.reconstruct(
        readings(mesh, True, 2), SETUP, reference, prior="inclusions", method="map"
    )
    assert_objects(result.objects, ROD, within=0.002)
    stated = farthest(DISC.electrode_centres, mesh)
    # Stretching also changes the gaps along the wall, part of which no reading can tell.
    assert farthest(result.summary["rig"]["electrode_centres"], mesh) < stated / 2
    assert any("another body" in each for each in result.summary["warnings"])
    # Programs that know only the set-up get its pixels, and may ask for any of its points.
    np.testing.assert_allclose(result.images(8)["x"], 0.025 * (np.arange(8) - 3.5), atol=1e-4)
    assert np.isfinite(result.at(DISC.electrode_centres)["map"]).all()


def test_a_body_that_is_as_drawn_is_left_alone():
    mesh = built()
    result = eb.reconstruct(readings(mesh, True, 2), SETUP, readings(mesh, False, 1), method="map")
    assert farthest(result.summary["rig"]["electrode_centres"], DISC) < 1e-9
    assert not result.summary["warnings"]


def with_rod(centre, radius, setup=SETUP):
    rod = {"shape": "circle", "centre": centre, "radius": radius, "conductivity": 0.005}
    return eb.simulate({"background": 0.5, "shapes": [rod]}, setup, noise=0.002, seed=3)


def test_a_speck_in_the_reference_is_not_taken_for_a_shape_or_shown_as_a_ghost():
    speck = with_rod((0.02, -0.055), 0.011)[0]
    result = eb.reconstruct(with_rod((-0.03, 0.04), 0.02)[0], reference=speck, method="map")
    assert not result.fits
    assert "holds an object" in result.summary["warnings"][0]


@pytest.mark.parametrize("with_reference", [True, False])
def test_the_errors_of_few_readings_do_not_pass_for_an_object(with_reference):
    rod, water = with_rod((-0.03, 0.03), 0.022, changed(electrodes={"count": 6}))
    reference = water if with_reference else None
    result = eb.reconstruct(rod, reference=reference, prior="inclusions", method="map")
    assert_objects(result.objects, [("resistive", (-0.03, 0.03))], within=0.003)
