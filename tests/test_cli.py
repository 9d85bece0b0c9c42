"""The commands, their files and their exit statuses."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import loadmat, savemat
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


CAVEAT = "Not an answer: the model does not fit"


@pytest.fixture
def misfit(result):
    """The usual result, with the verdict against it."""
    tree = result.tree.copy()
    tree.attrs = tree.attrs | {"summary": json.dumps(result.summary | {"fits": False})}
    return eb.Result(tree, result.noise)


def test_every_export_of_a_misfit_carries_the_caveat(rig, misfit, result):
    misfit.tree.to_netcdf("misfit.nc", engine="h5netcdf")
    refused = cli("export misfit.nc images.npz")
    assert (refused.exit_code, "--anyway" in refused.stderr) == (4, True)
    for ending in ("npz", "mat", "csv", "vtu"):
        done = cli(f"export misfit.nc images.{ending} --pixels 16 --anyway")
        assert (done.exit_code, CAVEAT in done.stderr) == (0, True)
    assert np.load("images.npz")["caveat"] == loadmat("images.mat")["caveat"][0] == CAVEAT
    assert set(pd.read_csv("images.csv")["caveat"]) == {CAVEAT}
    assert {CAVEAT in name for name in meshio.read("images.vtu").cell_data} == {True}
    np.testing.assert_array_equal(np.load("images.npz")["mean"], result.images(16)["mean"])
    result.anyway().export("answer.csv", 16)
    assert "caveat" not in pd.read_csv("answer.csv")


def test_the_caveat_reaches_the_page_wherever_it_is_drawn(rig, misfit, monkeypatch):
    assert pickle.loads(pickle.dumps(misfit.anyway())).caveat == CAVEAT
    assert misfit.anyway().noise is misfit.noise
    monkeypatch.setattr(eb.Result, "page", lambda shown: str(shown.caveat))
    misfit.save("out")
    refused = cli("report out --anyway")
    assert (refused.exit_code, "--out" in refused.stderr) == (2, True)
    assert cli("report out --anyway --out marked.html").exit_code == 0
    assert Path("marked.html").read_text() == CAVEAT
    assert Path("out/report.html").read_text() == "None"


def test_a_run_that_is_shown_anyway_still_fails(rig, misfit, monkeypatch):
    def reconstruct(*_, anyway=False, **options):
        return misfit.anyway() if anyway else misfit

    monkeypatch.setattr(eb, "reconstruct", reconstruct, raising=False)
    monkeypatch.setattr(eb.Result, "page", lambda shown: str(shown.caveat))
    monkeypatch.setattr(eb.Result, "__repr__", lambda shown: "")
    assert cli(f"{RUN} --anyway").exit_code == 4
    assert Path("out/report.html").read_text() == CAVEAT
    refused = cli(f"{RUN} --anyway --series --overwrite")
    assert (refused.exit_code, "--anyway" in refused.stderr) == (2, True)


def test_python_errors_name_python_arguments(rig, result):
    with pytest.raises(eb.InputError, match=r"pass overwrite=True$"):
        result.report("rig.toml")


def program(command, first="", **variables):
    """Run a command line in a process of its own, after some code."""
    code = f"{first}\nfrom eitbayes.__main__ import main; main()"
    return subprocess.run(
        [sys.executable, "-c", code, *command.split()],
        capture_output=True, encoding="utf-8", check=False, env=os.environ | variables,
    )  # fmt: skip


def test_a_full_disk_gives_a_plain_error_and_loses_nothing(rig, result):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    run = "run water.npy --setup rig.toml --prior uniform --method map --out out"
    Path("out").mkdir()
    result.tree.to_netcdf("out/result.nc", engine="h5netcdf")
    before = contents(rig / "out")
    done = program(f"{run} --overwrite", limit)
    assert done.returncode == 2
    assert re.search(r"\nerror: .*result.nc.*File too large.*--resume\n$", done.stderr)
    assert "Traceback" not in done.stderr
    shutil.move("out/checkpoint", "kept")
    assert contents(rig / "out") == before
    shutil.move("kept", "out/checkpoint")
    exports = f"""{limit}
from eitbayes.cli.main import app
for ending in ("npz", "mat", "csv"):
    app(["export", "out", f"images.{{ending}}", "--pixels", "32"], standalone_mode=False)"""
    done = program("export out images.vtu", exports)
    assert done.returncode == 2
    assert re.fullmatch(r"(error: images.\w+ cannot be written: File too large\n){4}", done.stderr)
    assert not [*rig.glob("images.*"), *rig.glob(".writing-*")]
    assert cli(f"{run} --resume").exit_code == 0


NOISY = """
import logging, time, warnings
import eitbayes.study.init
from eitbayes.cores import core_count
from eitbayes.parallel.processes import ready_pool

def noise():
    warnings.simplefilter("always")
    warnings.warn("a library's warning")
    logging.getLogger("library").warning("a library's log")

def setup_text(_):
    noise()
    while core_count() > 1 and not ready_pool():
        time.sleep(0.05)
    if core_count() > 1:
        ready_pool().submit(noise).result()
    return ""

eitbayes.study.init.setup_text = setup_text
"""


def test_libraries_are_silent_unless_asked(rig):
    quiet = program("init", NOISY, LOKY_MAX_CPU_COUNT="2", PYTHONWARNINGS="")
    assert (quiet.returncode, quiet.stderr) == (0, "")
    asked = program("init --overwrite", NOISY, PYTHONWARNINGS="default")
    assert "a library's warning" in asked.stderr


def test_a_log_gets_lines_while_a_stage_lasts():
    code = """
from eitbayes.cli import console
console._SECONDS_BETWEEN_LINES = 0.05
with console.progress_bar() as progress:
    progress(console.Status("Sampling", 0.25, "800 draws, 0 divergent"))
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as run:
        patience = threading.Timer(60, run.kill)
        patience.start()
        pattern = r"Sampling: \d+ s, 25%, 800 draws, 0 divergent\n"
        found = any(re.fullmatch(pattern, line) for line in run.stderr)
        patience.cancel()
        run.communicate("\n")
    assert found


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
        ('"clockwise"', "clockwise", "line 14"),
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


@pytest.mark.parametrize(
    ("option", "start"), [("--version", f"eitbayes {eb.__version__}\n"), ("--help", "Usage")]
)
def test_the_program_answers_without_its_heavy_libraries(option, start):
    done = program(option, "import sys; sys.modules.update(numpy=None, numba=None, xarray=None)")
    assert (done.returncode, done.stdout.startswith(start)) == (0, True)
