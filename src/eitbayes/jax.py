"""The forward model as a function for JAX, which works under `grad`, `jit` and `vmap`."""

# mypy: disable-error-code="import-not-found"

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from eitbayes.arrays import Array, is_passive
from eitbayes.errors import InputError
from eitbayes.forward.model import ForwardModel

Body = tuple[jax.Array, jax.Array]  # σ and the contacts, of one type and with the same batch axes


def voltages(model: ForwardModel, sigma: Any, contact_impedance: Any = None) -> jax.Array:
    """(..., cells) in S/m -> (..., patterns, readings) in V, with 0 where a reading is missing.

    A `contact_impedance` (..., L) in Ω·m² takes the place of the model's. Both may be complex, and
    both get gradients, in reverse mode. The result has the precision of `sigma`. Traced code cannot
    raise an error, so there an impossible body gives NaN, which samplers reject.
    """
    contacts = model.contact_impedance if contact_impedance is None else contact_impedance
    body = [each if hasattr(each, "shape") else jnp.asarray(each) for each in (sigma, contacts)]
    found = _broadcasting(model, *body)
    if not isinstance(found, jax.core.Tracer) and np.isnan(np.asarray(found)[..., 0, 0]).any():
        model.voltages(*body)  # It says what is wrong.
    return found


@partial(jax.jit, static_argnums=0)
def _broadcasting(model: ForwardModel, sigma: jax.Array, contacts: jax.Array) -> jax.Array:
    batch = model.batch_shape(sigma.shape, contacts.shape)
    dtype = jnp.result_type(sigma, 1j if jnp.iscomplexobj(contacts) else 1.0)
    sizes = (sigma, len(model.mesh.cells)), (contacts, len(model.contact_impedance))
    return _voltages(model, *(jnp.broadcast_to(x.astype(dtype), (*batch, n)) for x, n in sizes))


def _forward(model: ForwardModel, *body: jax.Array) -> tuple[jax.Array, Any]:
    def solve(sigma: Array, contacts: Array) -> list[Array]:
        readings = model.voltages(sigma, contacts)
        readings[..., model.protocol.missing] = 0  # NaN would spread to every gradient.
        return [readings]

    return _on_host(solve, [body[0].shape[:-1] + model.protocol.shape], *body)[0], body


def _backward(model: ForwardModel, body: Body, weights: jax.Array) -> tuple[jax.Array, ...]:
    def solve(sigma: Array, contacts: Array, weights: Array) -> list[Array]:
        return list(model.gradients(sigma, weights, contacts))

    return tuple(_on_host(solve, [each.shape for each in body], *body, weights))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _voltages(model: ForwardModel, sigma: jax.Array, contacts: jax.Array) -> jax.Array:
    return _forward(model, sigma, contacts)[0]


_voltages.defvjp(_forward, _backward)


def _on_host(solve: Callable[..., list[Array]], shapes: list[Any], *inputs: Any) -> list[jax.Array]:
    """What `solve` makes of a body and any further `inputs`: arrays of these `shapes`."""
    dtype = inputs[0].dtype
    results = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]

    def returning(*values: Any) -> list[Array]:
        return [np.asarray(each, dtype) for each in _or_nan(solve, *map(np.asarray, values))]

    def in_place(_: Any, buffers: list[Any], *values: Any) -> None:
        for buffer, each in zip(buffers, returning(*values), strict=True):
            np.asarray(buffer)[...] = each

    # Under vmap, either makes one call for the whole batch. The first spares copies, which would
    # cost half as much as the solve, but needs arrays that are in the host's memory.
    if jax.default_backend() == "cpu":
        return buffer_callback(in_place, results, vmap_method="broadcast_all")(*inputs)
    return jax.pure_callback(returning, results, *inputs, vmap_method="broadcast_all")


def _or_nan(
    solve: Callable[..., list[Array]], sigma: Array, contacts: Array, *rest: Array
) -> list[Array]:
    try:
        return solve(sigma, contacts, *rest)
    except InputError:
        sound = np.asarray(is_passive(np.concatenate([sigma, contacts], axis=-1)).all(axis=-1))
    results = solve(*(np.where(sound[..., None], each, 1) for each in (sigma, contacts)), *rest)
    for each in results:
        each[~sound] = np.nan
    return results
