"""The forward model for complex admittivity and contacts."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_docs import blocks
from test_forward import ANGLES, bar

import eitbayes as eb
from eitbayes.forward.resistance import ResistanceMap

DISC = eb.disc_mesh(0.1, ANGLES, 0.03, depth=0.05, refinement=0.4)


def cube():
    """With half of a face for each of four electrodes."""
    mesh = bar(3, 4)
    lower = [mesh.nodes[facets, 1].mean(axis=1) < 0.5 for facets in mesh.electrodes]
    pairs = zip(mesh.electrodes, lower, strict=True)
    return eb.Mesh(mesh.nodes, mesh.cells, [f[part] for f, low in pairs for part in (low, ~low)])


def passive(rng, *shape):
    """Of any phase up to 86° either way."""
    return rng.lognormal(size=shape) * np.exp(1j * rng.uniform(-1.5, 1.5, shape))


def model_of(mesh, rng, order=1):
    count = len(mesh.electrodes)
    protocol = eb.named_protocol(count, keep_driven=True)
    return eb.ForwardModel(mesh, protocol, 0.01 * passive(rng, count), order)


def direct(model, sigma):
    """Voltages and both Jacobians, from the textbook's dense system for linear elements."""
    mesh, protocol, contacts = model.mesh, model.protocol, model.contact_impedance
    size, count, d = len(mesh.nodes), len(mesh.electrodes), mesh.dimension
    corners = np.pad(mesh.nodes[mesh.cells], ((0, 0), (0, 0), (0, 1)), constant_values=1)
    slopes = np.linalg.inv(corners)[:, :-1]
    volumes = mesh.depth * np.abs(np.linalg.det(corners)) / math.factorial(d)
    local = volumes[:, None, None] * slopes.swapaxes(1, 2) @ slopes
    on_electrodes = np.zeros((count, size + count, size + count))
    for number, facets in enumerate(mesh.electrodes):
        for facet, area in zip(facets, mesh.measures(facets), strict=True):
            jump = np.eye(size + count)[facet]
            jump[:, size + number] = -1
            on_electrodes[number] += area * jump.T @ (1 + np.eye(d)) @ jump / (d * (d + 1))
    matrix = np.tensordot(1 / contacts, on_electrodes, 1)
    np.add.at(matrix, (mesh.cells[:, :, None], mesh.cells[:, None]), sigma[:, None, None] * local)
    matrix[size:, size:] += 1  # The electrodes' voltages sum to zero.
    driven, read = (
        np.linalg.solve(matrix, np.pad(each.T, ((size, 0), (0, 0))))
        for each in (protocol.currents, protocol.measurements)
    )
    return (
        driven[size:].T @ protocol.measurements.T,
        -np.einsum("cip,cij,cjr->prc", driven[mesh.cells], local, read[mesh.cells]),
        np.moveaxis(driven.T @ on_electrodes @ read, 0, -1) / contacts**2,
    )


def assert_close(found, expected, within):
    assert np.abs(found - expected).max() < within * np.abs(expected).max()


@pytest.mark.parametrize("mesh", [DISC, cube()], ids=["2D", "3D"])
def test_voltages_and_derivatives_match_a_direct_solve(mesh):
    model = model_of(mesh, rng := np.random.default_rng(0))
    sigma, weights = passive(rng, 11, len(mesh.cells)), passive(rng, *model.protocol.shape)
    voltages, by_cell, by_contact = direct(model, sigma[9])
    for found, expected in [
        (model.voltages(sigma)[9], voltages),
        (model.voltages(sigma[9]), voltages),
        (model.jacobian(sigma[9]), by_cell),
        (model.contact_jacobian(sigma[9]), by_contact),
        (model.gradient(sigma, weights)[9], np.tensordot(weights, by_cell)),
        (model.contact_gradient(sigma, weights)[9], np.tensordot(weights, by_contact)),
    ]:
        assert_close(found, expected, 1e-9)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("dimension", "depth"), [(2, 0.25), (3, 1.0)])
def test_a_layered_bar_is_impedances_in_series(dimension, depth, order):
    mesh, contacts = bar(dimension, 4, depth), [0.1 - 0.4j, 0.3]
    sigma = np.where(mesh.cell_centres[:, 0] < 0.25, 2 + 1j, 0.5 + 30j)
    model = eb.ForwardModel(mesh, eb.Protocol([[3, -3]], [[1, -1]]), contacts, order)
    impedance = (sum(contacts) + 0.25 / (2 + 1j) + 0.75 / (0.5 + 30j)) / depth
    assert model.voltages(sigma).item() == pytest.approx(3 * impedance, rel=1e-11)


