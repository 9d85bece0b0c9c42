"""Shafts, baffles, holes and inner electrodes that a set-up states."""

import tomllib

import meshio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tanks import SETUP, assert_objects, changed
from test_docs import blocks

import eitbayes as eb
from eitbayes.rig.flat_shape import FlatShape
from eitbayes.study.setups import as_setup, mesh_of

PROTOCOL = eb.named_protocol(16, current=0.001)
ROD = {"shape": "circle", "centre": (-0.05, 0.035), "radius": 0.016, "conductivity": 0.005}


def circle(material, radius=0.03, centre=(0, 0)):
    return {"shape": "circle", "centre": centre, "radius": radius, "material": material}


def plate(material, along, across, degrees=0.0):
    """A rectangle over these spans, turned about the origin."""
    corners = np.array(along)[[0, 1, 1, 0]] + 1j * np.array(across)[[0, 0, 1, 1]]
    corners = corners * np.exp(1j * np.radians(degrees))
    return {"shape": "polygon", "corners": corners.view(float).reshape(4, 2), "material": material}


def meshed(setup=SETUP, **structures):
    return mesh_of(as_setup(setup | {"structures": structures}))


def uniform(mesh, protocol=PROTOCOL, contacts=1e-3, order=2):
    return eb.ForwardModel(mesh, protocol, contacts, order).voltages(np.full(len(mesh.cells), 0.5))


def concentric(reflection):
    """Exact: voltages (16, 16) of points on the tank's wall, round a core of half its radius."""
    angles, orders = 2 * np.pi * np.arange(16) / 16, np.arange(1, 40)
    gaps, echo = angles[:, None] - angles, reflection * 0.5 ** (2 * orders)
    alone = -np.log(np.abs(2 * np.sin(gaps / 2)) + np.eye(16))
    return (alone + np.cos(gaps[..., None] * orders) @ (2 * echo / (1 - echo) / orders)) / (
        np.pi * 0.5 * 0.05
    )


def assert_converges(material, protocol, contacts, exact):
    """The worst reading's error is small, and halving the edges cuts it to under a third."""
    errors = []
    for refinement in (1, 2):
        setup = changed(body={"refinement": refinement}, electrodes={"width": 0.001})
        found = uniform(meshed(setup, core=circle(material, 0.05)), protocol, contacts)
        errors.append(np.nanmax(np.abs(found / exact - 1)))
    assert errors[1] < min(errors[0] / 3, 3e-3)


@pytest.mark.parametrize(("material", "reflection"), [("insulator", 1), ("metal", -1)])
def test_a_core_reads_as_the_exact_solution(material, reflection):
    exact = PROTOCOL.currents @ concentric(reflection) @ PROTOCOL.measurements.T
    assert_converges(material, PROTOCOL, 1.0, exact)


def test_an_inner_electrode_drives_and_reads_as_the_exact_solution():
    to_core = np.column_stack([np.eye(16), -np.ones(16)])
    exact = concentric(-1) + np.log(2) / (2 * np.pi * 0.5 * 0.05)
    protocol = eb.Protocol(to_core, to_core, missing=np.eye(16))
    assert_converges("electrode", protocol, [1.0] * 16 + [1e-8], exact)


@pytest.mark.parametrize("order", [1, 2])
def test_each_piece_of_metal_is_an_idle_electrode_with_perfect_contact(order):
    shaft, blade = circle("metal", 0.01), plate("metal", (-0.03, 0.03), (-0.002, 0.002))
    mesh = meshed(shaft=shaft, blade=blade, other=circle("metal", 0.015, (0, 0.06)))
    pieces = [mesh.metal[mesh.metal_pieces == each] for each in np.unique(mesh.metal_pieces)]
    wired = eb.Mesh(mesh.nodes, mesh.cells, mesh.electrodes + pieces, mesh.depth)
    idle = [np.pad(each, ((0, 0), (0, 2))) for each in (PROTOCOL.currents, PROTOCOL.measurements)]
    expected = uniform(
        wired, eb.Protocol(*idle, PROTOCOL.missing), [1e-3] * 16 + [1e-10] * 2, order
    )
    np.testing.assert_allclose(uniform(mesh, order=order), expected, rtol=1e-6)


