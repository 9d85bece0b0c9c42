"""What the user states is used or named, and what is left out is counted."""

from pathlib import Path

import numpy as np
import pytest
from tanks import PHANTOM, SETUP, changed

import eitbayes as eb
from eitbayes.io import read
from eitbayes.screening.rounding import rounding_variance
from eitbayes.study import frame_reader
from eitbayes.study.init import setup_text

TAKEN = ~eb.named_protocol(16).missing


@pytest.fixture(scope="module")
def objects(recordings):
    return recordings[0].voltages[TAKEN]


@pytest.fixture(scope="module")
def water(recordings):
    return recordings[1].voltages[TAKEN]


def test_a_recording_takes_on_the_setup_that_comes_with_it(recordings):
    deeper = eb.check(recordings[1], changed(body={"depth": 0.1}, data={"exclude": [3]}))
    assert deeper.background == pytest.approx(0.25, rel=0.03)
    assert "Electrode 3 is excluded" in deeper.notes[0]
    assert eb.load(recordings[1], SETUP).mesh is recordings[1].mesh
    for setup, message in [
        ("no such rig", "no such file"),
        (changed(protocol={"current": 0.002}), r"another \[protocol\]"),
        (changed(data={"units": "mV"}), r"another data\.units"),
        (changed(electrodes={"count": 8}), "8"),
    ]:
        with pytest.raises(eb.InputError, match=message):
            eb.reconstruct(recordings[0], setup)
    with pytest.raises(eb.InputError, match="that of the Recording"):
        eb.load(recordings[0], protocol=eb.named_protocol(16, "opposite"))


@pytest.fixture
def placeholder(tmp_path, recordings):
    """A file of water, recorded at 1 mA, whose own protocol says 1 A."""
    protocol, path = eb.named_protocol(16), tmp_path / "a.npz"
    arrays = {"currents": protocol.currents, "measurements": protocol.measurements}
    np.savez(path, voltages=recordings[1].voltages, **arrays)
    return path


@pytest.mark.parametrize("table", [SETUP["protocol"], {"current": 0.001}])
def test_a_stated_current_wins(placeholder, table):
    found = eb.check(placeholder, SETUP | {"protocol": table}, placeholder)
    assert found.background == pytest.approx(0.5, rel=0.03)
    assert found.notes == ["The stated current of 0.001 A is used in place of the file's 1 A."]


def test_an_unknown_current_wins_but_a_built_in_one_does_not(placeholder):
    assert eb.load(placeholder, SETUP | {"protocol": {"current": "unknown"}}).units == "relative"
    found = eb.load(placeholder, "kit4")
    assert (found.protocol.currents.max(), found.warnings) == (1, ())


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"protocol": {"drive": "opposite"}}, "[protocol] differs"),
        ({"protocol": {"order": "rotating", "driven": "kept"}}, "[protocol] differs"),
        ({"data": {"frequency": 2}}, "this format: frequency"),
        ({"body": {"scale": 0.01}}, "body.scale"),
        ({"noise": {"unknown_scale": True}}, "noise.unknown_scale"),
        ({"body": {"conductivity_range": [1, 2]}, "data": {"gain": "unknown"}}, "range"),
    ],
)
def test_a_setting_without_effect_is_named(placeholder, tables, words):
    agreeing = changed(protocol={"current": 1})
    assert eb.load(placeholder, agreeing).warnings == ()
    (note,) = eb.load(placeholder, changed(agreeing, **tables)).warnings
    assert words in note


def test_a_variable_of_a_file_that_has_none_is_named(rig):
    assert "this format: variable" in eb.load("data.npy:volts", SETUP).warnings[0]


@pytest.mark.parametrize("degrees", [20, 59, 90, 135, 180, -100])
def test_a_common_phase_changes_nothing(objects, degrees):
    lagging = objects * np.exp(0.05j * np.random.default_rng(0).normal(size=208))
    plain, turned = (
        eb.check(lagging * np.exp(1j * np.radians(each)), SETUP) for each in (0, degrees)
    )
    np.testing.assert_allclose(turned.voltages, plain.voltages)
    np.testing.assert_allclose(turned.voltages[TAKEN], lagging.real, rtol=2e-3)
    assert turned.notes == []


