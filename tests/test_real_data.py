"""The public recordings. benchmarks/recordings.py samples them all; here a few are sampled."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat
from tanks import assert_objects, changed

import eitbayes as eb
from eitbayes.setup.builtin import BUILT_IN
from eitbayes.study.init import setup_text

SETUPS = Path(__file__).parents[1] / "examples" / "setups"
# Model-labelled from the photographs, to about 0.01 m.
KIT4 = {
    "1_0": [],
    "1_4": [("conductive", (-0.008, 0.042))],
    "3_2": [("resistive", c) for c in [(-0.073, 0.039), (0.058, 0.070), (0.038, -0.069)]],
    "4_1": [("conductive", (-0.014, 0.094)), ("resistive", (0.043, -0.041))],
}


def kit4(data, case):
    return data / "kit4" / f"datamat_{case}.mat"


@pytest.mark.parametrize(
    ("reference", "prior"),
    [("1_0", "auto"), (None, "smooth"), pytest.param(None, "auto", marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("case", KIT4)
def test_the_map_finds_the_kit4_objects(data, case, reference, prior):
    found = eb.reconstruct(
        kit4(data, case), "kit4", reference and kit4(data, reference), prior=prior, method="map"
    )
    assert_objects(found.objects, KIT4[case], within=0.02)
    assert np.median(found.arrays("map", "conductivity_at_probes")) == pytest.approx(
        0.019, rel=0.05
    )


@pytest.mark.slow
def test_the_posterior_finds_the_metal_and_the_plastic(data):
    found = eb.reconstruct(kit4(data, "4_1"), "kit4", kit4(data, "1_0"))
    assert found.converged
    assert_objects(found.objects, KIT4["4_1"], within=0.02)


def test_the_built_in_protocol_is_the_one_in_the_kit4_files(data):
    from_file = eb.load(kit4(data, "1_0"), "kit4")
    from_array = eb.load(loadmat(kit4(data, "1_0"))["Uel"], "kit4")
    np.testing.assert_array_equal(from_array.voltages, from_file.voltages)
    np.testing.assert_allclose(from_array.protocol.currents, from_file.protocol.currents)
    np.testing.assert_array_equal(from_array.protocol.weights, from_file.protocol.weights)


def test_a_ktc2023_target_with_missing_readings(data):
    folder = data / "ktc2023" / "level3"
    found = eb.reconstruct(folder / "data.mat", "ktc2023", folder / "ref.mat", method="map")
    assert found.units == "S"
    assert (~found.protocol.missing).sum() == 1404
    assert found.arrays("map", "reference_conductivity")[0] == pytest.approx(0.745e-3, rel=0.03)
    truth = loadmat(folder / "truth.mat")["truth"]
    assert (found.images(256)["labels"] == truth)[truth > 0].mean() > 0.9


@pytest.mark.parametrize("reference", ["1_0", None])
@pytest.mark.parametrize("fault", ["shuffled", "swapped leads", "narrow electrodes"])
def test_a_wrong_kit4_setup_does_not_fit(data, fault, reference):
    order = {"shuffled": np.random.default_rng(0).permutation(16), "swapped leads": np.arange(16)}
    order["swapped leads"][[2, 9]] = 9, 2
    right = eb.load(kit4(data, "4_1"), "kit4")
    columns = order.get(fault, np.arange(16))
    protocol = eb.Protocol(
        right.protocol.currents[:, columns], right.protocol.measurements[:, columns]
    )
    setup = changed(BUILT_IN["kit4"], electrodes={"width": 0.025 if fault in order else 0.0025})
    empty = reference and eb.load(kit4(data, reference), "kit4").voltages
    assert not eb.reconstruct(right.voltages, setup, empty, protocol=protocol, method="map").fits


def on_circle(electrode, share):
    """A place in front of an electrode, with electrode 1 at the top and the numbers clockwise."""
    angle = np.radians(90 - 22.5 * (electrode - 1))
    return share * np.array([np.cos(angle), np.sin(angle)])


@pytest.mark.parametrize(
    ("setup", "file", "reference", "kind", "place"),
    [
        ("manchester", "manchester/metal_1.txt", "water_1.txt", "conductive", on_circle(1, 0.57)),
        ("manchester", "manchester/plastic_1.txt", "water_1.txt", "resistive", on_circle(1, 0.57)),
        (
            "sciospec",
            "sciospec/2025/setup_00100.eit",
            "setup_00001.eit",
            "resistive",
            on_circle(2, 0.4),
        ),
        (
            "sciospec",
            "sciospec/2025/setup_00160.eit",
            "setup_00001.eit",
            "resistive",
            on_circle(8.5, 0.6),
        ),
        (
            "sciospec",
            "sciospec/2020/Frame_100.eit",
            "Frame_1.eit",
            "resistive",
            on_circle(9.5, 0.5),
        ),
        (
            "pyeidors",
            "tables/2026-03-14-21-38-31_1_10.00_55uA_1000Hz.csv",
            None,
            "conductive",
            on_circle(1, 0.5),
        ),
        ("semicolons", "tables/Vobj1.csv", "v_ref.csv", "resistive", on_circle(1, 0)),
    ],
)
def test_other_rigs_run_from_their_files_as_published(data, setup, file, reference, kind, place):
    reference = reference and (data / file).with_name(reference)
    found = eb.reconstruct(data / file, SETUPS / f"{setup}.toml", reference, method="map")
    radius = found.mesh.width / 2
    assert_objects(found.objects, [(kind, radius * place)], within=0.12 * radius)
    assert found.units == "relative"
    assert (~found.protocol.missing).sum() == (256 if "2020" in file else 208)


def test_a_phase_that_turns_is_refused(data):
    file = data / "tables" / "2025-11-14-22-18-02_1_10.00_50uA_3000Hz.csv"
    assert "phase turns by 17°" in eb.check(file, SETUPS / "pyeidors.toml").faults[0]


@pytest.mark.slow
def test_the_chest_phantom_without_a_reference(data):
    found = eb.reconstruct(data / "act3" / "ACT2000r.txt", SETUPS / "act3.toml", method="map")
    heart, left, right, saline = found.at(
        [[0.005, -0.07], [-0.08, 0.02], [0.08, 0.02], [0, 0.135]]
    )["map"]
    assert max(left, right) < saline / 1.4 < saline * 1.4 < heart


@pytest.mark.parametrize(
    ("setup", "file"),
    [
        (SETUPS / "goettingen.toml", "goettingen/P04P-1016.get"),
        (SETUPS / "goettingen.toml", "goettingen/p1130107.get"),
        (SETUPS / "ottawa.toml", "ottawa/avgdata_ph1t1.mat:vvAvg3"),
        (SETUPS / "ottawa-zigzag.toml", "ottawa/avgdata_ph2t1.mat:vvAvg3"),
        ("ktc2023", "ktc2023/level4/data.mat"),
        ("kit4", "kit4/datamat_5_2.mat"),
    ],
)
def test_sound_recordings_pass_whole(data, setup, file):
    found = eb.check(data / file, setup)
    assert found.passed
    np.testing.assert_array_equal(
        np.isnan(found.voltages), np.isnan(eb.load(data / file, setup).voltages)
    )


@pytest.mark.slow
def test_the_pails_bad_contact_is_named(data):
    found = eb.check(data / "ottawa/avgdata_ph2t1.mat:vvAvg2", SETUPS / "ottawa-zigzag.toml")
    assert found.passed
    assert [note for note in found.notes if "bad contact" in note] == [
        "Electrode 8 has a bad contact: its drives break reciprocity. 52 readings are left out."
    ]


@pytest.mark.slow
def test_the_zigzag_shows_both_balls_at_their_heights(data):
    file, setup = data / "ottawa/avgdata_ph2t1.mat:vvAvg4", SETUPS / "ottawa-zigzag.toml"
    balls = [("resistive", (0.07, 0, 0.1)), ("resistive", (0, 0.07, 0.2))]
    assert_objects(eb.reconstruct(file, setup, method="map").objects, balls, within=0.025)


@pytest.mark.parametrize("level", range(1, 8))
def test_removed_electrodes_raise_no_false_alarm(data, level):
    folder = data / "ktc2023"
    target, water = (
        eb.load(folder / f"level{level}" / name, "ktc2023") for name in ("data.mat", "ref.mat")
    )
    other = eb.load(folder / "training" / f"data{level % 4 + 1}.mat", "ktc2023")
    for recording in (target, replace(other, voltages=other.voltages + 0 * target.voltages)):
        found = eb.check(recording, reference=water)
        assert (found.faults, found.notes) == ([], [])


def test_init_reads_the_protocol_from_zeros_and_magnitudes(data):
    written = tomllib.loads(setup_text(f"{data}/ottawa/avgdata_ph1t1.mat:vvRef"))["protocol"]
    assert written == {
        "drive": "adjacent",
        "measure": "adjacent",
        "driven": "zero",
        "order": "fixed",
    }


@pytest.mark.parametrize(
    ("recording", "water", "place"), [(21, 20, (0.014, 0.015)), (24, 23, (-0.006, 0.038))]
)
def test_a_rubber_tank_that_is_stated_as_a_disc(data, recording, water, place):
    """It is squeezed in 23 and 24, where the glass also overloads the amplifier."""
    name = f"{data / 'tanks' / 'ottawa_2dphantom_data_2008.mat'}:phantomdata_"
    setup = data.parent / "cases" / "setups" / "rubber.toml"
    if not setup.is_file():
        pytest.skip("the public cases are absent")
    found = eb.reconstruct(
        f"{name}{recording}", setup, f"{name}{water}", prior="smooth", method="map"
    )
    assert_objects(found.objects, [("resistive", place)], within=0.01)
