"""Whole analyses of simulated recordings."""

import numpy as np
import pytest
from tanks import OBJECTS, PHANTOM, SETUP, assert_objects, changed

import eitbayes as eb


def test_the_default_run_converges_and_finds_the_objects(result):
    assert result.converged
    assert result.fits
    assert result.summary["ess_min"] >= 400
    assert result.summary["nested_r_hat_max"] <= 1.01
    assert result.summary["change_explained"] > 0.95
    assert_objects(result.objects, OBJECTS, within=0.005)
    for name in ("background", "reference_conductivity"):
        draws = result.pooled(name)
        assert abs(draws.mean() - 0.5) < 4 * draws.std() < 0.1


def test_images_are_the_right_way_up_and_agree_with_the_draws(result):
    images = result.images(64)
    assert images["units"] == "S/m"
    assert images["y"][0] == -images["x"][0] == pytest.approx(0.1 - 0.1 / 64, rel=2e-3)
    assert np.isnan(images["mean"][0, 0])
    assert images["labels"][0, 0] == 0
    for (kind, (x, y)), label in zip(OBJECTS, (2, 1), strict=True):
        row, column = np.abs(images["y"] - y).argmin(), np.abs(images["x"] - x).argmin()
        assert images["labels"][row, column] == label
        assert images[f"p_{kind}"][row, column] > 0.95
        point = np.array([[images["x"][column], images["y"][row]]])
        draws = (result.basis.at(point) @ result.pooled("conductivity").T)[0]
        ratios = draws / result.pooled("reference_conductivity")
        expected = {"mean": draws.mean(), "sd": draws.std(ddof=1), "ratio": ratios.mean()}
        expected |= {"lower": np.quantile(draws, 0.05), "ratio_upper": np.quantile(ratios, 0.95)}
        assert {key: images[key][row, column] for key in expected} == pytest.approx(expected)
        assert 0 < images["mcse"][row, column] < 0.06 * images["sd"][row, column]


@pytest.mark.parametrize("method", ["map", "laplace"])
def test_absolute_imaging_needs_no_reference(recordings, method):
    found = eb.reconstruct(recordings[0], method=method)
    assert_objects(found.objects, OBJECTS, within=0.01)
    assert found.arrays("map", "background")[0] == pytest.approx(0.5, rel=0.1)
    assert found.summary["r_hat_max"] is None
    assert ("mean" in found.images(8)) == (method == "laplace")
    assert ("Laplace" in repr(found)) == (method == "laplace")


def test_a_recording_against_itself_shows_nothing(recordings):
    found = eb.reconstruct(recordings[1], reference=recordings[1], method="laplace")
    assert found.fits
    assert found.objects == []
    assert found.summary["change_explained"] is None


@pytest.mark.parametrize(
    ("tables", "gain", "units", "background"),
    [
        ({"body": {"depth": "unknown"}}, 1, "S", 0.025),
        ({"protocol": {"current": "unknown"}}, 1, "relative", 1),
        ({"data": {"gain": "unknown"}}, 7, "relative", 1),
        ({"data": {"gain": 7}}, 7, "S/m", 0.5),
    ],
)
def test_every_result_carries_its_true_unit(recordings, tables, gain, units, background):
    voltages, reference = (gain * each.voltages for each in recordings)
    found = eb.reconstruct(voltages, changed(**tables), reference, method="map")
    assert found.units == found.tree["map"]["conductivity"].units == units
    assert found.arrays("map", "background")[0] == pytest.approx(background, rel=0.03)
    assert_objects(found.objects, OBJECTS, within=0.01)


def test_missing_readings_are_left_out(recordings):
    voltages = recordings[0].voltages.copy()
    voltages[4] = voltages[:, 9] = np.nan
    found = eb.reconstruct(voltages, SETUP, recordings[1], method="map")
    np.testing.assert_array_equal(found.protocol.missing, np.isnan(voltages))
    assert_objects(found.objects, OBJECTS, within=0.01)


def test_known_contacts_and_noise_on_ones_own_mesh():
    recording, _ = eb.simulate(PHANTOM | {"contact_impedance": 0.002}, SETUP, noise=0)
    voltages = recording.voltages + np.random.default_rng(0).normal(0, 1e-5, (16, 16))
    given = {"protocol": recording.protocol, "contact_impedance": 0.002, "method": "map"}
    found = eb.reconstruct(voltages, recording.mesh, noise=1e-10, **given)
    assert_objects(found.objects, OBJECTS, within=0.01)
    np.testing.assert_allclose(found.arrays("map", "contact_impedance")[0], 0.002)
    assert not eb.reconstruct(voltages, recording.mesh, noise=1e-12, **given).fits


def test_unknown_contacts_are_recovered_from_driven_readings():
    contacts = 0.02 * np.random.default_rng(0).lognormal(0, 0.4, 16)
    setup = changed(protocol={"driven": "kept"})
    recording, _ = eb.simulate(PHANTOM | {"contact_impedance": contacts}, setup)
    found = eb.reconstruct(recording, method="laplace")
    draws = found.pooled("contact_impedance")
    assert (np.abs(draws.mean(axis=0) - contacts) < 4 * draws.std(axis=0)).all()
    assert np.corrcoef(draws.mean(axis=0), contacts)[0, 1] > 0.9
    assert_objects(found.objects, OBJECTS, within=0.01)


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize(
    "protocol",
    [
        {"order": "rotating"},
        {"drive": "skip 2", "measure": "skip 2"},
        {"drive": "skip 1", "measure": "skip 1", "order": "rotating"},
    ],
)
def test_a_wrong_setup_does_not_fit(recordings, protocol, with_reference):
    voltages, reference = (each.voltages[~each.protocol.missing] for each in recordings)
    found = eb.reconstruct(
        voltages, changed(protocol=protocol), reference if with_reference else None
    )
    assert not found.fits
    assert found.objects == []
    with pytest.raises(eb.NoAnswerError, match="does not fit"):
        found.images(unconverged=True)


@pytest.mark.parametrize(
    "protocol",
    [
        {"drive": "opposite"},
        {"drive": "skip 4", "measure": "skip 4", "order": "rotating"},
        {"drive": "trigonometric", "driven": "kept"},
        {"drive": "trigonometric", "measure": "trigonometric", "driven": "kept"},
    ],
)
def test_other_protocols(protocol):
    found = eb.reconstruct(eb.simulate(PHANTOM, changed(protocol=protocol))[0], method="map")
    assert_objects(found.objects, OBJECTS, within=0.01)
    assert found.summary["warnings"] == []
