"""EIDORS's structures, in the forms that its own functions give them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import eitbayes as eb
from eitbayes.study.setups import as_setup, mesh_of

MESH = eb.disc_mesh(0.1, 22.5 * np.arange(16), 0.015, refinement=0.25)
PROTOCOL = eb.named_protocol(16, current=1e-3)
TAKEN = ~PROTOCOL.missing
VOLTS = -eb.ForwardModel(MESH, PROTOCOL, 0.01).voltages(np.ones(len(MESH.cells)))[TAKEN]


def structures(**fields):
    return np.array(list(zip(*fields.values(), strict=True)), [(name, "O") for name in fields])


def stimulation(taken=TAKEN):
    used = taken.any(axis=1)
    return structures(
        stim_pattern=[sparse.csc_array(-each[:, None]) for each in PROTOCOL.currents[used]],
        meas_pattern=[sparse.csc_array(PROTOCOL.measurements[each]) for each in taken[used]],
    )


def saved(path, variables, **changes):
    """The set-up whose body is a model, saved beside the `variables`."""
    model = {
        "nodes": MESH.nodes,
        "elems": MESH.cells + 1.0,
        "electrode": structures(nodes=[np.unique(each) + 1 for each in MESH.electrodes]),
        "stimulation": stimulation(),
    }
    savemat(path, {"fmdl": model | changes} | variables)
    return {"body": {"shape": "mesh", "file": str(path), "depth": 1}}


def readings(path, setup):
    recording = eb.load(path, setup)
    return recording.voltages[~recording.protocol.missing]


def test_electrodes_that_are_given_by_their_faces(tmp_path):
    faces = [each + 1.0 for each in MESH.electrodes]
    faces[0], faces[1] = faces[0][:1], np.zeros(0)
    nodes = [np.zeros(0), np.unique(MESH.electrodes[1]) + 1, *[np.zeros(0)] * 14]
    setup = saved(tmp_path / "a.mat", {}, electrode=structures(nodes=nodes, faces=faces))
    expected = [MESH.measures(MESH.electrodes[0][:1])[0], *MESH.electrode_areas[1:]]
    assert mesh_of(as_setup(setup)).electrode_areas == pytest.approx(expected)


def test_some_of_a_models_electrodes_in_a_stated_order(tmp_path):
    nodes = [*(np.unique(each) + 1 for each in MESH.electrodes), 1, "instrument"]
    setup = saved(tmp_path / "a.mat", {}, electrode=structures(nodes=nodes))
    mesh = mesh_of(as_setup(setup | {"electrodes": {"tags": [13, 9, 5, 1]}}))
    np.testing.assert_allclose(mesh.electrode_centres, MESH.electrode_centres[[12, 8, 4, 0]])
    for last, words in [(17, "electrode 4 is a point electrode"), (19, "no facet has the tag 19")]:
        with pytest.raises(eb.InputError, match=words):
            mesh_of(as_setup(setup | {"electrodes": {"tags": [1, 2, 3, last]}}))


@pytest.mark.parametrize("taken", [TAKEN, np.triu(TAKEN)], ids=["all", "not redundant"])
def test_meas_select_picks_the_rows(tmp_path, taken):
    full = np.full(256, 9.0)
    full[TAKEN.ravel()] = VOLTS
    frames, select, expected = np.column_stack([full] * 3), taken.ravel(), full[taken.ravel()]
    fields = {"stimulation": stimulation(taken), "meas_select": select[:, None]}
    for data in (frames, expected):
        setup = saved(tmp_path / "a.mat", {"vv": data, "stim": stimulation(taken)}, **fields)
        np.testing.assert_allclose(readings(tmp_path / "a.mat", setup), expected)
    savemat(tmp_path / "b.mat", {"vv": frames, "stim": stimulation(taken), "meas_sel": select})
    np.testing.assert_allclose(readings(tmp_path / "b.mat", setup), expected)
    if taken is TAKEN:
        np.testing.assert_allclose(readings(frames, setup), expected)


def test_a_meas_select_from_another_stimulation_picks_nothing(tmp_path):
    setup = saved(tmp_path / "a.mat", {"vv": VOLTS}, meas_select=np.triu(TAKEN).ravel())
    np.testing.assert_allclose(readings(tmp_path / "a.mat", setup), VOLTS)


@pytest.mark.parametrize("median", [0.01, 0.8, 1.0, 1.2])
def test_the_normalise_flag_does_not_condemn_voltages(tmp_path, median):
    full = np.zeros(256)
    full[TAKEN.ravel()] = volts = VOLTS * median / np.median(VOLTS)
    fields = {"normalize_measurements": 1, "meas_select": TAKEN.ravel()}
    setup = saved(tmp_path / "a.mat", {"vh": {"meas": full}}, **fields)
    np.testing.assert_allclose(readings(tmp_path / "a.mat", setup), volts)


def test_normalised_differences_are_refused(tmp_path, recordings):
    change = (recordings[0].voltages / recordings[1].voltages)[TAKEN] - 1
    setup = saved(tmp_path / "a.mat", {"dv": {"meas": change}}, normalize_measurements=1)
    checked = eb.check(tmp_path / "a.mat", setup)
    assert not checked.passed
    assert "subtracted" in str(checked)


def test_a_model_with_an_empty_stimulation_asks_for_a_protocol(tmp_path):
    setup = saved(tmp_path / "a.mat", {}, stimulation=np.zeros((0, 0)))
    with pytest.raises(eb.InputError, match="nothing says which currents"):
        eb.load(VOLTS, setup)
    protocol = {"protocol": {"drive": "adjacent", "current": 1e-3}}
    np.testing.assert_allclose(readings(VOLTS, setup | protocol), VOLTS)