@settings(max_examples=12)
@given(
    thickness=st.floats(1e-4, 0.008), reach=st.floats(0.01, 0.07), radius=st.floats(0.001, 0.025),
    back=st.sampled_from([0.1, 0.12]), x=st.floats(-0.065, -0.03), y=st.floats(-0.06, 0.06),
)  # fmt: skip
def test_the_mesh_fills_the_body_less_its_structures(thickness, reach, back, radius, x, y):
    square = {"shape": "polygon", "corners": plate("", (-0.1, 0.1), (-0.1, 0.1))["corners"]}
    mesh = meshed(
        SETUP | {"body": square | {"depth": 1.0}},
        baffle=plate("insulator", (0.1 - reach, back), (0.02, 0.02 + thickness)),
        same_sides=plate("insulator", (0.095 - reach, 0.095), (0.02, 0.02 + thickness)),
        shaft=circle("metal", radius, (x, y)),
    )
    area = 0.04 - (reach + 0.005) * thickness - np.pi * radius**2
    assert mesh.measures(mesh.cells).sum() == pytest.approx(area, rel=1e-9)
    assert mesh.measures(mesh.metal).sum() == pytest.approx(2 * np.pi * radius, rel=0.01)
    np.testing.assert_allclose(mesh.electrode_areas, 0.015, rtol=1e-6)


def test_metal_stays_metal_when_the_mesh_is_moved_halved_or_coarsened():
    mesh = meshed(shaft=circle("metal"))
    expected, fine = uniform(mesh), mesh.subdivided.subdivided
    assert len(fine.coarse.nodes) < len(fine.nodes) / 4
    for other, within in (mesh.moved(0 * mesh.nodes + 1), 1e-8), (mesh.subdivided, 2e-3):
        np.testing.assert_allclose(uniform(other), expected, rtol=within)
    np.testing.assert_allclose(uniform(fine.coarse), expected, rtol=0.05)
    assert np.nanmax(uniform(meshed(shaft=circle("insulator"))) / expected) > 2


def test_structures_keep_their_shape_as_the_body_deforms():
    mesh = meshed(shaft=circle("metal"), probe=circle("electrode", 0.004, (0, 0.06)))
    shape, protocol = FlatShape.of(mesh), eb.named_protocol(17)
    amounts = 0.02 * np.random.default_rng(0).standard_normal(shape.count)
    moved, growths = shape.mesh(amounts), np.exp(amounts[shape.groups["structure sizes"]])
    for facets, growth in zip((mesh.metal, mesh.electrodes[16]), growths, strict=True):
        before, after = (np.diff(each.nodes[facets], axis=1) for each in (mesh, moved))
        np.testing.assert_allclose(after, growth * before, atol=1e-12)
    motion = moved.nodes - mesh.nodes
    slope = eb.ForwardModel(mesh, protocol, 1e-3, 2).shape_jacobian(
        np.full(len(mesh.cells), 0.5), [motion]
    )
    after, before = (uniform(mesh.moved(step * motion), protocol) for step in (1e-4, -1e-4))
    np.testing.assert_allclose(slope[..., 0], (after - before) / 2e-4, atol=1e-6)


