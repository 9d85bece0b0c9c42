"""Binary files that are cut short, or in which a byte has changed."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat
from tanks import SETUP_TEXT, cli

import eitbayes as eb
from eitbayes.io.read import read
from eitbayes.setup.source import Source
from eitbayes.study.setups import as_setup, mesh_of

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning", "error::UserWarning")

VOLTS = np.random.default_rng(0).uniform(1, 2, (4, 4))
MESHES = Path(__file__).parent / "meshes"


def matlab(**options):
    stimulation = {
        "stim_pattern": sparse.csc_array([[1.0], [-1], [0], [0]]),
        "meas_pattern": sparse.csc_array(np.eye(4) - np.roll(np.eye(4), 1, axis=1)),
    }
    savemat(file := io.BytesIO(), {"run": {"stim": stimulation, "meas": VOLTS}}, **options)
    return b"MATLAB 5.0 MAT-file".ljust(116) + file.getvalue()[116:]  # without today's date


def spreadsheet():
    pd.DataFrame(VOLTS).to_excel(file := io.BytesIO(), header=False, index=False)
    return file.getvalue()


FILES = {
    "plain.mat": matlab(),
    "packed.mat": matlab(do_compression=True),
    "sheet.xlsx": spreadsheet(),
    "42.msh": (MESHES / "square-all.msh").read_bytes(),
    "22.msh": (MESHES / "square-22.msh").read_bytes(),
    "text.msh": (MESHES / "square.msh").read_bytes(),
}
WITH_CHECKSUMS = ("packed.mat", "sheet.xlsx")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """A function that saves bytes under a name, and reads them."""
    folder = tmp_path_factory.mktemp("damaged")

    def save_and_read(name, content):
        (folder / name).write_bytes(content)
        if not name.endswith(".msh"):
            return read(folder / name, Source()).values
        body = {"shape": "mesh", "file": str(folder / name), "depth": 1}
        return mesh_of(as_setup({"body": body, "electrodes": {"tags": [11, 12, 13, 14]}})).nodes

    return save_and_read


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_a_file_that_is_cut_short_is_refused(opened, name, data):
    whole = FILES[name].removesuffix(b"\n") if name.endswith(".msh") else FILES[name]
    with pytest.raises(eb.InputError, match=name):
        opened(name, whole[: -data.draw(st.integers(1, len(whole)))])


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=40)
@given(data=st.data(), bits=st.integers(1, 255))
def test_a_changed_byte_never_crashes_and_never_passes_a_checksum(opened, name, data, bits):
    content = bytearray(FILES[name])
    content[data.draw(st.integers(0, len(content) - 1))] ^= bits
    try:
        found = opened(name, content)
    except eb.InputError:
        return
    if name in WITH_CHECKSUMS:
        np.testing.assert_allclose(found, VOLTS)


@pytest.mark.parametrize("name", FILES)
def test_the_whole_files_are_read(opened, name):
    assert len(opened(name, FILES[name])) >= len(VOLTS)


@pytest.mark.parametrize(
    ("at", "value", "cause"), [(176, 77, "unknown type 77"), (145, 8, "lacks some of its parts")]
)
def test_damage_that_would_crash_scipy_is_named(tmp_path, monkeypatch, at, value, cause):
    monkeypatch.chdir(tmp_path)
    savemat("a.mat", {"v": VOLTS, "w": VOLTS})
    content = bytearray(Path("a.mat").read_bytes())
    content[at] = value  # the type of the numbers, or the flag for an imaginary part
    Path("a.mat").write_bytes(content)
    Path("rig.toml").write_text(SETUP_TEXT)
    done = cli("check a.mat --setup rig.toml")
    assert (done.exit_code, cause in " ".join(done.stderr.split())) == (2, True)
