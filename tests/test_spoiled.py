"""Clean recordings, spoiled in each way that the check knows: mended, or refused with the cause."""

import tomllib
from functools import cache

import numpy as np
import pytest
from tanks import PHANTOM, SETUP, assert_objects, changed

import eitbayes as eb
from eitbayes.screening.uniform_body import involving
from eitbayes.setup.builtin import BUILT_IN

KIT4_ADJACENT = BUILT_IN["kit4"] | {"protocol": {"drive": "adjacent", "current": 1.414e-3}}


class Tank:
    """Clean readings (patterns, readings), and the objects that they show."""

    def __init__(self, setup, voltages, reference):
        self.setup, self.voltages, self.reference = setup, voltages, reference
        self.protocol = eb.load(voltages, setup).protocol
        clean = self.run(voltages)
        assert clean.summary["warnings"] == []
        self.objects = [(each["kind"], each["centre"]) for each in clean.objects]
        assert len(self.objects) == 2

    def run(self, voltages, reference=None, **tables):
        reference = self.reference if reference is None else reference
        return eb.reconstruct(
            voltages, changed(self.setup, **tables), reference, prior="smooth", method="map"
        )

    def assert_mended(self, voltages, *words, **more):
        result = self.run(voltages, **more)
        assert_objects(result.objects, self.objects, within=0.02)
        assert all(word in " ".join(result.summary["warnings"]) for word in words), result
        return result

    def assert_refused(self, voltages, *words, **more):
        result = self.run(voltages, **more)
        assert not result.fits
        assert all(word in result.summary["warnings"][0] for word in words), result
        return result.summary["warnings"][0]


@cache
def make_tank(name, folder):
    if name == "simulated":
        return Tank(
            SETUP, *(each.voltages for each in eb.simulate(PHANTOM, SETUP, gain_error=0.01))
        )
    files = (eb.load(folder / "kit4" / f"datamat_{case}.mat", "kit4") for case in ("4_1", "1_0"))
    setup, patterns = (BUILT_IN["kit4"], 79) if name == "kit4" else (KIT4_ADJACENT, 16)
    return Tank(setup, *(eb.load(each.voltages[:patterns], setup).voltages for each in files))


@pytest.fixture(params=["simulated", "kit4", "kit4 adjacent"])
def tank(request):
    return make_tank(
        request.param, None if request.param == "simulated" else request.getfixturevalue("data")
    )


def test_a_wrong_sign(tank):
    tank.assert_mended(-tank.voltages, "opposite sign", reference=-tank.reference)
    tank.assert_mended(-tank.voltages, "opposite sign")


def test_magnitudes(tank):
    result = tank.assert_mended(np.abs(tank.voltages), reference=np.abs(tank.reference))
    # Readings that all have one sign lose nothing, so there is nothing to say of them.
    had_signs = np.nanmin(tank.voltages) < 0 < np.nanmax(tank.voltages)
    assert ("taken as magnitudes" in " ".join(result.summary["warnings"])) == had_signs


@pytest.mark.parametrize("electrode", [1, 7, 12])
@pytest.mark.parametrize("fault", ["zero", "floating", "weak", "noisy"])
def test_a_bad_electrode(tank, fault, electrode):
    rng, voltages = np.random.default_rng(electrode), tank.voltages
    noise = np.nanstd(voltages) * rng.normal(size=voltages.shape)
    drives = (tank.protocol.currents[:, electrode - 1] != 0)[:, None]
    reads = tank.protocol.weights[..., electrode - 1] != 0
    spoiled = {
        "zero": np.where(drives | reads, 1e-4 * noise, voltages),
        "floating": np.where(drives, 1e-3 * noise, np.where(reads, 2 * noise, voltages)),
        "weak": voltages * np.where(drives, 0.4, 1) * np.where(reads, 0.7, 1),
        "noisy": np.where(drives | reads, voltages + 0.7 * noise, voltages),
    }[fault]
    tank.assert_mended(spoiled, f"Electrode {electrode} ")


