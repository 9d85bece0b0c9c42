"""A rig that is learnt once, stored, and used again."""

import json
from pathlib import Path

import numpy as np
import pytest
from tanks import SETUP, SETUP_TEXT, assert_objects, changed, cli
from test_shape import ROD, built, farthest, readings

import eitbayes as eb

MESH = built(slide=8.0)
WATER, WITH_ROD = readings(MESH, False, 1), readings(MESH, True, 2)
STORED = Path(__file__).parent / "released" / "calibration-1.nc"


@pytest.fixture(scope="module")
def calibration():
    return eb.calibrate(WATER, SETUP)


def test_the_command_stores_a_rig_that_a_run_uses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rig.toml").write_text(SETUP_TEXT)
    for name, voltages in {"a": WATER, "b": 3 * readings(MESH, False, 3), "rod": WITH_ROD}.items():
        np.save(f"{name}.npy", voltages)
    command = "calibrate a.npy b.npy --setup rig.toml --out rig.nc"
    assert "electrode 12 is farthest off" in cli(command).output
    assert "a.npy, b.npy" in Path("rig.html").read_text(encoding="utf-8")
    assert cli(command).exit_code == 2
    assert (
        cli("run rod.npy --setup rig.toml --calibration rig.nc --method map --out x").exit_code == 0
    )
    summary = json.loads(Path("x/summary.json").read_text())
    assert_objects(summary["objects"], ROD, within=0.003)
    stored = eb.Calibration.open("rig.nc").dataset["electrode_centres"]
    np.testing.assert_allclose(summary["rig"]["electrode_centres"], stored, atol=1e-6)
    assert "--calibration rig.nc" in Path("x/report.html").read_text(encoding="utf-8")


def test_it_serves_another_mesh(calibration):
    finer = changed(body={"refinement": 1.2})
    result = eb.reconstruct(WITH_ROD, finer, calibration=calibration, method="map")
    assert farthest(result.summary["rig"]["electrode_centres"], MESH) < 0.003


def test_a_series_takes_its_shape(calibration):
    frames = np.array([readings(MESH, True, seed) for seed in range(5, 9)])
    result = eb.series(frames, SETUP, WATER, calibration=calibration)
    assert result.has_answer
    assert farthest(result.mesh.electrode_centres, MESH) < 0.003


def test_the_first_format_opens():
    result = eb.reconstruct(WITH_ROD, SETUP, calibration=STORED, method="map")
    assert farthest(result.summary["rig"]["electrode_centres"], MESH) < 0.003


def test_a_weak_channel_stands_out():
    voltages = readings(built(), False, 4)
    voltages[:, [4, 5]] *= 0.96  # the two pairs that hold electrode 6
    gains = eb.calibrate(voltages, SETUP).dataset["sense_gain"]
    assert gains.idxmin() == 6
    assert gains.min() == pytest.approx(0.96, abs=0.015)


def test_what_is_not_this_rig_is_refused(calibration, tmp_path):
    with pytest.raises(eb.InputError, match="other electrodes"):
        eb.reconstruct(WITH_ROD, changed(electrodes={"first_angle": 0}), calibration=calibration)
    with pytest.raises(eb.NoAnswerError, match="not one uniform body"):
        eb.calibrate(WATER, SETUP, WITH_ROD)
    (tmp_path / "text.nc").write_text("no calibration")
    for name, cause in (("text.nc", "foreign"), ("absent.nc", "no such file")):
        with pytest.raises(eb.InputError, match=cause):
            eb.Calibration.open(tmp_path / name)
    newer = calibration.dataset.assign_attrs(calibration_version=2)
    newer.to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    with pytest.raises(eb.InputError, match="Upgrade"):
        eb.Calibration.open(tmp_path / "newer.nc")


def test_a_body_with_an_object_is_called_uneven(calibration):
    assert not any("not uniform" in each for each in calibration.summary["notes"])
    assert any("not uniform" in each for each in eb.calibrate(WITH_ROD, SETUP).summary["notes"])
