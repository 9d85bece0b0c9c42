"""The same readings in every format, and as people really save them."""

import tomllib

import arviz
import h5py
import meshio
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import loadmat, savemat
from tanks import OBJECTS, SETUP, SETUP_TEXT, assert_objects, changed, cli

import eitbayes as eb
from eitbayes.io import limits


@pytest.fixture
def values(recordings):
    """208 readings, with few enough digits to survive as text."""
    return np.round(recordings[0].voltages[~recordings[0].protocol.missing], 9)


def loaded(path, **tables):
    recording = eb.load(path, changed(**tables))
    return recording.voltages[~recording.protocol.missing]


def as_text(table, separator=",", end="\n"):
    return "".join(
        separator.join("" if np.isnan(v) else repr(float(v)) for v in row) + end for row in table
    )


STYLES = {
    "clean": as_text,
    "semicolons and decimal commas": lambda t: as_text(t, ";").replace(".", ","),
    "tabs": lambda t: as_text(t, "\t"),
    "padded": lambda t: as_text(t, " , "),
    "quoted": lambda t: '"' + as_text(t, '","', '"\n"').replace(".", ",")[:-1],
    "byte-order mark": lambda t: "\ufeff" + as_text(t),
    "windows": lambda t: as_text(t, end="\r\n"),
    "header": lambda t: ",".join(f"V{k}" for k in range(t.shape[1])) + "\n" + as_text(t),
    "title": lambda t: "Tank 3, 12 May; 1 mA\n\n" + ",".join("V" * t.shape[1]) + "\n" + as_text(t),
    "trailing separator": lambda t: as_text(t, end=",\n"),
    "labels": lambda t: as_text(t, end=",12:00:01\n"),
    "pandas": lambda t: pd.DataFrame(t).to_csv(index=len(t) > 1),
}


@pytest.mark.parametrize("missing", [[], [0, 50, 207]])
@pytest.mark.parametrize("shape", [(1, 208), (208, 1), (16, 13), (13, 16)])
@pytest.mark.parametrize("style", STYLES)
def test_a_table_however_it_is_saved(tmp_path, values, style, shape, missing):
    values[missing] = np.nan
    table = values.reshape(16, 13).T if shape == (13, 16) else values.reshape(shape)
    (tmp_path / "a.CSV").write_bytes(STYLES[style](table).encode())
    np.testing.assert_allclose(loaded(tmp_path / "a.CSV"), values, rtol=1e-12)


@pytest.mark.parametrize("shape", [(1, 208), (208, 1), (16, 13)])
@pytest.mark.parametrize("separator", [",", "  "])
def test_empty_rows(tmp_path, values, shape, separator):
    (tmp_path / "a.txt").write_text("\n\n" + as_text(values.reshape(shape), separator, "\n\n"))
    np.testing.assert_allclose(loaded(tmp_path / "a.txt"), values, rtol=1e-12)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-40], "line 16: expected 13 cells"),
        (
            lambda text: text.replace("\n", "\noops", 3).replace("\noops", "\n", 2),
            "line 4, column 1",
        ),
        (lambda text: text.replace(",", ",#DIV/0!", 1), "line 1, column 2"),
        (
            lambda text: "".join(line.split(",", 1)[1] for line in text.splitlines(True)),
            "found 192",
        ),
        (lambda text: "no numbers here", "found none"),
    ],
)
def test_a_broken_table_is_named(tmp_path, values, spoil, message):
    (tmp_path / "a.csv").write_text(spoil(as_text(values.reshape(16, 13))))
    with pytest.raises(eb.InputError, match=message):
        loaded(tmp_path / "a.csv")


def test_columns_units_gain_and_a_reference_in_the_same_file(tmp_path, recordings, values):
    water = recordings[1].voltages[~recordings[1].protocol.missing]
    table = pd.DataFrame(
        {"name": "pair", "re": 2e4 * values, "im": 1e3 * values, "water": 2e4 * water}
    )
    data = {"columns": 2, "imaginary": 3, "units": "mV", "gain": 20}
    table.to_csv(tmp_path / "a.csv", index=False)
    table.to_excel(tmp_path / "a.xlsx", index=False)
    for name in ("a.csv", "a.xlsx"):
        np.testing.assert_allclose(loaded(tmp_path / name, data=data), values * np.hypot(1, 0.05))
        np.testing.assert_allclose(loaded(tmp_path / name, data=data | {"part": "real"}), values)
    setup = changed(data=data, reference={"columns": 4})
    result = eb.reconstruct(tmp_path / "a.csv", setup, method="map")
    assert result.has_reference
    assert_objects(result.objects, OBJECTS, within=0.01)


