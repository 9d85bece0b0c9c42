import os
import time
from pathlib import Path

import pytest
from hypothesis import settings
from tanks import PHANTOM, SETUP, SETUP_TEXT

import eitbayes as eb
from eitbayes.cores import core_count
from eitbayes.parallel import processes

# The tests share the cores among themselves. Those of the workers ask for more.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data are absent")
    return folder


@pytest.fixture
def on_two_cores(monkeypatch):
    """A function that runs another with a local worker."""

    def run(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setenv("LOKY_MAX_CPU_COUNT", "2")
            if core_count() == 1:
                pytest.skip("there is one core")
            while not processes.ready_pool():
                time.sleep(0.05)
            return function(*arguments, **options)

    return run


@pytest.fixture(scope="session")
def recordings():
    """A simulated tank with two objects, and its reference."""
    return eb.simulate(PHANTOM, SETUP, gain_error=0.01, seed=1)


@pytest.fixture(scope="session")
def result(recordings):
    """A converged run under the smooth prior."""
    return eb.reconstruct(recordings[0], reference=recordings[1])


@pytest.fixture
def rig(tmp_path, recordings, monkeypatch):
    """A working folder with rig.toml, data.npy and water.npy."""
    import numpy as np

    (tmp_path / "rig.toml").write_text(SETUP_TEXT)
    for name, recording in zip(("data", "water"), recordings, strict=True):
        np.save(tmp_path / f"{name}.npy", recording.voltages[~recording.protocol.missing])
    monkeypatch.chdir(tmp_path)
    return tmp_path
