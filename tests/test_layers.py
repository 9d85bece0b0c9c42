"""The forward model in PyTorch and in JAX. Each test skips where its framework is absent."""

from copy import copy
from functools import partial

import numpy as np
import pytest
from test_forward import bar

import eitbayes as eb

SQUARE = bar(2, 3)
MESH = eb.Mesh(SQUARE.nodes, SQUARE.cells, np.vstack(SQUARE.electrodes)[:, None])
MODEL = eb.ForwardModel(MESH, eb.named_protocol(6), 0.3)
KINDS = pytest.mark.parametrize(
    "turns", [(1, 1), (1 + 0.5j, 1), (1, 1 - 0.5j)], ids=["real", "admittivity", "complex contacts"]
)


def body(turns=(1, 1)):
    """A batch (2, 3) of fields, and contacts that broadcast with it."""
    rng = np.random.default_rng(0)
    return turns[0] * rng.lognormal(size=(2, 3, 18)), turns[1] * rng.lognormal(size=(3, 6))


def expected(*inputs):
    return np.where(MODEL.protocol.missing, 0, MODEL.voltages(*inputs))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with_doubles = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield jax
    jax.config.update("jax_enable_x64", with_doubles)


@KINDS
def test_torch_passes_its_gradient_check(torch, turns):
    inputs = [torch.tensor(each, requires_grad=True) for each in body(turns)]
    layer = partial(eb.torch.voltages, MODEL)
    np.testing.assert_allclose(layer(*inputs).detach(), expected(*body(turns)), rtol=1e-12)
    assert torch.autograd.gradcheck(layer, inputs)
    assert torch.autograd.gradcheck(layer, [inputs[0][0, 0], inputs[1][0, 0]])


def test_torch_keeps_the_precision_and_names_bad_input(torch):
    sigma = torch.tensor(body()[0], dtype=torch.float32, requires_grad=True)
    found = eb.torch.voltages(MODEL, sigma)
    found.square().sum().backward()
    assert found.dtype == torch.float32
    gradient = MODEL.gradient(body()[0], 2 * expected(body()[0]))
    np.testing.assert_allclose(sigma.grad, gradient, atol=1e-5 * np.abs(gradient).max())
    for wrong, message in (-sigma, "above zero"), (sigma[..., :5], r"\(\.\.\., 18\)"):
        with pytest.raises(eb.InputError, match=message):
            eb.torch.voltages(MODEL, wrong)


@KINDS
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_jax_passes_its_gradient_check(jax, turns, backend, monkeypatch):
    from jax.test_util import check_grads

    # A model of its own is traced afresh, with the callback that this backend would get.
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    layer = partial(eb.jax.voltages, copy(MODEL))
    np.testing.assert_allclose(layer(*body(turns)), expected(*body(turns)), rtol=1e-12)
    check_grads(layer, body(turns), order=1, modes=["rev"], eps=1e-6)


def test_jax_maps_over_either_input_in_one_call(jax, monkeypatch):
    (sigma, contacts), layer = body(), partial(eb.jax.voltages, MODEL)
    wanted, calls, solve = expected(sigma[0, :2, None], contacts), [], MODEL.voltages
    monkeypatch.setattr(MODEL, "voltages", lambda *each: calls.append(1) or solve(*each))
    mapped = jax.vmap(jax.vmap(layer, (None, 0)), (0, None))
    np.testing.assert_allclose(jax.jit(mapped)(sigma[0, :2], contacts), wanted, rtol=1e-12)
    assert len(calls) == 1
    jacobian = np.nan_to_num(MODEL.jacobian(sigma[0, 1]))
    found = jax.jit(jax.vmap(jax.jacrev(layer)))(sigma[0])[1]
    np.testing.assert_allclose(found, jacobian, atol=1e-12)


def test_jax_names_bad_input_or_gives_nan_for_that_body(jax):
    sigma, layer = body()[0][0].astype(np.float32), partial(eb.jax.voltages, MODEL)
    sigma[1, 4] = -1
    with pytest.raises(eb.InputError, match="above zero"):
        layer(sigma)
    with pytest.raises(eb.InputError, match=r"\(\.\.\., 18\)"):
        jax.jit(layer)(sigma[:, :5])
    found, gradient = (
        jax.jit(layer)(sigma),
        jax.jit(jax.grad(lambda x: layer(x)[:, 0].sum()))(sigma),
    )
    assert found.dtype == gradient.dtype == np.float32
    assert np.isnan(gradient).any(axis=1).tolist() == [False, True, False]
    assert np.isnan(found[1]).all()
    assert np.isnan(jax.jit(layer)(sigma[1])).all()
    np.testing.assert_allclose(found[::2], expected(sigma[::2]), rtol=1e-5)


def test_the_network_learns_to_image(torch):
    import torch_network

    assert torch_network.main() < 0.5  # An empty image scores 1.


def test_blackjax_covers_the_truth():
    pytest.importorskip("blackjax")
    import jax_sampler

    draws = jax_sampler.main()
    assert (np.abs(draws.mean(axis=0) - jax_sampler.TRUTH) < 4 * draws.std(axis=0)).all()
    assert (draws.std(axis=0) < jax_sampler.PRIOR_SPREAD / 10).all()
