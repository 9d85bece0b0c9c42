import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eitbayes as eb
from eitbayes.geometry.basis import cell_basis, linear_basis
from eitbayes.geometry.grid import Grid

SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
HALVES = [[0, 1, 2], [0, 2, 3]]
SIDES = [[[0, 3]], [[1, 2]]]


@given(
    count=st.integers(4, 40), cover=st.floats(0.02, 0.97), first=st.floats(-360, 360),
    turn=st.sampled_from([-360, 360]), radius=st.floats(1e-3, 10),
)  # fmt: skip
def test_disc_electrodes_lie_where_they_were_asked_for(count, cover, first, turn, radius):
    angles, width = first + turn * np.arange(count) / count, cover * 2 * np.pi * radius / count
    mesh = eb.disc_mesh(radius, angles, width, depth=0.5)
    assert mesh.measures(mesh.cells).sum() == pytest.approx(0.5 * np.pi * radius**2, rel=3e-3)
    np.testing.assert_allclose(mesh.electrode_areas, 0.5 * width, rtol=1e-3)
    for facets, angle in zip(mesh.electrodes, angles, strict=True):
        middle = (mesh.nodes[facets[0, 0]] + mesh.nodes[facets[-1, 1]]) @ [1, 1j]
        assert middle / abs(middle) == pytest.approx(np.exp(1j * np.radians(angle)))


def test_bases_are_non_negative_and_reproduce_their_polynomials():
    mesh = eb.disc_mesh(1.0, [0, 90, 180, 270], 0.3)
    points = Grid(mesh, 60).points
    basis = linear_basis(mesh, 0.15)
    for each in (basis, cell_basis(mesh)):
        assert each.at(points).min() >= 0
        np.testing.assert_allclose(each.at(points).sum(axis=1), 1)
    inner = mesh.cell_centres
    np.testing.assert_allclose(basis.at(inner) @ basis.points, inner, atol=1e-12)


def test_row_zero_of_a_grid_is_at_the_top():
    grid = Grid(eb.Mesh(SQUARE, HALVES, SIDES), 2)
    np.testing.assert_allclose(grid.image(grid.points @ [1, 10]), [[7.75, 8.25], [2.75, 3.25]])


@pytest.mark.parametrize(
    ("rotating", "first_electrodes"), [(False, [1, *range(5, 17)]), (True, [*range(5, 17), 1])]
)
def test_the_order_of_the_readings_under_drive_three(rotating, first_electrodes):
    protocol = eb.named_protocol(16, rotating=rotating)
    assert list(protocol.currents[2, 2:4]) == [1, -1]
    taken = protocol.weights[2][~protocol.missing[2]]
    assert list(taken.argmax(axis=1) + 1) == first_electrodes
    assert list(taken.argmin(axis=1)) == [each % 16 for each in first_electrodes]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eb.Mesh(SQUARE, np.add(HALVES, 1), SIDES), "zero-based"),
        (lambda: eb.Mesh(SQUARE, [*HALVES, [0, 1, 1]], SIDES), "cell 2 is flat"),
        (lambda: eb.Mesh(SQUARE, HALVES, [[[1, 3]], [[1, 2]]]), "not a facet"),
        (lambda: eb.Mesh(SQUARE, HALVES, [[[1, 2]], [[2, 1]]]), "twice"),
        (lambda: eb.Mesh(SQUARE, HALVES, [[[1, 2]], []]), "electrode 2"),
        (lambda: eb.Mesh([*SQUARE, [5, 5], [6, 5], [5, 6]], [*HALVES, [4, 5, 6]], SIDES), "2 sep"),
        (lambda: eb.disc_mesh(1, [0, 90, 180, 270], 2), "overlap"),
        (lambda: eb.Protocol([[1, -0.9]], [[1, -1]]), "row 1 sums to 0.1"),
        (lambda: eb.Protocol([[1, -1]], [[1, -1, 0]]), "measurements"),
        (lambda: eb.named_protocol(16, drive="adjacnet"), "adjacnet"),
        (lambda: eb.named_protocol(16, drive=[(0, 1)]), "from 1 to 16"),
    ],
)
def test_impossible_geometry_is_named(call, message):
    with pytest.raises(eb.InputError, match=message):
        call()
