"""From a set-up's [regions] to weights on the points where conductivity is known."""

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.results.regions import Regions
from eitbayes.setup.region_tables import Phase, memberships
from eitbayes.setup.schema import Setup

_FINE, _COARSE = (160, 40), (48, 16)  # pixels across


def regions_on_basis(setup: Setup | None, mesh: Mesh, basis: Basis) -> Regions:
    """Over the coefficients of `basis`."""
    points = Grid(mesh, _FINE).points
    return _regions(setup, mesh, points, basis.at(points))


def regions_on_grid(setup: Setup | None, mesh: Mesh) -> tuple[Regions, Array]:
    """Over points (P, d), which are given too. They serve any prior."""
    points = Grid(mesh, _COARSE).points
    return _regions(
        setup, mesh, points, sparse.diags_array(np.ones(len(points)), format="csr")
    ), points


def _regions(setup: Setup | None, mesh: Mesh, points: Array, shares: sparse.csr_array) -> Regions:
    phase = setup.phase if setup else Phase()
    inside = memberships(setup.regions if setup else {}, mesh, points)
    rule = "maxwell pipe" if phase.rule == "maxwell" and mesh.solid is not mesh else phase.rule
    return Regions.of(inside, shares, rule, phase.threshold)