@pytest.mark.parametrize("with_reference", [True, False])
@pytest.mark.parametrize("electrode", [3, 14])
def test_a_high_contact_impedance(electrode, with_reference):
    contacts = np.where(np.arange(1, 17) == electrode, 0.1, 0.001)
    setup = changed(protocol={"driven": "kept"})
    spoiled = eb.simulate(PHANTOM | {"contact_impedance": contacts}, setup)[0]
    water = eb.simulate(PHANTOM | {"contact_impedance": 0.001}, setup)[1]
    result = eb.reconstruct(spoiled, reference=water if with_reference else None, method="map")
    assert_objects(result.objects, make_tank("simulated", None).objects, within=0.02)
    assert f"Electrode {electrode} has a bad contact" in result.summary["warnings"][0]


@pytest.mark.parametrize("seed", range(3))
def test_wild_readings(tank, seed):
    rng, spoiled = np.random.default_rng(seed), tank.voltages.copy()
    places = rng.choice(np.flatnonzero(~np.isnan(spoiled)), 4, replace=False)
    spoiled.flat[places] = spoiled.flat[places] * [-1, 0, 4, 1] + [0, 0, 0, 30 * np.nanstd(spoiled)]
    tank.assert_mended(spoiled, "wild")


@pytest.mark.parametrize("quantile", [0.88, 0.96])
def test_saturated_readings(tank, quantile):
    limit = np.nanquantile(np.abs(tank.voltages), quantile)
    reference = np.clip(tank.reference, -limit, limit)
    tank.assert_mended(np.clip(tank.voltages, -limit, limit), "saturated", reference=reference)


@pytest.mark.parametrize("leads", [(3, 4), (2, 10), (1, 16), (6, 8)])
def test_swapped_leads_are_named_and_the_line_mends_them(leads):
    wiring = list(range(1, 17))
    wiring[leads[0] - 1], wiring[leads[1] - 1] = leads[::-1]
    data, water = eb.simulate(PHANTOM, changed(electrodes={"wiring": wiring}))
    tank = make_tank("simulated", None)
    cause = tank.assert_refused(
        data.voltages, f"{leads[0]} and {leads[1]}", reference=water.voltages
    )
    line = tomllib.loads(cause.split("write: ")[1].rstrip("."))
    tank.assert_mended(data.voltages, reference=water.voltages, electrodes=line)


@pytest.mark.parametrize("leads", [(5, 6), (3, 11)])
def test_swapped_leads_in_real_data(data, leads):
    tank, wiring = make_tank("kit4", data), list(range(1, 17))
    wiring[leads[0] - 1], wiring[leads[1] - 1] = leads[::-1]
    tank.assert_refused(tank.voltages, f"{leads[0]} and {leads[1]}", electrodes={"wiring": wiring})


@pytest.mark.parametrize(
    ("true", "words"),
    [
        ({"order": "rotating"}, ["order of the readings", 'order = "rotating"']),
        (
            {"drive": "skip 2", "measure": "skip 2"},
            ["drive or skip", 'drive = "skip 2", measure = "skip 2"'],
        ),
    ],
)
def test_another_protocol_is_named(true, words):
    data, water = (
        each.voltages[~each.protocol.missing]
        for each in eb.simulate(PHANTOM, changed(protocol=true))
    )
    make_tank("simulated", None).assert_refused(data, *words, reference=water)


def test_another_drive_in_real_data(data):
    skipping = make_tank("kit4", data).voltages[32:48]
    assert 'drive = "skip 2", measure = "adjacent"' in eb.check(skipping, KIT4_ADJACENT).faults[0]
    taken = skipping[~eb.named_protocol(16, "skip 2").missing]
    with pytest.raises(eb.InputError, match=r'found 192 .* drive = "skip 2"'):
        eb.load(taken, KIT4_ADJACENT)


