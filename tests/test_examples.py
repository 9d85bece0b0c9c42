"""Each example runs, and gives the answer that it was built on."""

import re
from pathlib import Path

import custom_prior
import numpy as np
import own_error
import own_objects
import own_sampler
import own_unknown
import pytest
import small_anomaly
import three_steps
from tanks import assert_objects

import eitbayes as eb


def test_three_steps():
    result = three_steps.main(method="laplace")
    assert_objects(result.objects, [("conductive", (0.05, 0.03))], within=0.005)
    moved = np.abs(np.log(result.tree["sensitivity"]["map_ratio"])).max(["row", "column"])
    assert moved.sizes["variant"] == 4
    assert ((moved > 0.01) & (moved < 2)).all()


def test_small_anomaly(tmp_path):
    results = small_anomaly.main(samplers=["hmc"], picture=tmp_path / "study.png")
    for result in results.values():
        assert_objects(result.objects, [("resistive", (0.045, 0.02))], within=0.005)
    # With a flat prior, the MAP is the maximum of the likelihood.
    ml, mode = (results[name].summary["anomaly"]["centre"] for name in ("ml", "map"))
    assert ml == pytest.approx(mode, abs=1e-4)
    assert (tmp_path / "study.png").exists()


def test_custom_prior():
    draws = custom_prior.main().pooled("parameters")
    assert draws.mean(axis=0) == pytest.approx([0.04, 0.04, 0.01], rel=0.1)


@pytest.mark.slow
def test_outside_sampler():
    pytest.importorskip("nutpie")
    import outside_sampler

    result = outside_sampler.main()
    assert result.converged
    assert_objects(result.objects, [("conductive", (0.05, 0.03))], within=0.003)


def assert_covered(found, centre):
    for (low, high), true in zip(found["centre_interval"], centre, strict=True):
        assert abs(true - (low + high) / 2) < 4 * (high - low) / 3.29 < 0.01


def test_a_prior_with_objects(tmp_path):
    result = own_objects.main()
    assert result.converged
    for found, side in zip(result.objects, (1, -1), strict=True):
        assert_covered(found, side * np.array([0.06, 0.04]))
    result.save(tmp_path)
    stored = eb.Result.open(tmp_path)
    assert stored.objects == result.objects
    assert list(stored.at([[0.06, 0.04], [-0.06, 0.04]])["labels"]) == [1, 0]


def test_a_nuisance_unknown():
    result = own_unknown.main()
    assert result.converged
    assert_covered(result.objects[0], (0.05, 0.03))
    for name, true in (("warming_x", 40), ("warming_y", -20)):
        assert abs(result.pooled(name).mean() - true) < 4 * result.pooled(name).std() < 5


def test_an_error_term():
    without, with_it = own_error.main()
    assert not without.fits
    assert with_it.converged
    assert_covered(with_it.objects[0], (0.04, 0.02))


def test_a_sampler_agrees_with_the_built_in_one():
    theirs = own_sampler.main()
    data, water = eb.simulate({"background": 0.02, "shapes": [own_sampler.ROD]}, "kit4")
    ours = eb.reconstruct(data, reference=water, prior="anomaly", contact_impedance=0.0375)
    assert theirs.converged
    for name in ("anomaly_centre", "anomaly_radius"):
        draws = [each.arrays("posterior", name)[0] for each in (theirs, ours)]
        gap = np.subtract(*(each.mean(axis=(0, 1)) for each in draws))
        assert (np.abs(gap) < 4 * np.hypot(*map(eb.montecarlo.monte_carlo_error, draws))).all()


@pytest.mark.parametrize("name", ["own_objects", "own_unknown", "own_error", "own_sampler"])
def test_the_extensions_use_public_names_only(name):
    text = (Path(__file__).parents[1] / "examples" / f"{name}.py").read_text("utf-8")
    assert not re.search(r"eitbayes\.|\._(?!_init__|replace)", text)
    assert set(re.findall(r"\beb\.(\w+)", text)) <= set(eb.__all__)
    assert set(re.findall(r"\bmc\.(\w+)", text)) <= set(eb.montecarlo.__all__)