def test_the_letter_case_of_a_setup_does_not_matter(rig):
    shouted = (
        SETUP_TEXT.replace('"disc"', '"Disc"')
        .replace("clockwise", "ClockWise")
        .replace("adjacent", "ADJACENT")
    )
    (rig / "other.toml").write_bytes(("\ufeff" + shouted.replace("\n", "\r\n")).encode())
    assert eb.load("data.npy", "other.toml").setup == eb.load("data.npy", "rig.toml").setup


def test_arrays_by_name(tmp_path, values):
    savemat(tmp_path / "v5.mat", {"run": {"volts": values}, "other": 2 * values})
    savemat(tmp_path / "v4.mat", {"volts": values}, format="4")
    np.savez(tmp_path / "a.npz", volts=values, other=2 * values)
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        file.create_dataset("volts", data=values[None]).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    for name in ("v5.mat:run.volts", "v4.mat", "v73.mat", "a.npz:volts"):
        np.testing.assert_array_equal(loaded(tmp_path / name), values)
    np.testing.assert_array_equal(
        loaded(tmp_path / "v5.mat", data={"variable": "other"}), 2 * values
    )
    with pytest.raises(eb.InputError, match=r"found run\.volts, other"):
        loaded(tmp_path / "v5.mat")


def test_repeats_are_averaged_but_frames_that_change_are_not(recordings, values):
    noise = 0.01 * values * np.random.default_rng(0).normal(size=(50, 208))
    repeated = eb.load(values + noise, SETUP)
    taken = ~repeated.protocol.missing
    np.testing.assert_allclose(repeated.voltages[taken], values + noise.mean(axis=0))
    np.testing.assert_allclose(repeated.variance[taken], noise.var(axis=0, ddof=1) / 50)
    water = recordings[1].voltages[taken]
    for frames in (
        np.array([water, values]),
        np.where(np.arange(50)[:, None] == 30, values, water) + noise,
    ):
        assert eb.check(frames, SETUP).passed
        with pytest.raises(eb.InputError, match="differ by more than noise"):
            eb.reconstruct(frames, SETUP)
    np.testing.assert_array_equal(loaded(np.array([water, values]), data={"frames": 2}), values)
    np.testing.assert_allclose(
        loaded(np.array([water, values]), data={"frames": "all"}), (water + values) / 2
    )


def test_sciospec_frames_with_clipped_drives(tmp_path, recordings):
    mesh, drives = recordings[0].mesh, eb.named_protocol(16, current=0.005).currents
    model = eb.ForwardModel(mesh, eb.Protocol(drives, np.eye(16) - 1 / 16), 0.01)
    potentials = model.voltages(np.ones(len(mesh.cells)))
    rail = 0.7 * potentials.max()
    channels = np.pad(np.clip(potentials, -rail, rail), ((0, 0), (0, 16)))
    for number in (2, 10):
        lines = ["11", "2", "name", "time", "1e4", "1e4", "0", "1", "0.005", "20", "0"]
        for k, row in enumerate(channels):
            lines += [f"{k + 1} {(k + 1) % 16 + 1}", "\t".join(f"{value}\t0.0" for value in row)]
        (tmp_path / f"frame_{number}.eit").write_text("\n".join(lines))
    found = eb.load(tmp_path, SETUP)
    expected = np.where(found.protocol.driven, np.nan, potentials - np.roll(potentials, -1, axis=1))
    np.testing.assert_allclose(found.voltages, expected)
    assert (found.averaged, "clipped" in found.warnings[0]) == (2, True)


