"""The commands, their files and their exit statuses."""

import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy.io import savemat
from tanks import OBJECTS, SETUP_TEXT, assert_objects, cli

import eitbayes as eb

RUN = "run data.npy --setup rig.toml --reference water.npy --out out"


def summary(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads((folder / "summary.json").read_text(), parse_constant=refuse)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_demo_finds_its_phantom(tmp_path):
    done = subprocess.run([sys.executable, "-m", "eitbayes", "demo"], cwd=tmp_path, check=False)
    assert done.returncode == 0
    assert set(contents(tmp_path / "demo")) == {"result.nc", "report.html", "summary.json"}
    expected = [("conductive", (-0.05, 0.055)), ("resistive", (0.042, -0.04))]
    assert_objects(summary(tmp_path / "demo")["objects"], expected, within=0.01)
    assert "phantom that was simulated" in (tmp_path / "demo" / "report.html").read_text("utf-8")


def test_a_saved_result_opens_whole_and_exports(rig, result):
    result.save("out")
    xr.testing.assert_identical(eb.Result.open("out").tree, result.tree)
    assert result.tree["posterior"]["conductivity_at_probes"].dims == ("chain", "draw", "probe")
    assert summary(rig / "out") == result.summary
    assert cli("export out images.npz --pixels 32").exit_code == 0
    with np.load("images.npz") as images:
        assert set(images) == {
            *("mean", "sd", "lower", "upper", "map", "mcse", "ratio", "ratio_lower", "ratio_upper"),
            *("p_resistive", "p_conductive", "labels", "units", "x", "y"),
            *(f"object_{name}" for name in ("label", "probability", "outline")),
            *(f"object_outline_{name}" for name in ("inner", "outer")),
            *(
                f"object_{name}{end}"
                for name in ("centre", "size", "conductivity")
                for end in ("", "_interval")
            ),
        }
        np.testing.assert_array_equal(images["mean"], result.images(32)["mean"])
    for command, message in [
        ("export out images.npz", "exists"),
        ("export out images.png", ".vtu"),
        ("export out more.npz --pixels 0", "pixels"),
        ("export nowhere more.npz", "no such file"),
        ("export data.npy more.npz", "damaged or foreign"),
    ]:
        done = cli(command)
        assert (done.exit_code, message in done.stderr) == (2, True)


def test_an_earlier_result_is_not_overwritten_unasked(rig):
    assert cli(f"{RUN} --method map").exit_code == 0
    assert_objects(summary(rig / "out")["objects"], OBJECTS, within=0.01)
    before = contents(rig / "out")
    refused = cli(RUN)
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (2, True)
    assert cli("run absent.npy --setup rig.toml --out out --overwrite").exit_code == 2
    assert contents(rig / "out") == before
    assert cli(f"{RUN} --method laplace --overwrite").exit_code == 0
    assert summary(rig / "out")["method"] == "laplace"


def test_running_out_of_time_keeps_the_draws_but_gives_no_answer(rig):
    assert cli(f"{RUN} --max-time 0.01").exit_code == 3
    assert summary(rig / "out")["converged"] is False
    assert summary(rig / "out")["objects"] == []
    page = (rig / "out" / "report.html").read_text("utf-8")
    assert "The MAP estimate" in page
    assert "How sure" not in page
    assert cli("export out images.npz").exit_code == 3
    assert cli("export out images.npz --unconverged").exit_code == 0
    assert np.isfinite(np.load("images.npz")["mean"][128, 128])


def test_a_model_that_does_not_fit_gives_no_answer(rig):
    (rig / "rig.toml").write_text(SETUP_TEXT + 'order = "rotating"')
    assert cli(RUN).exit_code == 4
    assert summary(rig / "out")["fits"] is False
    assert "order of the readings" in (rig / "out" / "report.html").read_text("utf-8")
    assert cli("export out images.npz --unconverged").exit_code == 4


def truncated_mat(rig):
    savemat(rig / "bad.mat", {"Uel": np.ones((16, 79)), "CurrentPattern": np.ones((16, 79))})
    (rig / "bad.mat").write_bytes((rig / "bad.mat").read_bytes()[:5000])


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("absent.mat", lambda rig: None, ["absent.mat", "no such file"]),
        ("bad.mat", truncated_mat, ["truncated", "5000 bytes"]),
        ("bad.mat", lambda rig: (rig / "bad.mat").touch(), ["0 bytes"]),
        (
            "bad.npy",
            lambda rig: np.save("bad", np.ones(207)),
            ["expected 208", "found 207 numbers"],
        ),
        ("bad.npy", lambda rig: np.save("bad", np.ones((8, 26))), ["expected 208", "(8, 26)"]),
        ("bad.npy", lambda rig: np.save("bad", np.full(208, np.inf)), ["found inf"]),
        ("bad.npy", lambda rig: np.save("bad", np.full(208, 1e200)), ["1e+200"]),
        ("bad.npy", lambda rig: np.save("bad", np.zeros(208)), ["every reading is zero"]),
        ("bad.npy", lambda rig: np.save("bad", np.array([{}])), ["pickle"]),
    ],
)
def test_a_bad_recording_is_named(rig, name, make, words):
    make(rig)
    done = cli(f"run {name} --setup rig.toml --out out")
    assert done.exit_code == 2
    assert all(word in done.stderr for word in words), done.stderr
    assert not (rig / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radius = 0.1", "radius = -0.1", "body.radius should be greater than 0, found -0.1"),
        ("radius = 0.1", "radius = nan", "finite"),
        ("radius = 0.1", "raduis = 0.1", "body.raduis is not a known key"),
        ("first_angle = 90", "", "electrodes.first_angle is missing"),
        ("width = 0.015", "width = 15", "overlap"),
        ("count = 16", "count = 32", "found 208"),
        ("count = 16", "count = 100000", "less than or equal to"),
        ('"clockwise"', "clockwise", "line 11"),
        ('drive = "adjacent"', 'drive = "skip 99"', "skip 99"),
    ],
)
def test_a_bad_setup_is_named(rig, old, new, message):
    (rig / "rig.toml").write_text(SETUP_TEXT.replace(old, new))
    done = cli(RUN)
    assert done.exit_code == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    "option",
    ["--chains 1", "--seed -1", "--method gibbs", "--max-time 0", "--prior odd", "--draws 1"],
)
def test_a_bad_option_is_named(rig, option):
    done = cli(f"{RUN} {option}")
    assert done.exit_code == 2
    assert f"found {option.split()[1]}" in done.stderr.replace("'", "")


def test_help_imports_nothing_heavy():
    code = "import sys, eitbayes.cli.main; print({'numpy', 'numba', 'xarray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
