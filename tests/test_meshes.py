"""Users' own meshes: reading them, checking them, and coarsening them."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import meshio
import numpy as np
import pytest
from tanks import assert_objects, changed, cli

import eitbayes as eb
from eitbayes.study.setups import as_setup, mesh_of

GMSH = Path(__file__).parent / "meshes" / "tank.msh"  # written by Gmsh 4.15, from tank.geo
TANK = {
    "body": {"shape": "mesh", "file": str(GMSH), "scale": 0.001},
    "electrodes": {"tags": [f"plate {number}" for number in range(1, 13)]},
    "protocol": {"drive": "skip 4", "current": 1e-3, "driven": "kept"},
}


def assert_found_from_the_command_line(setup, centre, radius, options="--prior smooth"):
    shape = "sphere" if len(centre) == 3 else "circle"
    Path("rig.toml").write_text(as_setup(setup).to_toml())
    Path("phantom.toml").write_text(
        f'background = 0.02\n[[shapes]]\nshape = "{shape}"\ncentre = {centre}\n'
        f"radius = {radius}\nconductivity = 1.0"
    )
    common = "--setup rig.toml --reference water.npz"
    assert cli(f"simulate phantom.toml --out data.npz --noise 0.002 {common}").exit_code == 0
    assert cli(f"run data.npz --out o --method map {common} {options}").exit_code == 0
    found = json.loads(Path("o/summary.json").read_text())["objects"]
    assert_objects(found, [("conductive", centre)], within=radius / 2)


def test_a_mesh_from_gmsh_finds_a_ball(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_found_from_the_command_line(TANK, [0.025, 0.01, 0.045], 0.018, "--prior anomaly")


@pytest.mark.parametrize(
    ("file", "body", "centre", "radius"),
    [
        ("tutorial151_model.mat", {"variable": "simmdl"}, [0.03, 0.01, 0.06], 0.02),
        ("tutorial151_model.mat", {"variable": "imdl.fwd_model"}, [0.03, 0.01, 0.06], 0.02),
        ("borsic01mdl3.mat", {"scale": 0.01, "depth": 0.1}, [0.05, 0.03], 0.03),
    ],
)
def test_eidors_models_find_an_object(data, tmp_path, monkeypatch, file, body, centre, radius):
    monkeypatch.chdir(tmp_path)
    setup = {"body": {"shape": "mesh", "file": str(data / "eidors-structs" / file)} | body}
    if "depth" in body:  # It has 64 electrodes, and no stimulation.
        pairs = [[first, (first + 3) % 64 + 1] for first in range(1, 65, 4)]
        setup["protocol"] = {"drive": pairs, "measure": pairs, "current": 1e-3}
        centre = (mesh_of(as_setup(setup)).centre + centre).tolist()
    assert_found_from_the_command_line(setup, centre, radius)


def rewritten(path, change=lambda nodes, cells: (nodes, cells), **options):
    """The tank in another format, with its electrodes as numbers."""
    mesh = mesh_of(as_setup(TANK))
    nodes, cells = change(1000 * mesh.nodes, mesh.cells)
    tags = np.repeat(np.arange(1, 13), [len(each) for each in mesh.electrodes])
    blocks = [("tetra", cells), ("triangle", np.concatenate(mesh.electrodes))]
    meshio.write_points_cells(
        path, nodes, blocks, cell_data={"part": [0 * cells[:, 0], tags]}, **options
    )
    return changed(TANK, body={"file": str(path)}, electrodes={"tags": list(range(1, 13))})


def voltages(setup):
    mesh = mesh_of(as_setup(setup))
    return eb.ForwardModel(mesh, eb.named_protocol(12), 0.01).voltages(np.ones(len(mesh.cells)))


@pytest.mark.parametrize("name", ["tank.vtu", "tank.VTK", "tank.mesh"])
def test_other_formats_and_orientations_read_alike(tmp_path, name):
    setup = rewritten(tmp_path / name, lambda nodes, cells: (nodes, cells[:, [1, 0, 2, 3]]))
    np.testing.assert_allclose(voltages(setup), voltages(TANK), rtol=1e-6)


def test_electrodes_from_positions_are_where_they_were_put():
    places = mesh_of(as_setup(TANK)).electrode_centres
    electrodes = {"count": 12, "width": 0.022, "positions": places}
    mesh = mesh_of(as_setup(TANK | {"electrodes": electrodes}))
    np.testing.assert_allclose(mesh.electrode_centres, places, atol=0.007)
    assert mesh.electrode_areas.mean() == pytest.approx(np.pi * 0.011**2, rel=0.25)


def with_island(nodes, cells):
    return np.vstack([nodes, 200 + 5 * np.eye(4, 3)]), np.vstack([cells, len(nodes) + np.arange(4)])


def with_flat_cell(nodes, cells):
    return nodes, np.vstack([cells, np.flatnonzero(nodes[:, 2] == 0)[:4]])


@pytest.mark.parametrize(
    ("change", "words"), [(with_island, "2 separate parts"), (with_flat_cell, "is flat")]
)
def test_faulty_meshes_are_named(tmp_path, change, words):
    with pytest.raises(eb.InputError, match=words):
        mesh_of(as_setup(rewritten(tmp_path / "tank.vtu", change)))


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"body": {"shape": "mesh", "file": str(GMSH)}}, "would be 80 m across"),
        ({"body": TANK["body"] | {"depth": 1}}, "depth is for a 2D mesh"),
        ({"electrodes": None}, "have the tags 1, 2, 3"),
        ({"electrodes": {"tags": [1, 2, 3, 99]}}, "electrode 4 is empty"),
        ({"electrodes": {"tags": [1, 2, 3, 2]}}, "2 and 4 overlap"),
        ({"electrodes": {"count": 4, "width": 0.01, "positions": [[60, 0, 20]] * 4}}, "are in m"),
    ],
)
def test_faulty_setups_are_named(tables, words):
    with pytest.raises(eb.InputError, match=re.escape(words)):
        mesh_of(as_setup(TANK | {"protocol": None} | tables))


@pytest.mark.parametrize("kept", [0, 300, 20_000])
def test_a_truncated_mesh_is_named(tmp_path, kept):
    (tmp_path / "cut.msh").write_bytes(GMSH.read_bytes()[:kept])
    with pytest.raises(eb.InputError, match=r"cut\.msh"):
        mesh_of(as_setup(changed(TANK, body={"file": str(tmp_path / "cut.msh")})))


def test_a_mesh_too_large_for_memory_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1e7))
    with pytest.raises(eb.InputError, match=r"needs about [\d.]+ GB of memory"):
        eb.check(np.ones((12, 12)), TANK)


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_coarsened_mesh_is_the_same_body(dimension):
    flat = eb.disc_mesh(0.1, 30 * np.arange(12), 0.02, refinement=1.6)
    fine = (flat if dimension == 2 else mesh_of(as_setup(TANK))).subdivided
    coarse = fine.coarse
    assert len(coarse.nodes) <= 2200 < len(fine.nodes) / 1.3
    for part, within in (("cells", 0.01), ("boundary", 0.01)):
        sizes = [each.measures(getattr(each, part)).sum() for each in (coarse, fine)]
        assert sizes[0] == pytest.approx(sizes[1], rel=within)
    assert coarse.electrode_areas == pytest.approx(fine.electrode_areas, rel=0.08)
    found, exact = (
        eb.ForwardModel(each, eb.named_protocol(12), 0.01).voltages(np.ones(len(each.cells)))
        for each in (coarse, fine)
    )
    assert np.nanmax(np.abs(found - exact)) < 0.05 * np.nanmax(np.abs(exact))


def square(file, tags):
    body = {"shape": "mesh", "file": str(GMSH.parent / file), "depth": 1}
    return mesh_of(as_setup({"body": body, "electrodes": {"tags": tags}}))


@pytest.mark.parametrize("file", ["square.msh", "square-all.msh", "square-22.msh", "square.vtk"])
def test_gmsh_files_with_reversed_members_and_shared_facets(file):
    mesh = square(file, [13, 12, 11, 14] if "vtk" in file else ["E3", "e2", 11, 14])
    assert mesh.measures(mesh.cells).sum() == pytest.approx(0.04)
    assert mesh.electrode_areas == pytest.approx([0.1] * 4)
    expected = [[0, 0.1], [0.1, 0], [0, -0.1], [-0.1, 0]]
    np.testing.assert_allclose(mesh.electrode_centres, expected, atol=1e-9)
    model = eb.ForwardModel(mesh, eb.named_protocol(4), 0.01)
    assert np.isfinite(model.voltages(np.ones(len(mesh.cells)))).sum() == 4
    if "vtk" not in file:  # which keeps only a facet's first group
        assert square(file, ["bottom", 12, 13, 14]).electrode_areas[0] == pytest.approx(0.2)