def eidors_file(path, recordings, **changes):
    mesh, protocol = recordings[0].mesh, recordings[0].protocol
    rows = [each[taken] for each, taken in zip(protocol.weights, ~protocol.missing, strict=True)]
    stimulation = [
        (sparse.csc_array(-c[:, None]), sparse.csc_array(m))
        for c, m in zip(protocol.currents, rows, strict=True)
    ]
    model = {
        "nodes": 100 * mesh.nodes,
        "elems": mesh.cells + 1,
        "electrode": np.array(
            [(np.unique(each) + 1, 0.01) for each in mesh.electrodes],
            [("nodes", "O"), ("z_contact", "O")],
        ),
        "stimulation": np.array(stimulation, [("stim_pattern", "O"), ("meas_pattern", "O")]),
    }
    vi, vh = ({"meas": -each.voltages[~protocol.missing]} for each in recordings)
    savemat(
        path,
        {"fmdl": model | changes, "vi": vi, "vh": vh, "ratio": {"meas": vi["meas"] / vh["meas"]}},
    )
    return {"body": {"shape": "mesh", "file": str(path), "scale": 0.01, "depth": 0.05}}


def test_eidors_structures(tmp_path, recordings):
    file = tmp_path / "Model.mat"
    result = eb.reconstruct(f"{file}:vi", eidors_file(file, recordings), f"{file}:vh", method="map")
    assert_objects(result.objects, OBJECTS, within=0.01)
    assert (result.units, result.summary["warnings"]) == ("S/m", [])
    with pytest.raises(eb.InputError, match="normalised"):
        eb.load(f"{file}:ratio", eidors_file(file, recordings, normalize_measurements=1))
    points = np.array([(k + 1,) for k in range(16)], [("nodes", "O")])
    with pytest.raises(eb.InputError, match="point electrode"):
        eb.load(f"{file}:vi", eidors_file(file, recordings, electrode=points))


def test_files_that_are_not_read_are_named(rig, monkeypatch):
    (rig / "chest.eit").write_bytes(b"\x34\0\0\0---Draeger EIT-Software---")
    (rig / "cut.get").write_bytes(bytes(1500))
    for name, message in [("chest.eit", "Dräger.*eidors_readdata"), ("cut.get", "whole frames")]:
        with pytest.raises(eb.InputError, match=message):
            eb.load(name, SETUP)
    np.savez_compressed("packed.npz", voltages=np.zeros(10**6))
    monkeypatch.setattr(limits, "MAX_BYTES", 10**6)
    with pytest.raises(eb.InputError, match="expected up to"):
        eb.load("packed.npz", SETUP)


def test_init_fills_in_what_the_data_tell_but_not_the_orientation(rig):
    setup = changed(protocol={"drive": "skip 2", "measure": "skip 2", "order": "rotating"})
    recording = eb.simulate({"background": 1}, setup)[0]
    np.savetxt("a.csv", recording.voltages[~recording.protocol.missing])
    assert cli("init a.csv").exit_code == 0
    written = tomllib.loads((rig / "setup.toml").read_text("utf-8"))
    assert written["electrodes"] == {"count": 16}
    assert written["protocol"] == {
        "drive": "skip 2",
        "measure": "skip 2",
        "driven": "omitted",
        "order": "rotating",
    }
    assert "first_angle is missing" in cli("check a.csv --setup setup.toml").stderr
    assert cli("init").exit_code == 2


def test_the_check_command(rig):
    done = cli("check data.npy --setup rig.toml --reference water.npy --out checked")
    assert done.exit_code == 0
    assert float(done.stdout.split()[1]) == pytest.approx(0.5, rel=0.03)
    assert (rig / "checked" / "check.png").exists()
    (rig / "rig.toml").write_text(SETUP_TEXT + 'order = "rotating"')
    assert cli("check data.npy --setup rig.toml").exit_code == 4


def test_other_tools_open_the_result(rig, result):
    result.save("out")
    for name in ("a.csv", "a.mat", "a.vtu"):
        assert cli(f"export out {name} --pixels 20").exit_code == 0
    images, table = result.images(20), pd.read_csv("a.csv")
    np.testing.assert_array_equal(loadmat("a.mat")["mean"], images["mean"])
    np.testing.assert_allclose(table["mean"], result.at(table[["x", "y"]])["mean"], rtol=1e-5)
    np.testing.assert_allclose(
        meshio.read("a.vtu").cell_data["sd [S/m]"][0], result.at(result.mesh.cell_centres)["sd"]
    )
    ess = arviz.ess(arviz.from_netcdf("out/result.nc"), var_names=["conductivity_at_probes"])
    assert ess["conductivity_at_probes"].min() >= result.summary["ess_min"]
