"""Planning a rig."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planning import noisy_pair
from tanks import SETUP, changed, cli
from test_docs import blocks

import eitbayes as eb
from eitbayes.planning.instrument import Instrument, entering
from eitbayes.planning.planner import Planner
from eitbayes.planning.protocols import best_pairs, standard_protocols, varied
from eitbayes.rig.built import Geometry
from eitbayes.study.setups import as_setup

SMALL = changed(body={"refinement": 0.5}, electrodes={"count": 8, "width": 0.03})
NOISE = 0.02


@pytest.fixture(scope="module")
def planned():
    return eb.plan(SETUP, NOISE)


@pytest.fixture(scope="module")
def small():
    """The planner and the instrument of eight electrodes."""
    setup = as_setup(SMALL)
    planner = Planner(Geometry.stated(setup.mesh(), False), setup.prior, 1.0, None)
    instrument = Instrument(setup.protocol.build(8), [])
    return planner, instrument.with_share(NOISE, planner.model.resistance)


def at(plan, name, x, y):
    images = plan.images
    return images[name][np.abs(images["y"] - y).argmin(), np.abs(images["x"] - x).argmin()]


def test_the_wall_shows_more_than_the_centre(planned):
    for name in ("detectable_radius", "uncertainty", "resolution"):
        ring = [at(planned, name, *0.07 * np.array(way)) for way in ((1, 0), (0, 1), (-1, 0))]
        assert max(ring) < at(planned, name, 0, 0)
        assert ring == pytest.approx([ring[0]] * 3, rel=0.15)
        assert np.isnan(at(planned, name, 0.09, 0.09))


def test_the_expected_uncertainty_is_that_of_a_run(planned):
    noise = planned.summary["noise"]

    def deviation(clean):
        return np.hypot(noise["proportional"] * clean, noise["floor"])

    data, water = noisy_pair({"background": 1.0}, SETUP, deviation, seed=0)
    prior = {"kind": "smooth"} | planned.summary["prior"]
    model = eb.posterior(data, SETUP, water, prior=prior)
    modes = model._posterior.kind.modes
    variances = np.vecdot(modes @ model.covariance[: len(modes.T), : len(modes.T)], modes)
    points = np.array([[0, 0], [0.04, 0.02], [-0.02, -0.07]])
    found = model._posterior.prior.basis.at(points) @ np.sqrt(variances)
    assert [at(planned, "uncertainty", *each) for each in points] == pytest.approx(found, rel=0.1)


def test_the_map_follows_a_gap_in_the_electrodes():
    """Electrodes 1 to 3 lie from the top to the right."""
    plan = eb.plan(changed(SMALL, data={"exclude": [2]}), NOISE)
    radii = [at(plan, "detectable_radius", *0.055 * np.array(way)) for way in ((1, 1), (1, -1))]
    assert radii[0] > 1.2 * radii[1]
    assert plan.best_setup.data.exclude == [2]


@settings(max_examples=10)
@given(st.lists(st.sampled_from(list(combinations(range(1, 9), 2))), min_size=1, max_size=6))
def test_at_equal_time_repeating_patterns_gains_nothing_and_less_noise_does(small, drives):
    planner, instrument = small
    once, twice = (varied(None, instrument, drive=drives * each).build(8) for each in (1, 2))
    merit = planner.merit(once, instrument)
    assert planner.merit(twice, instrument) == pytest.approx(merit)
    quiet = planner.merit(once, instrument.with_share(NOISE / 2, planner.model.resistance))
    assert quiet.information > merit.information
    assert quiet.uncertainty < merit.uncertainty


def test_all_protocols_have_the_same_current():
    own = as_setup("kit4").protocol
    tables = standard_protocols(own, Instrument(own.build(16), []))
    assert "trigonometric drive, adjacent readings" in tables
    for table in tables.values():
        np.testing.assert_allclose(entering(table.build(16).currents), own.current)


@pytest.mark.slow
def test_two_chosen_patterns_are_nearly_the_best_of_all(small):
    planner, instrument = small

    def uncertainty(drives):
        return planner.merit(varied(None, instrument, drive=drives).build(8), instrument)[1]

    every = [uncertainty(each) for each in combinations(combinations(range(1, 9), 2), 2)]
    assert uncertainty(best_pairs(2, None, instrument, planner)) <= np.quantile(every, 0.05)


def test_a_crowded_electrode_moves_into_the_gap_and_no_other_does():
    angles = [0, 45, 90, 135, 180, 225, 270, 292]
    setup = SMALL | {"electrodes": {"count": 8, "width": 0.03, "angles": angles}}
    plan = eb.plan(setup, NOISE, move=[8], reach=0.04)
    moved = plan.best_setup.electrodes.directions % 360
    assert np.cos(np.radians(moved[:7] - angles[:7])) == pytest.approx(1, abs=1e-6)
    assert 300 < moved[7] < 316
    assert plan.summary["best"]["uncertainty"] < plan.summary["protocols"][0]["uncertainty"]


def test_a_calibration_gives_the_noise():
    water = eb.simulate({"background": 0.3}, SETUP, noise=0.01, seed=2)[1]
    summary = eb.plan(SETUP, calibration=eb.calibrate(water)).summary
    assert summary["noise"]["proportional"] == pytest.approx(0.01, rel=0.3)
    assert summary["background"] == pytest.approx(0.3, rel=0.05)


def test_a_solid_body_is_seen_best_at_its_ring(tmp_path):
    body = {"shape": "cylinder", "radius": 0.1, "height": 0.3, "refinement": 0.4}
    setup = SMALL | {"body": body, "electrodes": SMALL["electrodes"] | {"rings": [0.1]}}
    (plan := eb.plan(setup, 0.002)).save(tmp_path)
    along_axis = plan.images["detectable_radius"][:, 12, 12]
    assert plan.images["z"][along_axis.argmin()] == pytest.approx(0.1, abs=0.04)
    assert along_axis[-1] > 2 * along_axis.min()


def test_the_command_writes_a_setup_that_runs(rig):
    Path("<b>.toml").write_text(Path("rig.toml").read_text())
    command = "plan --setup <b>.toml --noise 0.01 --patterns 12 --out plan"
    assert cli(command).exit_code == 0
    with np.load("plan/plan.npz") as maps:
        assert maps["detectable_radius"].shape == (len(maps["y"]), len(maps["x"]))
    assert "&lt;b&gt;.toml" in Path("plan/plan.html").read_text("utf-8")
    summary = json.loads(Path("plan/plan.json").read_text("utf-8"))
    assert summary["best"]["uncertainty"] <= summary["as_many_adjacent"]["uncertainty"]
    data, _ = eb.simulate({"background": 1.0}, "plan/best-setup.toml")
    assert data.protocol.shape == (12, 16)
    assert eb.check(data).passed
    for wrong, cause in {
        command: "exists",
        "plan --setup rig.toml --out a": "--noise or --calibration",
        "plan --setup rig.toml --noise 5 --out a": "noise",
        "plan --setup rig.toml --noise 0.01 --patterns 121 --out a": "120 pairs",
        "plan --setup rig.toml --noise 0.01 --move 17 --out a": "1 to 16",
        "plan --setup rig.toml --noise 0.01 --move some --out a": "1,2,5",
    }.items():
        outcome = cli(wrong)
        assert (outcome.exit_code, cause in outcome.output) == (2, True), outcome.output
    assert not Path("a").exists()


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("planning.md", "python")), names := {})
    assert 0.002 < np.nanmax(names["radius"]) < 0.02
