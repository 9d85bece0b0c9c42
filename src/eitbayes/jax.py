"""The forward model as a function for JAX, which works under `grad`, `jit` and `vmap`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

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
    sigma, contacts = jnp.asarray(sigma), jnp.asarray(contacts)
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
    if not any(isinstance(each, jax.core.Tracer) for each in inputs):
        return [jax.device_put(np.asarray(each, dtype)) for each in solve(*map(np.asarray, inputs))]

    def callback(*values: Any) -> list[Array]:
        return [np.asarray(each, dtype) for each in _or_nan(solve, *map(np.asarray, values))]

    results = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
    # Under vmap, this makes one call for the whole batch.
    return jax.pure_callback(callback, results, *inputs, vmap_method="broadcast_all")


def _or_nan(
    solve: Callable[..., list[Array]], sigma: Array, contacts: Array, *rest: Array
) -> list[Array]:
    try:
        return solve(sigma, contacts, *rest)
    except InputError:
        sound = is_passive(sigma).all(axis=-1) & is_passive(contacts).all(axis=-1)
    results = solve(*(np.where(sound[..., None], each, 1) for each in (sigma, contacts)), *rest)
    for each in results:
        each[~sound] = np.nan
    return results
