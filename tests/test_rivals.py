"""A refusal names a cause that beat its rivals, and odd but sound data are answered."""

import tomllib

import numpy as np
import pytest
from tanks import SETUP, assert_objects, changed

import eitbayes as eb
from eitbayes.errors import MisfitError


def rod(centre=(-0.03, 0.04), radius=0.02):
    shape = {"shape": "circle", "centre": centre, "radius": radius, "conductivity": 0.005}
    return {"background": 0.5, "shapes": [shape]}


def readings(phantom=None, setup=SETUP):
    """Those that are taken, of the phantom and of water."""
    return [each.voltages[~each.protocol.missing] for each in eb.simulate(phantom or rod(), setup)]


def assert_finds_rod(voltages, setup, reference, note=None, centre=(-0.03, 0.04)):
    result = eb.reconstruct(voltages, setup, reference, method="map")
    assert_objects(result.objects, [("resistive", centre)], within=0.012)
    assert note is None or note in " ".join(result.summary["warnings"])


def stated_line(fault):
    return tomllib.loads(f"keys = {{{fault.split('write: ')[1].rstrip('.')}}}")["keys"]


@pytest.mark.parametrize(("count", "offset"), [(16, 0.0), (16, 3.0), (8, 1.0), (12, 20.0)])
def test_noise_is_no_signal(count, offset):
    setup, rng = changed(electrodes={"count": count}), np.random.default_rng(count)
    frames = 1e-3 * (offset + rng.normal(size=(6, count * (count - 3))))
    for reference in (None, frames[1]):
        assert "no signal" in eb.check(frames[0], setup, reference).faults[0]
    with pytest.raises(MisfitError, match="no signal"):
        eb.series(frames[1:], setup, frames[0])


@pytest.mark.parametrize("drive", ["adjacent", "opposite"])
def test_a_series_of_random_factors_is_no_signal(drive):
    setup = changed(protocol={"drive": drive})
    voltages, water = readings(setup=setup)
    factors = np.random.default_rng(0).lognormal(0, 0.3, (8, len(water)))
    with pytest.raises(MisfitError, match="no signal"):
        eb.series(factors * voltages, setup, water)


@pytest.mark.parametrize(("count", "height"), [(16, 0.25), (12, 0.15)])
def test_a_tall_tank_is_not_taken_for_a_flat_one(count, height):
    tall = changed(electrodes={"count": count, "rings": [height / 2], "height": 0.015})
    tall["body"] = {"shape": "disc", "radius": 0.1, "height": height, "constant_along_axis": True}
    tall["body"]["refinement"] = 0.6
    voltages, _ = readings(setup=tall)
    flat = changed(electrodes={"count": count}, body={"depth": height})
    result = eb.reconstruct(voltages, flat, method="map")
    assert not result.fits
    assert "leaves the plane" in result.summary["warnings"][0]
    assert eb.check(voltages, flat).notes == result.summary["warnings"][:1]


def test_a_lining_or_an_offset_is_no_leak():
    core = {"shape": "circle", "centre": [0, 0], "radius": 0.075, "conductivity": 0.5}
    lined, _ = readings({"background": 0.1, "shapes": [core]})
    assert eb.reconstruct(lined, SETUP, method="map").fits
    eight = changed(electrodes={"count": 8})
    voltages, water = readings(setup=eight)
    offset = 0.4 * np.abs(water).min()
    assert "plane" not in repr(eb.check(voltages + offset, eight, water + offset))


@pytest.mark.parametrize("kind", ["at random", "by distance"])
def test_a_gain_for_each_reading_hides_neither_the_rod_nor_the_order(kind):
    rotating, rng = changed(protocol={"order": "rotating"}), np.random.default_rng(1)
    voltages, water = readings(setup=rotating)
    gains = rng.uniform(1, 15, len(water)) if kind == "at random" else np.abs(water) ** -0.9
    voltages, water = gains * voltages, gains * water
    assert_finds_rod(voltages, rotating, water, "ratio")
    assert stated_line(eb.check(voltages, SETUP, water).faults[0])["order"] == "rotating"
    frames = np.array([water, voltages, voltages]) * rng.normal(1, 0.001, (3, len(water)))
    assert eb.series(frames, rotating, 1).fits
    with pytest.raises(MisfitError, match='order = "rotating"'):
        eb.series(frames, SETUP, 1)


def test_a_rod_that_covers_an_electrode():
    voltages, water = readings(rod((-0.086, 0), 0.02))
    assert_finds_rod(voltages, SETUP, water, centre=(-0.086, 0))


def test_the_far_electrodes_of_a_trough_are_not_dead():
    corners = [[-0.15, -0.03], [0.15, -0.03], [0.15, 0.03], [-0.15, 0.03]]
    trough = changed(electrodes={"count": 8, "first_angle": 0})
    trough["body"] = {"shape": "polygon", "corners": corners, "depth": 0.05}
    voltages, water = readings(rod((0.04, 0), 0.012), trough)
    found = eb.check(voltages, trough, water)
    assert (found.faults, found.notes) == ([], [])


@pytest.mark.parametrize("fault", ["noise", "clipped"])
def test_useless_driven_readings_are_left_out(fault):
    setup, rng = changed(protocol={"driven": "kept"}), np.random.default_rng(2)
    pair = []
    for each in eb.simulate(rod(), setup):
        limit, noise = np.abs(each.voltages[~each.protocol.driven]).max(), rng.normal(size=(16, 16))
        junk = noise if fault == "noise" else np.sign(each.voltages) * (0.5 + 0.01 * noise)
        pair.append(np.where(each.protocol.driven, limit * junk, each.voltages))
    assert_finds_rod(pair[0], setup, pair[1], "driven electrodes are useless")


@pytest.mark.parametrize("pairs", [[10], [9, 10]])
def test_a_weak_electrode_is_named(pairs):
    data, water = eb.simulate(rod(), SETUP)
    voltages = data.voltages.copy()
    voltages[pairs] *= 0.8
    voltages[:, pairs] *= 0.88
    assert_finds_rod(voltages, SETUP, water.voltages, "Electrode 11 ")


@pytest.mark.parametrize("moved", [3, 9])
def test_leads_out_of_place_are_named(moved):
    wiring, places = np.arange(1, 17), np.random.default_rng(moved).permutation(16)[:moved]
    wiring[places] = np.roll(wiring[places], 1)
    wiring = wiring.tolist()
    voltages, _ = readings(setup=changed(electrodes={"wiring": wiring}))
    assert stated_line(eb.check(voltages, SETUP).faults[0]) == {"wiring": wiring}
    misstated = eb.check(readings()[0], changed(electrodes={"wiring": wiring}))
    assert stated_line(misstated.faults[0]) == {"wiring": list(range(1, 17))}


def test_shuffled_leads_do_not_pass_for_gains():
    wiring = (np.random.default_rng(0).permutation(16) + 1).tolist()
    voltages, water = np.abs(readings(setup=changed(electrodes={"wiring": wiring})))
    assert not eb.check(voltages, SETUP, water).passed


def test_another_count_of_electrodes_is_named():
    voltages, _ = readings(setup=changed(electrodes={"count": 12}))
    with pytest.raises(eb.InputError, match="ring of 12 electrodes"):
        eb.check(voltages, SETUP)