def test_a_solid_with_electrodes_of_its_full_height_reads_as_its_section():
    body = {"shape": "cylinder", "radius": 0.1, "height": 0.05, "constant_along_axis": True}
    pipe = changed(electrodes={"height": 0.05, "rings": [0.025]}) | {"body": body}
    section = meshed(pipe, shaft=circle("metal"), probe=circle("electrode", 0.01, (0, 0.06)))
    flat = eb.Mesh(section.nodes, section.cells, section.electrodes, 0.05, section.metal)
    found, expected = (uniform(each, eb.named_protocol(17), 0.01) for each in (section, flat))
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_a_mesh_file_tags_its_metal(tmp_path):
    mesh = meshed(shaft=circle("metal"))
    surfaces = [*mesh.electrodes, mesh.metal]
    tags = np.repeat(np.arange(1, 18), [len(each) for each in surfaces])
    cells = [("line", np.vstack(surfaces)), ("triangle", mesh.cells)]
    data = {"tag": [tags, np.zeros(len(mesh.cells), int)]}
    meshio.Mesh(np.pad(mesh.nodes, ((0, 0), (0, 1))), cells, cell_data=data).write(
        tmp_path / "a.vtu"
    )
    body = {"shape": "mesh", "file": str(tmp_path / "a.vtu"), "depth": 0.05, "metal": [17]}
    read = mesh_of(as_setup({"body": body, "electrodes": {"tags": list(range(1, 17))}}))
    np.testing.assert_allclose(uniform(read), uniform(mesh), rtol=1e-9)


def test_a_rod_is_found_beside_stated_structures(tmp_path):
    # The readings come from a plain disc, in which both are only extreme conductivities.
    baffle = plate("insulator", (0.06, 0.11), (-0.003, 0.003), 11.25)
    structures = {"shaft": circle("metal", 0.025), "baffle": baffle}
    shapes = [
        {key: each[key] for key in each.keys() - {"material"}} | {"conductivity": conductivity}
        for each, conductivity in zip(structures.values(), (5e3, 5e-5), strict=True)
    ]
    water, data = (
        eb.simulate({"background": 0.5, "shapes": each}, SETUP, noise=0.002, seed=seed)[0].voltages
        for seed, each in enumerate([shapes, [*shapes, ROD]])
    )
    setup = SETUP | {"structures": structures}
    eb.reconstruct(data, setup, reference=water, method="laplace").save(tmp_path)
    result = eb.Result.open(tmp_path)
    assert result.fits
    assert len(result.mesh.metal)
    assert_objects(result.objects, [("resistive", ROD["centre"])], within=0.005)
    assert np.linalg.norm(result.grid().points, axis=1).min() > 0.024


def test_a_shaft_that_is_not_quite_as_stated_is_fitted():
    true = meshed(changed(body={"refinement": 1.5}), shaft=circle("metal", 0.028, (0.003, 0)))
    water = uniform(true) * (1 + 0.002 * np.random.default_rng(0).standard_normal((2, 16, 16)))
    setup = SETUP | {"structures": {"shaft": circle("metal")}}
    result = eb.reconstruct(water[0], setup, reference=water[1], method="map")
    on_shaft = result.mesh.nodes[np.unique(mesh_of(as_setup(setup)).metal)]
    assert result.fits
    assert not result.objects
    np.testing.assert_allclose(np.linalg.norm(on_shaft - (0.003, 0), axis=1), 0.028, atol=1e-3)


def test_the_manual_s_structures():
    (tables,) = map(tomllib.loads, blocks("structures.md", "toml"))
    setup = as_setup(changed(body={"radius": 0.14}) | tables)
    assert as_setup(tomllib.loads(setup.to_toml())) == setup
    inside = mesh_of(setup).contains(np.array([[0, 0], [0.12, 0.024], [0.12, 0.03]]))
    assert inside.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (circle("metal", 0.01, (0.2, 0)), "structures.it: it lies outside"),
        (circle("insulator", 0.01, (0, 0.1)), "covers electrode 1"),
        (circle("insulator", 0.002, (0.1, 0.005)), "covers electrode 5"),
        (circle("metal", 0.2), "whole body"),
        (circle("metal", 1e-6), "an edge of"),
        (circle("steel"), "material"),
        (circle("metal", 0.01, (0, 0, 0)), "2 numbers"),
        (plate("insulator", (-0.2, 0.2), (-0.001, 0.001), 11.25), "2 separate parts"),
        (plate("insulator", (0, 0.05), (0, 0)), "structures.it: corners"),
    ],
)
def test_impossible_structures_are_named(structure, message):
    with pytest.raises(eb.InputError, match=message):
        meshed(it=structure)
