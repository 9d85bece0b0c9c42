"""The complete electrode model: other solvers, exact solutions, and physical laws."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eitbayes as eb

ANGLES = 45.0 * np.arange(8)


@pytest.fixture(scope="module")
def model():
    mesh = eb.disc_mesh(0.1, ANGLES, 0.03, depth=0.05, refinement=0.5)
    contacts = np.linspace(1e-3, 5e-3, 8)
    return eb.ForwardModel(mesh, eb.named_protocol(8, current=1e-3, keep_driven=True), contacts)


def field(model, seed, *batch):
    return np.random.default_rng(seed).lognormal(size=(*batch, len(model.mesh.cells)))


def bar(dimension, divisions, depth=1.0):
    """A unit square or cube, with an electrode over each of the faces x = 0 and x = 1."""
    index = np.arange((divisions + 1) ** dimension).reshape((divisions + 1,) * dimension)
    nodes = np.indices(index.shape).reshape(dimension, -1).T / divisions
    steps = np.array(index.strides) // index.itemsize
    paths = np.array([np.cumsum([0, *path]) for path in permutations(steps)])
    cells = (index[(slice(-1),) * dimension].reshape(-1, 1, 1) + paths).reshape(-1, dimension + 1)
    facets = np.concatenate([np.delete(cells, k, axis=1) for k in range(dimension + 1)])
    ends = [facets[(nodes[facets, 0] == x).all(axis=1)] for x in (0, 1)]
    return eb.Mesh(nodes, cells, ends, depth)


@pytest.mark.parametrize("case", ["disc32", "box12"])
def test_voltages_and_derivatives_match_eidors(data, case):
    known = np.load(data / "eidors-reference" / f"{case}.npz")
    owner = known["facet_electrode"]
    electrodes = [known["facets"][owner == each] for each in range(owner.max() + 1)]
    model = eb.ForwardModel(
        eb.Mesh(known["nodes"], known["cells"], electrodes=electrodes),
        eb.Protocol(known["currents"], known["measurements"]),
        contact_impedance=known["contact_impedance"],
    )
    sigma, direction, derivative = known["conductivity"], known["direction"], known["derivative"]
    each_reading = np.eye(derivative.size).reshape(-1, *derivative.shape)
    for found, expected in [
        (model.voltages(sigma), known["voltages"]),
        (model.jacobian(sigma) @ direction, derivative),
        (model.gradient(sigma, each_reading) @ direction, derivative.ravel()),
    ]:
        assert np.abs(found - expected).max() < 1e-9 * np.abs(expected).max()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("dimension", "depth"), [(2, 0.25), (3, 1.0)])
def test_a_layered_bar_is_resistors_in_series(dimension, depth, order):
    mesh = bar(dimension, 4, depth)
    sigma = np.where(mesh.cell_centres[:, 0] < 0.25, 2.0, 0.5)
    model = eb.ForwardModel(mesh, eb.Protocol([[3, -3]], [[1, -1]]), [0.1, 0.3], order)
    resistance = (0.1 + 0.25 / 2.0 + 0.75 / 0.5 + 0.3) / depth
    assert model.voltages(sigma).item() == pytest.approx(3 * resistance, rel=1e-12)


def test_voltages_converge_at_second_order():
    """Exact: a square between two full-width electrodes, with σ = e^x (1 + y)."""
    exact, divisions, errors = (1 - np.exp(-1)) / 1.5, [8, 16, 32], []
    for count in divisions:
        mesh = bar(2, count)
        x, y = mesh.cell_centres.T
        model = eb.ForwardModel(mesh, eb.Protocol([[1, -1]], [[1, -1]]), 1e-8)
        errors.append(abs(model.voltages(np.exp(x) * (1 + y)).item() - exact))
    assert -np.polyfit(np.log(divisions), np.log(errors), 1)[0] == pytest.approx(2, abs=0.1)


def test_narrow_electrodes_on_a_disc_act_as_points():
    mesh = eb.disc_mesh(0.1, ANGLES, 0.001, depth=0.05)
    protocol = eb.named_protocol(8, drive="opposite", current=1e-3)
    found = eb.ForwardModel(mesh, protocol, 1.0, order=2).voltages(np.full(len(mesh.cells), 0.4))
    places = np.exp(1j * np.radians(ANGLES))
    green = -np.log(np.abs(places[:, None] - places) + np.eye(8)) / (np.pi * 0.4 * 0.05)
    exact = np.where(protocol.missing, np.nan, protocol.currents @ green @ protocol.measurements.T)
    np.testing.assert_allclose(found, exact, rtol=3e-3)


def test_disc_meshes_converge_at_second_order():
    def voltages(refinement, order=1):
        mesh = eb.disc_mesh(0.1, ANGLES, 0.03, refinement=refinement)
        model = eb.ForwardModel(mesh, eb.named_protocol(8, keep_driven=True), 0.03, order)
        return model.voltages(np.ones(len(mesh.cells)))

    refinements, exact = [1, 2, 4], voltages(4, order=2)
    errors = [np.linalg.norm(voltages(each) - exact) for each in refinements]
    assert -np.polyfit(np.log(refinements), np.log(errors), 1)[0] == pytest.approx(2, abs=0.2)


@given(seed=st.integers(0, 1000), factor=st.floats(1e-3, 1e3))
def test_reciprocity_passivity_and_scaling(model, seed, factor):
    sigma = field(model, seed)
    voltages = model.voltages(sigma)
    np.testing.assert_allclose(voltages, voltages.T, rtol=1e-9)
    assert (np.diag(voltages) > 0).all()
    assert (np.diag(model.voltages(sigma + field(model, seed + 1))) < np.diag(voltages)).all()
    scaled = eb.ForwardModel(model.mesh, model.protocol, model.contact_impedance / factor)
    np.testing.assert_allclose(factor * scaled.voltages(factor * sigma), voltages, rtol=1e-8)


@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_match_finite_differences(model, order):
    # A rotating order with omitted readings exercises every form of the protocol.
    protocol = eb.named_protocol(8, drive="skip 1", current=1e-3, rotating=True)
    rng = np.random.default_rng(0)
    sigma, contacts = field(model, 0), model.contact_impedance
    weights = rng.normal(size=protocol.shape)
    exact = eb.ForwardModel(model.mesh, protocol, contacts, order)
    to_sigma, to_contacts = sigma * rng.normal(size=sigma.shape), contacts * rng.normal(size=8)

    def voltages(along_sigma, along_contacts):
        moved = eb.ForwardModel(
            model.mesh, protocol, contacts + along_contacts * to_contacts, order
        )
        return moved.voltages(sigma + along_sigma * to_sigma)

    for step, direction, jacobian, gradient in [
        ((1e-4, 0), to_sigma, exact.jacobian, exact.gradient),
        ((0, 1e-4), to_contacts, exact.contact_jacobian, exact.contact_gradient),
    ]:
        slope = (voltages(*step) - voltages(*-np.array(step))) / 2e-4
        size = np.nanmax(np.abs(slope))
        np.testing.assert_allclose(jacobian(sigma) @ direction, slope, atol=1e-5 * size)
        along = gradient(sigma, weights) @ direction
        assert along == pytest.approx(np.nansum(weights * slope), abs=1e-5 * size)


def test_batches_of_any_shape_equal_a_loop(model):
    sigma = field(model, 0, 3, 7)
    weights = np.random.default_rng(1).normal(size=(3, 7, 8, 8))
    voltages, gradients = model.voltages(sigma), model.gradient(sigma, weights)
    for at in np.ndindex(3, 7):
        np.testing.assert_array_equal(voltages[at], model.voltages([sigma[at]] * 3)[0])
        # A field on its own is summed in another order.
        np.testing.assert_allclose(voltages[at], model.voltages(sigma[at]), rtol=1e-12)
        np.testing.assert_allclose(gradients[at], model.gradient(sigma[at], weights[at]), rtol=1e-9)
    assert model.voltages(sigma[:0]).shape == (0, 7, 8, 8)


def test_cell_orientation_and_unused_nodes_do_not_matter(model):
    mesh = model.mesh
    cells = np.where(np.arange(len(mesh.cells))[:, None] % 2, mesh.cells, mesh.cells[:, ::-1])
    other = eb.Mesh(
        np.vstack([[9, 9], mesh.nodes]), cells + 1, [each + 1 for each in mesh.electrodes], 0.05
    )
    sigma = field(model, 0)
    found = eb.ForwardModel(other, model.protocol, model.contact_impedance).voltages(sigma)
    np.testing.assert_allclose(found, model.voltages(sigma), rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.voltages(-field(m, 0)), "above zero"),
        (lambda m: m.voltages(field(m, 0) * np.nan), "found nan"),
        (lambda m: m.voltages(field(m, 0) * 1j), "real numbers"),
        (lambda m: m.voltages(np.ones(5)), r"found \(5,\)"),
        (lambda m: m.jacobian(field(m, 0, 2)), "one field"),
        (lambda m: m.gradient(field(m, 0), np.ones((3, 3))), "weights"),
        (lambda m: eb.ForwardModel(m.mesh, m.protocol, [1, 2]), "one value or 8"),
        (lambda m: eb.ForwardModel(m.mesh, m.protocol, 0), "above zero"),
        (lambda m: eb.ForwardModel(m.mesh, eb.named_protocol(16), 1), "16 electrodes"),
    ],
)
def test_impossible_input_is_named(model, call, message):
    with pytest.raises(eb.InputError, match=message):
        call(model)
