"""The table in docs/your-own-data.md that translates other programs' settings."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from tanks import SETUP, changed

import eitbayes as eb
from eitbayes.setup.schema import ProtocolSettings

PAGE = (Path(__file__).parents[1] / "docs" / "your-own-data.md").read_text("utf-8")
ROWS = {
    theirs: tomllib.loads("\n".join(re.findall(r"`(.*?)`", ours)))
    for theirs, ours in re.findall(
        r"^\| `((?:create|mk_|mesh).*?)` \| (.*) \|$", PAGE, re.MULTILINE
    )
}


def translated(row):
    return ProtocolSettings(current=1e-3, **ROWS[row]).build(16)


def rows_of(protocol):
    """The current pattern and the weights of each reading, in the order of the file."""
    pattern = np.nonzero(~protocol.missing)[0]
    return protocol.currents[pattern] / 1e-3, protocol.weights[~protocol.missing]


@pytest.mark.parametrize("row", [row for row in ROWS if row.startswith("create(")])
def test_pyeit_protocols(row):
    theirs = eval(row, {"create": pytest.importorskip("pyeit.eit.protocol").create})
    drives, reads = (
        np.eye(16)[each[..., 0]] - np.eye(16)[each[..., 1]]
        for each in (theirs.ex_mat, theirs.meas_mat)
    )
    currents, weights = rows_of(translated(row))
    np.testing.assert_array_equal(currents, np.repeat(drives, reads.shape[1], axis=0))
    np.testing.assert_array_equal(-weights, reads.reshape(-1, 16))


def test_a_pyeit_simulation_is_imaged_where_it_was_put():
    pytest.importorskip("pyeit")
    from pyeit import mesh
    from pyeit.eit.fem import EITForward
    from pyeit.eit.protocol import create

    disc = mesh.create(16, h0=0.06)
    forward, centres = EITForward(disc, create(16)), disc.node[disc.element, :2].mean(axis=1)
    water = forward.solve_eit()
    voltages = forward.solve_eit(np.where(np.hypot(*(centres - [0.4, 0.3]).T) < 0.2, 4.0, 1.0))
    setup = changed(
        body={"radius": 1, "depth": 1},
        electrodes={"width": 0.05} | ROWS["mesh.create(16)"],
        protocol={"current": 1},
    )
    found = eb.reconstruct(voltages, setup, water, method="map")
    assert [each["kind"] for each in found.objects] == ["conductive"]
    assert found.objects[0]["centre"] == pytest.approx([0.4, 0.3], abs=0.05)


@pytest.mark.parametrize(
    ("row", "drive_two", "its_first_reading"),
    [
        ("mk_stim_patterns(16,1,'{ad}','{ad}',{})", (2, 3), (4, 5)),
        ("mk_stim_patterns(16,1,'{op}','{ad}',{})", (2, 10), (3, 4)),
        ("mk_stim_patterns(16,1,[0,5],[0,5],{'rotate_meas'})", (2, 7), (3, 8)),
        ("mk_stim_patterns(16,1,'{ad}','{ad}',{'meas_current'})", (2, 3), (1, 2)),
    ],
)
def test_eidors_pair_protocols(row, drive_two, its_first_reading):
    protocol = translated(row)
    first = protocol.weights[1][~protocol.missing[1]][0]
    assert (protocol.currents[1].argmax() + 1, protocol.currents[1].argmin() + 1) == drive_two
    assert (first.argmax() + 1, first.argmin() + 1) == its_first_reading


def test_eidors_trigonometric_patterns():
    angles = 2 * np.pi * np.arange(16) / 16
    expected = [np.cos(angles), np.sin(angles), np.cos(2 * angles)]
    found = translated("mk_stim_patterns(16,1,'{trig}','{ad}',{})").currents
    np.testing.assert_allclose(found[:3] / 1e-3, expected, atol=1e-12)


def test_quadruples_matrices_and_a_current_for_each_pattern(tmp_path):
    standard = eb.named_protocol(16, current=1e-3)
    ends = [ends(each, axis=1) + 1 for each in rows_of(standard) for ends in (np.argmax, np.argmin)]
    np.savetxt(tmp_path / "Currents.txt", standard.currents / 1e-3)
    for tables in [
        {"protocol": {"quadruples": np.column_stack(ends), "current": 1e-3}},
        {
            "protocol": {
                "drive": standard.currents / 1e-3,
                "measure": standard.measurements,
                "current": [1e-3] * 16,
            }
        },
        {"protocol": {"current": 1e-3}, "data": {"currents": str(tmp_path / "Currents.txt")}},
    ]:
        found = eb.load(np.ones(208), SETUP | tables).protocol
        np.testing.assert_allclose(rows_of(found), rows_of(standard))