def test_a_phase_that_drifts_through_a_series_read_in_blocks(rig, objects, water, monkeypatch):
    monkeypatch.setattr(read, "_LARGE", 0)
    monkeypatch.setattr(frame_reader, "BLOCK", 2)
    frames = np.array([water, water, (4 * water + objects) / 5, water, water])
    frames *= np.random.default_rng(0).normal(1, 0.002, frames.shape)
    np.save("turned.npy", frames * np.exp(1j * np.radians([80, 89, 91, 170, 260]))[:, None])
    plain = eb.series(frames, SETUP, water)
    turned = eb.series("turned.npy", SETUP, water * np.exp(2j))
    np.testing.assert_allclose(turned.frames.regions, plain.frames.regions, atol=1e-4)


@pytest.mark.parametrize("large", [0, np.inf], ids=["in blocks", "whole"])
def test_a_series_takes_the_files_times(rig, water, monkeypatch, large):
    times = np.array([2.0, 2.1, 2.25, 2.3, 2.7])
    frames = water * np.random.default_rng(0).normal(1, 0.002, (5, 208))
    header = ",".join(["time", *(f"V{k}" for k in range(208))])
    np.savetxt("timed.csv", np.c_[times, frames], delimiter=",", header=header, comments="")
    monkeypatch.setattr(frame_reader, "BLOCK", 2)
    monkeypatch.setattr(read, "_LARGE", large)
    result = eb.series("timed.csv", changed(data={"frames": [2, 4]}))
    np.testing.assert_array_equal(result.time, times[1:4])
    np.testing.assert_array_equal(result.table()["time"].unique(), times[1:4])


def test_a_stated_rate_wins_and_a_series_names_what_it_does_not_use(rig, water):
    np.savetxt("timed.csv", np.c_[[0.5, 1.5], [water, water]], delimiter=",")
    tables = {"series": {"rate": 4}, "noise": {"standard_deviation": 1e-5}}
    result = eb.series(
        "timed.csv", changed(**tables, data={"times": 1, "exclude_readings": [[2, 3]]})
    )
    np.testing.assert_array_equal(result.time, [0, 0.25])
    notes = " ".join(result.summary["warnings"])
    assert "in a series: noise.standard_deviation" in notes
    assert "leaves out 1 of the readings" in notes


def test_single_readings_are_excluded_and_counted(recordings, objects, water):
    setup = changed(data={"exclude_readings": [14, [3, 2]]})
    spoiled = objects.copy()
    spoiled[[13, 27]] = 1.0
    found = eb.load(spoiled, setup)
    np.testing.assert_array_equal(found.voltages[TAKEN], np.where(spoiled < 1, objects, np.nan))
    assert found.dropped == 2
    # A frame that is stored with its driven readings counts them too.
    full = eb.load(recordings[0].voltages, changed(data={"exclude_readings": [20, [3, 5]]}))
    np.testing.assert_array_equal(full.voltages, found.voltages)
    checked = eb.check(spoiled, changed(setup, reference={"exclude_readings": [1]}), water)
    assert checked.understood["Readings"].endswith("; 3 dropped")
    for beyond in (209, [1, 14], [17, 1]):
        with pytest.raises(eb.InputError, match="a frame has 208 readings in 16 patterns"):
            eb.load(objects, changed(data={"exclude_readings": [beyond]}))


