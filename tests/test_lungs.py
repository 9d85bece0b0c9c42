"""Breaths, the pulse and the indices of ventilation."""

import json
from pathlib import Path

import numpy as np
import pytest
from tanks import SETUP_TEXT, changed, cli
from test_series import CHEST, disc, record

import eitbayes as eb
from eitbayes.lungs.indices import regional_delay
from eitbayes.results.cycles import cycles
from eitbayes.study.setups import as_setup

RATE, SECONDS, BREATHING, PULSE = 10, 24, 15, 78
SIDES = {"top": "front", "left": "right"}
DEEP = 0.12  # the right lung's rise in log resistivity


@pytest.fixture(scope="module")
def breathing():
    """From the left lung's depth to frames. The lungs are discs 0.01 m behind the middle."""
    organs = [((-0.045, -0.01), 0.035), ((0.045, -0.01), 0.035), ((0, 0.05), 0.018)]
    rest, *changed = record(
        [lambda _: 1.0, *(disc(np.exp(-0.1), r, c) for c, r in organs)], noise=0
    )
    time = np.arange(RATE * SECONDS) / RATE

    def frames(left, seed=0):
        volume, beat = (np.sin(np.pi * time * each / 60) ** 2 for each in (BREATHING, PULSE))
        amounts = np.column_stack([DEEP * volume, left * volume, 0.04 * beat]) / 0.1
        noise = np.random.default_rng(seed).normal(1, 0.001, (len(time), len(rest)))
        return (rest + amounts @ (changed - rest)) * noise

    return frames


def holds(index, true):
    return index["interval"][0] < true < index["interval"][1]


def test_the_command_compares_two_recordings(rig, breathing):
    first = breathing(DEEP)
    first[100] = 0
    np.save("<a>.npy", first)
    np.save("b.npy", breathing(DEEP / 2, 1))
    text = SETUP_TEXT.replace("depth", 'sides = { top = "front", left = "right" }\ndepth')
    Path("rig.toml").write_text(f"{text}[series]\nrate = {RATE}\n")
    assert cli("lungs <a>.npy --setup rig.toml --out o b.npy").exit_code == 0
    summary = json.loads(Path("o/summary.json").read_text())
    even, uneven = summary["recordings"]
    assert (even["name"], even["breaths"], uneven["breaths"]) == ("<a>.npy", 6, 6)
    assert even["breathing_rate"] == pytest.approx(BREATHING, abs=0.3)
    assert [even["heart_rate"], uneven["heart_rate"]] == pytest.approx([PULSE] * 2, abs=2)
    assert holds(even["right_share"], 0.5)
    assert uneven["right_share"]["median"] == pytest.approx(2 / 3, abs=0.04)
    assert even["centre_of_ventilation"]["median"] == pytest.approx(0.55, abs=0.015)
    assert even["tidal_change"]["median"] == pytest.approx(DEEP, rel=0.3)
    assert "change" not in even
    assert uneven["change"]["right_share"]["interval"][0] > 0.1
    assert uneven["change"]["end_expiratory_level"]["median"] == pytest.approx(0, abs=0.002)
    assert "no answer for frame 101" in summary["warnings"][0]
    images = np.load("o/images.npz")
    assert images["tidal_lower"][1, 17, 8] > images["tidal_upper"][1, 17, 23] > 0
    assert images["cardiac_lower"][0, 8, 16] > 0.01
    assert images["delay"][0, 17, 8] == pytest.approx(0.44, abs=0.08)
    page = Path("o/report.html").read_text("utf-8")
    assert "For research only" in page
    assert "<a>" not in page
    assert "fraction" not in page
    assert cli("lungs b.npy --setup rig.toml --out o").exit_code == 2


def test_the_subjects_right_is_where_the_setup_says(breathing):
    mirrored = changed(body={"sides": {"bottom": "front", "right": "right"}})
    found = eb.lungs.analyse(breathing(DEEP / 2), mirrored)
    (entry,) = found.summary["recordings"]
    assert entry["right_share"]["median"] == pytest.approx(1 / 3, abs=0.04)
    assert entry["centre_of_ventilation"]["median"] == pytest.approx(0.45, abs=0.015)
    assert (entry["heart_rate"], entry["breathing_rate"]) == (None, None)
    assert "rate under [series]" in found.summary["warnings"][-1]


def test_neither_noise_nor_a_ripple_nor_a_step_is_a_breath():
    rng, time = np.random.default_rng(0), np.arange(600)
    assert not len(cycles(rng.normal(size=600)))
    curve = np.sin(np.pi * time / 100) ** 2 + 0.08 * np.sin(time) + 5 * (time > 290)
    assert cycles(curve)[:, 1] == pytest.approx([50, 150, 250, 450, 550], abs=8)
    assert len(cycles(np.sin(2 * np.pi * time / 4.3) + 0.02 * rng.normal(size=600))) > 135


def test_the_delay_is_when_two_fifths_are_reached():
    stages = np.linspace(0, 1, 11)[None, :, None] ** np.array([1, 2]) * 3 + 1
    assert regional_delay(stages)[0] == pytest.approx([0.4, 0.4**0.5], abs=0.005)


def test_eitprocessing_finds_the_same_breaths(breathing):
    detection = pytest.importorskip("eitprocessing.features.breath_detection")
    setup = changed(body={"sides": SIDES}, series={"rate": RATE})
    theirs = eb.lungs.to_eitprocessing(eb.series(breathing(DEEP / 2), setup))
    assert theirs.pixel_impedance.shape == (RATE * SECONDS, 32, 32)
    breaths = detection.BreathDetection().find_breaths(theirs.get_summed_impedance()).values
    assert [each.middle_time for each in breaths] == pytest.approx([6, 10, 14, 18], abs=0.4)


def chest(**electrodes):
    tables = as_setup(CHEST.with_name("chest-16.toml")).model_dump(exclude_defaults=True)
    return changed(tables, series={"rate": 13}, electrodes=electrodes)


def test_the_healthy_adult(data):
    setup = chest(direction="anticlockwise")
    found = eb.lungs.analyse(data / "lungs/vivo150905_t1_002.get", setup)
    (entry,), tidal = found.summary["recordings"], found.images["tidal"]
    assert found.series.frames.answered.all()
    assert entry["breaths"] == 4
    assert entry["heart_rate"] == pytest.approx(62, abs=6)
    assert np.mean(found.images["tidal_lower"][tidal > np.nanmax(tidal) / 4] > 0) > 0.7


def test_more_pressure_moves_the_patients_ventilation_to_the_back(data):
    found = eb.lungs.analyse(data / "lungs/1007_c1.get", chest(), data / "lungs/1007_c4.get")
    change = found.summary["recordings"][1]["change"]
    assert change["centre_of_ventilation"]["interval"][0] > 0
    assert change["end_expiratory_level"]["interval"][0] > 0


def test_no_frame_of_the_patient_is_lost_against_another_recording(data):
    result = eb.series(data / "lungs/1007_d2.get", chest(), data / "lungs/1007_c1.get")
    assert result.frames.answered.all()


def test_the_injured_lung_of_the_pig_takes_a_smaller_share(data):
    found = eb.lungs.analyse(data / "lungs/1-control.RAW", chest(), data / "lungs/1-injury.RAW")
    assert found.summary["recordings"][1]["change"]["left_share"]["interval"][1] < 0
