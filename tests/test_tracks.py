"""Objects in motion, and live use."""

import json
import re
from pathlib import Path

import live_folder
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from tanks import SETUP_TEXT, changed, cli
from test_docs import blocks
from test_series import disc, record

import eitbayes as eb
from eitbayes.timeseries.kalman import Step, smoothed

SETUP = changed(prior={"kind": "auto"})
COUNT, BORN, LOST = 16, 5, 11  # The metal is in frames 6 to 11, and frame 9 is blank.
ROD = 0.05 * np.exp(0.25j * np.arange(COUNT))
METAL = -0.03 - 0.05j + 0.004j * np.arange(COUNT)


def place(number):
    return np.array([number.real, number.imag])


@pytest.fixture(scope="module")
def moving():
    def body(frame):
        metal = disc(100 if BORN <= frame < LOST else 1, 0.012, place(METAL[frame]))
        return lambda points: disc(1e-3, 0.016, place(ROD[frame]))(points) * metal(points)

    *frames, water = record([*map(body, range(COUNT)), lambda _: 1.0], noise=0.002)
    frames[8] *= 0
    return np.array(frames), water


def test_the_default_prior_follows_objects_that_come_and_go(rig, moving):
    np.savetxt("frames.csv", moving[0], delimiter=",")
    np.savetxt("water.csv", moving[1][None], delimiter=",")
    Path("rig.toml").write_text(SETUP_TEXT + "[series]\nrate = 5\n")
    command = "run frames.csv --setup rig.toml --reference water.csv --series --prior auto --out o"
    assert cli(command).exit_code == 0
    table, result = pd.read_csv("o/tracks.csv"), eb.Result.open("o")
    bounded = [name + end for name in ("x", "y", "size") for end in ("", "_lower", "_upper")]
    assert list(table) == ["frame", "time", "track", "kind", "probability", *bounded]
    assert result.summary["tracks"] == [
        {"track": 1, "kind": "resistive", "frames": [1, COUNT]},
        {"track": 2, "kind": "conductive", "frames": [BORN + 1, LOST]},
    ]
    assert 9 not in set(table["frame"])
    assert "no answer for frame 9" in result.summary["warnings"][-1]
    true = np.where(table["track"] == 1, ROD[table["frame"] - 1], METAL[table["frame"] - 1])
    assert np.abs(table["x"] + 1j * table["y"] - true).max() < 0.002
    assert np.mean((table["x_lower"] < true.real) & (true.real < table["x_upper"])) > 0.7
    assert table["size"][table["track"] == 1].mean() == pytest.approx(np.pi * 0.016**2, rel=0.15)
    assert result.frames.regions[0, 0, 1, 0] == pytest.approx(0.16**2, rel=0.1)
    draws = result.draws([place(ROD[2])], [3, 9, 16])[0, :, :, 0]
    np.testing.assert_allclose(np.median(draws, axis=0), [0, np.nan, 1], atol=0.1)
    film = json.loads(re.search(r"const film = (.*);", Path("o/report.html").read_text())[1])
    assert [len(each) for each in film["outlines"][4:12]] == [1, 2, 2, 2, 0, 2, 2, 1]
    assert (
        cli(f"{command} --prior smooth --overwrite".replace("frames.csv", "water.csv")).exit_code
        == 0
    )
    assert not Path("o/tracks.csv").exists()


def test_the_smoother_gives_the_exact_posterior_of_a_random_walk():
    rng, count, draws = np.random.default_rng(0), 6, 4000
    values, steps = rng.normal(size=count), []
    mean, variance, errors = np.zeros(1), 0.0, np.zeros((1, draws))
    for value in values:
        predicted, ahead, before = mean, errors + rng.normal(size=draws), variance
        variance = gain = (before + 1) / (before + 2)
        mean, errors = mean + gain * (value - mean), ahead + gain * (rng.normal(size=draws) - ahead)
        backward = np.array([[before / (before + 1)]])
        steps.append(Step(*[np.zeros(0)] * 3, mean, errors, predicted, ahead, backward, 0, 0))
    found = list(smoothed(steps))[::-1]
    prior = np.minimum.outer(*[np.arange(1, count + 1)] * 2)
    covariance = np.linalg.inv(np.linalg.inv(prior) + np.eye(count))
    np.testing.assert_allclose([each.mean[0] for each in found], covariance @ values)
    error = covariance.max() * np.sqrt(2 / draws)
    np.testing.assert_allclose(
        np.cov([each.errors[0] for each in found]), covariance, atol=4 * error
    )


@pytest.mark.parametrize("start", ["reference", "calibration"])
def test_a_tracker_takes_one_frame_at_a_time(moving, start):
    frames, water = moving
    tracker = eb.Tracker(SETUP, water if start == "reference" else eb.calibrate(water, SETUP))
    states = [tracker.update(each) for each in frames]
    assert [[x["track"] for x in states[at].objects] for at in (0, 6, 8, 15)] == [
        [1],
        [1, 2],
        [],
        [1],
    ]
    assert states[-1].objects[0]["centre"] == pytest.approx(place(ROD[-1]), abs=0.002)
    assert states[0].regions["all"]["fraction"] == pytest.approx(0.16**2, rel=0.1)
    assert states[0].images()["change"][16, 24] < -0.8
    assert states[8].regions is None
    with pytest.raises(eb.NoAnswerError, match="frame 9: most readings"):
        states[8].images()
    with pytest.raises(eb.InputError, match="one frame, found 2"):
        tracker.update(frames[:2])


def test_a_tracker_gives_a_faint_change_as_a_field():
    water, body = record([lambda _: 1.0, lambda points: 1 + points[:, 0]])
    state = eb.Tracker(changed(SETUP, regions={"east": "right"}), water).update(body)
    assert not state.objects
    lower, upper = state.regions["east"]["ratio_interval"]
    assert lower < 1 + 0.4 / (3 * np.pi) < upper < lower + 0.02


def test_a_series_takes_an_iterator(moving):
    frames, water = moving[0][:5], moving[1]
    pd.testing.assert_frame_equal(
        eb.series(iter(frames), SETUP, water).tracks, eb.series(frames, SETUP, water).tracks
    )
    with pytest.raises(eb.InputError, match="found none"):
        eb.series(iter([]), SETUP, water)


def test_the_example_follows_a_folder(tmp_path):
    state = live_folder.follow(tmp_path, live_folder.TANK, live_folder.pretend(tmp_path), 1.0)
    pyplot.close("all")
    assert state.frame == len(live_folder.PATH)
    assert state.objects[0]["centre"] == pytest.approx(live_folder.PATH[-1], abs=0.003)


def test_the_iirc_rod_gives_one_track_round_the_tank(data):
    tables = {"protocol": {"driven": "kept", "current": "unknown"}, "electrodes": {"width": 0.01}}
    setup = changed(
        SETUP, **tables, data={"variable": "v_rotate"}, reference={"variable": "v_reference"}
    )
    tracks = eb.series(data / "tanks/iirc_data_2006.mat", setup).tracks
    assert tracks["track"].tolist() == [1] * 100
    assert np.ptp(np.unwrap(np.arctan2(tracks["y"], tracks["x"]))) > 4 * np.pi


def test_the_page_on_tracking():
    names = {}
    exec("\n".join(blocks("tracking.md", "python")), names)
    assert names["centre"] == pytest.approx([0.05, 0.02], abs=0.002)