def test_readings_next_to_the_drive(rig):
    setup = changed(protocol={"omit_neighbours": 1})
    recording = eb.simulate(PHANTOM, setup)[1]
    np.testing.assert_array_equal(np.flatnonzero(~recording.protocol.missing[0]), range(3, 14))
    np.save("a.npy", values := recording.voltages[~recording.protocol.missing])
    np.testing.assert_array_equal(eb.load("a.npy", setup).voltages, recording.voltages)
    assert "\nomit_neighbours = 1" in setup_text("a.npy")
    with pytest.raises(eb.InputError, match="omit_neighbours = 1"):
        eb.load(values, SETUP)
    skipping = eb.named_protocol(32, "skip 4", "skip 4", omit_neighbours=1)
    assert (~skipping.missing).sum() == 736


def test_quadruples_from_a_file(rig):
    rows = [[1, 2, 4, 5], [1, 2, 7, 6], [9, 3, 16, 1]]
    Path("Quads.csv").write_text("A,B,M,N\n" + "\n".join(",".join(map(str, r)) for r in rows))
    setup = SETUP | {"protocol": {"quadruples": "Quads.csv", "current": 0.002}}
    found = eb.load([1.0, 2.0, 3.0], setup).protocol
    assert found.difference_from(eb.quadruple_protocol(16, rows, 0.002)) is None
    Path("Quads.csv").write_text("1,2,4\n1,2,5\n")
    with pytest.raises(eb.InputError, match="expected four columns"):
        eb.load([1.0, 2.0], setup)


def test_zeros_that_fill_a_frame_are_left_out(water):
    found = eb.check(np.where(np.arange(208) < 120, water, 0), SETUP)
    assert found.background == pytest.approx(0.5, rel=0.03)
    assert "exactly zero, as if they were never taken. 88 readings" in found.notes[0]


def test_rounding_counts_as_noise(water):
    step = 1e-3
    rounded = np.round(water / 3, 3)
    assert (rounded == 0).any()
    np.testing.assert_allclose(eb.load(rounded, SETUP).variance[TAKEN], step**2 / 12)
    found = eb.check(rounded, SETUP)
    assert not np.isnan(found.voltages[TAKEN][rounded == 0]).any()
    share = step / np.sqrt(12 * np.mean(rounded**2))
    assert float(found.understood["Noise"].split("%")[0]) == pytest.approx(100 * share, rel=0.01)
    assert eb.load(water, SETUP).variance is None


def test_rounding_is_found_in_decimals_digits_and_counts(water):
    def steps(values):
        return np.sqrt(12 * rounding_variance(values))

    np.testing.assert_allclose(steps(np.round(water, 6).astype(np.float32).astype(float)), 1e-6)
    np.testing.assert_allclose(steps(np.round(water / 3.05e-5) * 3.05e-5), 3.05e-5)
    digits = np.array([float(f"{each:.2e}") for each in water])
    np.testing.assert_allclose(steps(digits), np.where(abs(digits) < 1e-3, 1e-6, 1e-5))
    assert not steps(water).any()


def test_noise_lets_rounding_average_away(water):
    noisy = np.round(water + np.random.default_rng(0).normal(0, 2e-5, (100, 208)), 5)
    quiet = np.round(np.tile(water, (100, 1)), 5)
    variances = [eb.load(each, SETUP).variance[TAKEN].mean() for each in (noisy, quiet)]
    assert variances == pytest.approx([(4 + 1 / 12) * 1e-12, 1e-10 / 12], rel=0.05)


def test_a_series_keeps_its_setup_when_the_reference_is_a_recording(recordings, water):
    result = eb.series([water, water], changed(regions={"upper": "top"}), recordings[1])
    assert result.region_names == ["all", "upper"]


def test_an_excluded_reading_is_counted_and_leaves_a_stated_covariance_usable(recordings):
    setup, variances = changed(data={"exclude_readings": [3, 50]}), np.linspace(1e-9, 2e-9, 208)
    result = eb.reconstruct(recordings[0].voltages, setup, noise=variances, method="map")
    assert result.summary["readings_left_out"] == 2
    sd = result.arrays("fit", "error_sd")[0][~recordings[0].protocol.missing]
    np.testing.assert_allclose(sd[~np.isnan(sd)] ** 2, variances[~np.isnan(sd)])
