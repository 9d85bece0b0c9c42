"""Judging the model."""

import numpy as np
import pytest
from tanks import PHANTOM, SETUP, SETUP_TEXT, cli

import eitbayes as eb


def test_a_sound_model_passes_and_the_rim_is_known_best(result):
    overall, by_electrode, narrowing = result.arrays(
        "checks", "p_value", "electrode_p_value", "narrowing"
    )
    assert min(overall, by_electrode.min()) > 0.01
    assert result.summary["warnings"] == []
    assert narrowing[20, 2] < 0.7 * narrowing[20, 20] < 0.7


def test_a_noisy_electrode_is_named():
    data, _ = eb.simulate({"background": 0.5, "contact_impedance": 0.001}, SETUP, noise=0)
    sd = 0.02 * np.abs(data.voltages)
    worse = np.where(data.protocol.weights[..., 6] != 0, 3.5, 1)
    voltages = data.voltages + worse * sd * np.random.default_rng(0).normal(size=sd.shape)
    result = eb.reconstruct(voltages, SETUP, prior="uniform", noise=sd**2, contact_impedance=0.001)
    assert result.summary["predictive_p_value"] < 0.01
    assert result.arrays("checks", "electrode_p_value")[0][6] == 0
    assert "7" in result.summary["warnings"][0]


def test_repeated_frames_give_the_covariance():
    rng = np.random.default_rng(0)
    covariance = 0.7 ** np.abs(np.subtract.outer(range(12), range(12)))
    frames = rng.multivariate_normal(np.arange(12), covariance, 2000)
    found = eb.Noise.from_frames(frames, averaged=4).covariance
    np.testing.assert_allclose(4 * found, covariance, atol=4 * np.sqrt(2 / 2000))
    assert np.linalg.eigvalsh(eb.Noise.from_frames(frames[:4]).covariance).min() > 0


@pytest.mark.parametrize(
    "table", ["standard_deviation = 2e-5", 'covariance = "Variances.npy"', 'frames = "Frames.npy"']
)
def test_the_setup_can_state_the_noise(rig, table):
    np.save("Variances.npy", np.full(208, 4e-10))
    np.save(
        "Frames.npy", np.load("water.npy") + np.random.default_rng(0).normal(0, 2e-5, (300, 208))
    )
    (rig / "rig.toml").write_text(f"{SETUP_TEXT}\n[noise]\n{table}")
    errors = eb.posterior("data.npy", "rig.toml").noise.fit.errors
    assert np.sqrt(errors.instrument.noise.variance.mean()) == pytest.approx(2e-5, rel=0.02)


def test_simulate_then_run_then_report_and_look_at_the_prior(rig):
    shape = PHANTOM["shapes"][0]
    (rig / "phantom.toml").write_text(
        'background = 0.5\n[[shapes]]\nshape = "circle"\nradius = 0.02\nconductivity = 2.5\n'
        f"centre = {list(shape['centre'])}"
    )
    assert (
        cli("simulate phantom.toml --setup rig.toml --out a.npz --reference b.npz").exit_code == 0
    )
    assert cli("simulate phantom.toml --setup rig.toml --out a.npz").exit_code == 2
    run = cli("run a.npz --setup rig.toml --reference b.npz --out out --prior anomaly --method ml")
    assert "ML estimate" in run.stdout
    found = eb.Result.open("out").summary["anomaly"]
    assert found["centre"] == pytest.approx(shape["centre"], abs=0.002)
    page = (rig / "out" / "report.html").read_bytes()
    (rig / "out" / "report.html").unlink()
    assert cli("report out").exit_code == 0
    assert (rig / "out" / "report.html").read_bytes() == page
    assert cli("prior --setup rig.toml --out prior.png --draws 2").exit_code == 0
    assert (rig / "prior.png").read_bytes().startswith(b"\x89PNG")