@pytest.fixture(scope="module")
def model():
    return model_of(DISC, np.random.default_rng(0), order=2)


@given(seed=st.integers(0, 1000), turn=st.floats(-0.07, 0.07))
def test_reciprocity_passivity_and_a_common_phase(model, seed, turn):
    sigma, factor = passive(np.random.default_rng(seed), 3, len(DISC.cells)), np.exp(1j * turn)
    voltages = model.voltages(sigma)
    assert_close(voltages, voltages.swapaxes(1, 2), 1e-9)
    assert (voltages.diagonal(axis1=1, axis2=2).real > 0).all()
    turned = model.voltages(factor * sigma, model.contact_impedance / factor)
    assert_close(factor * turned, voltages, 1e-9)


def test_derivatives_match_finite_differences(model):
    rng = np.random.default_rng(1)
    sigma, contacts = passive(rng, len(DISC.cells)), model.contact_impedance
    weights, motion = passive(rng, 8, 8), 1e-3 * rng.normal(size=DISC.nodes.shape)
    to_sigma, to_contacts = sigma * passive(rng, len(sigma)), contacts * passive(rng, 8)
    after, before = (
        model.voltages(sigma + step * to_sigma, contacts + step * to_contacts)
        for step in (1e-5, -1e-5)
    )
    by_cell, by_contact = model.gradients(sigma, weights)
    expected = np.sum(weights * (after - before)) / 2e-5
    assert by_cell @ to_sigma + by_contact @ to_contacts == pytest.approx(expected, rel=1e-6)
    after, before = (
        eb.ForwardModel(DISC.moved(step * motion), model.protocol, contacts, 2).voltages(sigma)
        for step in (1e-4, -1e-4)
    )
    assert_close(model.shape_jacobian(sigma, [motion])[..., 0], (after - before) / 2e-4, 1e-5)


def test_real_and_complex_inputs_mix(model):
    sigma = np.random.default_rng(0).lognormal(size=(3, len(DISC.cells)))
    contacts, weights = np.outer([1, 2, 3], np.full(8, 0.01)), np.ones((8, 8))
    real = model.voltages(sigma, contacts)
    assert real.dtype == float
    assert_close(real[2], eb.ForwardModel(DISC, model.protocol, 0.03, 2).voltages(sigma[2]), 1e-12)
    assert_close(model.voltages(sigma, contacts + 0j), real, 1e-11)
    assert_close(model.voltages(sigma + 0j, contacts), real, 1e-11)
    turned, plain = (
        model.gradients(sigma, each * np.tril(weights), contacts)[0] for each in (1j, 1)
    )
    assert_close(turned, 1j * plain, 1e-10)


def test_single_precision_agrees_with_double():
    rng, resistance = np.random.default_rng(0), ResistanceMap(DISC)
    body, seeds = (passive(rng, 8, len(DISC.cells)), 0.01 * passive(rng, 8, 8)), passive(rng, 8, 28)
    (single, back), (double, exact) = (
        resistance.with_pullback(*body, dtype) for dtype in (np.float32, float)
    )
    assert single.dtype == np.complex64
    for found, expected in zip((single, *back(seeds)), (double, *exact(seeds)), strict=True):
        assert_close(found, expected, 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, ones: m.voltages(ones * (-1 + 2j)), "sigma.*real part, found -1"),
        (lambda m, ones: m.voltages(ones * complex(1, np.nan)), "sigma.*finite"),
        (lambda m, ones: eb.ForwardModel(m.mesh, m.protocol, -1j), "contact_impedance.*real part"),
        (lambda m, ones: m.voltages(ones, [1j] * 8), "contact_impedance.*real part"),
        (lambda m, ones: m.voltages(ones, [1, 2]), r"contact_impedance.*\(\.\.\., 8\)"),
        (lambda m, ones: m.voltages([ones] * 2, np.ones((3, 8))), "batches of the same shape"),
    ],
)
def test_impossible_input_is_named(model, call, message):
    with pytest.raises(eb.InputError, match=message):
        call(model, np.ones(len(DISC.cells)))


def test_the_manual_s_gradient_of_a_misfit():
    exec("\n".join(blocks("forward.md", "python")), names := {})
    for step, slope in (1e-6, names["by_conductivity"]), (1e-6j, names["by_susceptivity"]):
        nudged = names["model"].voltages(names["admittivity"] + [[step], [-step]])
        after, before = np.nansum(np.abs(nudged - names["measured"]) ** 2, axis=(1, 2)) / 2
        assert slope.sum() == pytest.approx((after - before) / 2e-6, rel=1e-4)
