"""A run that is stopped, killed or out of disk goes on to the draws of an unbroken one."""

import errno
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from tanks import SETUP, cli

import eitbayes as eb
from eitbayes.parallel import checkpoint

OPTIONS = {"prior": "uniform", "chains": 4, "draws": 40}
COMMAND = "run water.npy --setup rig.toml --prior uniform --chains 4 --draws 600 --out o"
# The same command, with a checkpoint after every step so that kills also land inside a write.
EAGER = (
    "from eitbayes.parallel import checkpoint; checkpoint.SECONDS_BETWEEN = 0\n"
    "from eitbayes.cli.main import app; app()"
)


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr("eitbayes.montecarlo.run._TASK_SECONDS", 0)


def stopping(stage, after):
    """A progress function that presses Ctrl-C. It also counts the steps of sampling."""

    def progress(status):
        progress.seen += status.stage == stage
        if progress.seen == after:
            raise KeyboardInterrupt

    progress.seen = 0
    return progress


@pytest.mark.parametrize(
    ("stage", "after", "changes"),
    [
        ("Warming up", 20, {}),
        ("Sampling", 25, {}),
        ("Sampling", 25, {"sampler": "random-walk"}),
        ("Sampling", 5, {"prior": "inclusions", "draws": 8}),
    ],
)
def test_ctrl_c_loses_no_draw(recordings, tmp_path, stage, after, changes):
    options = OPTIONS | changes
    unbroken = eb.reconstruct(recordings[1], **options)
    with pytest.raises(KeyboardInterrupt):
        eb.reconstruct(
            recordings[1], checkpoint=tmp_path, progress=stopping(stage, after), **options
        )
    steps = stopping("Sampling", -1)
    resumed = eb.reconstruct(recordings[1], checkpoint=tmp_path, progress=steps, **options)
    assert resumed.tree["posterior"].equals(unbroken.tree["posterior"])
    assert steps.seen == options["draws"] - (after - 1) * (stage == "Sampling")
    for other in ({"seed": 1}, {"prior": {"kind": "uniform", "background": 0.5}}):
        with pytest.raises(eb.InputError, match="cannot be resumed"):
            eb.reconstruct(recordings[1], checkpoint=tmp_path, **options | other)
    with pytest.raises(eb.InputError, match="cannot be resumed"):
        eb.reconstruct(recordings[0], checkpoint=tmp_path, **options)


def test_a_full_disk_leaves_the_last_whole_checkpoint(recordings, tmp_path, monkeypatch):
    save, writes = np.savez, iter(range(70, -1, -1))

    def until_full(path, *arrays, **named):
        if next(writes):
            return save(path, *arrays, **named)
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", until_full)
        with pytest.raises(eb.InputError, match="No space left"):
            eb.reconstruct(recordings[1], checkpoint=tmp_path, **OPTIONS)
    resumed = eb.reconstruct(recordings[1], checkpoint=tmp_path, **OPTIONS)
    assert resumed.tree["posterior"].equals(
        eb.reconstruct(recordings[1], **OPTIONS).tree["posterior"]
    )


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing(rig):
    rng, kept = np.random.default_rng(0), Path("o/checkpoint/warm-up.kept.npz")
    for flags in ([], ["--resume"]):
        with subprocess.Popen([sys.executable, "-c", EAGER, *COMMAND.split(), *flags]) as run:
            before = kept.exists() and kept.stat().st_mtime_ns
            while run.poll() is None and (kept.exists() and kept.stat().st_mtime_ns) == before:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.5))
            run.kill()
        assert not Path("o/result.nc").exists()
    assert "--resume" in cli(COMMAND).output
    assert cli(f"{COMMAND} --resume").exit_code == 0
    assert {path.name for path in Path("o").iterdir()} == {
        "result.nc",
        "report.html",
        "summary.json",
    }
    unbroken = eb.reconstruct("water.npy", "rig.toml", **OPTIONS | {"draws": 600})
    assert eb.Result.open("o").tree["posterior"].equals(unbroken.tree["posterior"])
    assert "cannot be resumed" in cli(f"{COMMAND} --resume --seed 1").output


def test_a_series_keeps_the_frames_that_it_redid(recordings, tmp_path, monkeypatch):
    frames = np.array([each.voltages for each in recordings])
    first = eb.series(frames, SETUP, 2, prior="smooth", checkpoint=tmp_path)
    assert first.summary["frames"]["nonlinear"] == 1
    monkeypatch.setattr("eitbayes.timeseries.solver.frame_mode", None)
    assert (
        eb.series(frames, SETUP, 2, prior="smooth", checkpoint=tmp_path)
        .tree["frames"]
        .equals(first.tree["frames"])
    )
    frames[0, 0, 3] *= 1.01
    with pytest.raises(eb.InputError, match="cannot be resumed"):
        eb.series(frames, SETUP, 2, prior="smooth", checkpoint=tmp_path)