def test_data_and_reference_exchanged(tank):
    result = tank.run(tank.reference, reference=tank.voltages)
    assert "exchanged" in result.summary["warnings"][0]
    assert result.units == "relative"


def test_data_already_subtracted(tank):
    tank.assert_refused(tank.voltages - tank.reference, "already subtracted")
    assert "already subtracted" in eb.check(tank.voltages - tank.reference, tank.setup).faults[0]


def test_a_reference_that_does_not_belong(tank):
    tank.assert_refused(tank.voltages, "does not belong", reference=3 * tank.reference)
    # The objects of another run, in other places.
    tank.assert_refused(tank.voltages, "does not belong", reference=turned(tank))


def turned(tank):
    """The recording as if the body had been turned by a quarter."""
    table = np.roll(tank.voltages, 4, axis=1)
    rings = [
        np.roll(table[start : start + 16], 4, axis=0) for start in range(0, min(len(table), 64), 16)
    ]
    return np.vstack([*rings, np.nan * table[64:]])


def test_current_that_leaves_the_plane():
    """Point electrodes on the wall of a deep vessel read about 1 / distance, not its logarithm."""
    protocol, places = eb.named_protocol(16), np.exp(2j * np.pi * np.arange(16) / 16)
    green = 1 / (np.abs(places[:, None] - places) + np.eye(16))
    deep = np.where(protocol.missing, np.nan, protocol.currents @ green @ protocol.measurements.T)
    tank = make_tank("simulated", None)
    result = tank.run(deep * tank.voltages / tank.reference, reference=deep)
    assert_objects(result.objects, tank.objects, within=0.02)
    assert (result.units, result.objects[0]["size"]) == ("relative", None)
    assert "leaves the plane" in eb.reconstruct(deep, SETUP).summary["warnings"][0]


def test_wrong_units_are_held_to_the_range(tank):
    background = eb.check(tank.reference, tank.setup).background
    limits = {"conductivity_range": [background / 3, background * 3]}
    tank.assert_refused(
        1e3 * tank.voltages, "conductivity_range", reference=1e3 * tank.reference, body=limits
    )
    tank.assert_mended(
        1e3 * tank.voltages, reference=1e3 * tank.reference, body=limits, data={"units": "mV"}
    )


def test_exclude_and_keep_override_the_check():
    tank = make_tank("simulated", None)
    fifth = involving(tank.protocol)[4]
    excluded = tank.run(tank.voltages, data={"exclude": [5]})
    np.testing.assert_array_equal(excluded.protocol.missing, fifth | tank.protocol.missing)
    kept = eb.check(np.where(fifth, 0, tank.voltages), changed(data={"keep": [5]}))
    assert np.isnan(kept.voltages).sum() == 48


LEVEL = [[-1, 0], [1, 0], [1, 1], [-1, 1]]
SOUND = {
    "annular flow": {"shape": "circle", "centre": [0, 0], "radius": 0.07, "conductivity": 0.001},
    "half-empty pipe": {"shape": "polygon", "corners": LEVEL, "conductivity": 0.005},
    "plastic on an electrode": {
        "shape": "circle",
        "centre": [0, 0.085],
        "radius": 0.02,
        "conductivity": 0.001,
    },
    "metal on two electrodes": {
        "shape": "circle",
        "centre": [0.017, 0.085],
        "radius": 0.025,
        "conductivity": 500,
    },
    "metal in the middle": {
        "shape": "circle",
        "centre": [0, 0],
        "radius": 0.04,
        "conductivity": 500,
    },
}


@pytest.mark.parametrize("driven", ["omitted", "kept"])
@pytest.mark.parametrize("shape", SOUND.values(), ids=SOUND)
def test_physics_is_not_a_fault(shape, driven):
    data, water = eb.simulate(
        {"background": 0.5, "shapes": [shape]},
        changed(protocol={"driven": driven}),
        gain_error=0.01,
    )
    for found in (eb.check(data), eb.check(data, reference=water)):
        assert (found.faults, found.notes) == ([], [])
