"""The layers for PyTorch and JAX beside the plain calls, on a batch of 64, in double precision.

    python benchmarks/layers.py [--cpu-time]

A gradient is timed with its voltages. On a busy machine, CPU time is the steadier measure.
"""

import sys
import time
from functools import partial

import jax
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from turns import alternate

import eitbayes as eb
from eitbayes.study.setups import as_setup


def compare(name, clock):
    mesh, rng = as_setup(name).mesh(), np.random.default_rng(0)
    model = eb.ForwardModel(mesh, eb.named_protocol(len(mesh.electrodes)), 1e-3)
    sigma = rng.lognormal(sigma=0.5, size=(64, len(mesh.cells)))
    weights = rng.normal(size=(64, *model.protocol.shape))
    tensor, seeds = torch.tensor(sigma, requires_grad=True), torch.tensor(weights)
    in_torch, in_jax = partial(eb.torch.voltages, model), partial(eb.jax.voltages, model)
    arrays = jax.device_put((sigma, weights))

    def pulled(sigma, weights):
        found, back = jax.vjp(in_jax, sigma)
        return found, back(weights)

    jitted, mapped, jitted_pull = jax.jit(in_jax), jax.jit(jax.vmap(in_jax)), jax.jit(pulled)
    races = {
        "voltages": {
            "plain": lambda: model.voltages(sigma),
            "PyTorch": lambda: in_torch(tensor),
            "JAX": lambda: in_jax(arrays[0]).block_until_ready(),
            "under jit": lambda: jitted(arrays[0]).block_until_ready(),
            "and vmap": lambda: mapped(arrays[0]).block_until_ready(),
        },
        "gradient": {
            "plain": lambda: (model.voltages(sigma), model.gradient(sigma, weights)),
            "PyTorch": lambda: torch.autograd.grad(in_torch(tensor), tensor, seeds),
            "JAX under jit": lambda: jax.block_until_ready(jitted_pull(*arrays)),
        },
    }
    for work, contestants in races.items():
        seconds = alternate(contestants, 101, clock)
        plain = seconds.pop("plain")
        ratios = ", ".join(f"{layer} {each / plain:.2f}×" for layer, each in seconds.items())
        print(f"{name}, {work}: plain {1e3 * plain:.2f} ms; {ratios}")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    with threadpool_limits(1):
        for name in ("kit4", "ktc2023"):
            compare(name, time.process_time if "--cpu-time" in sys.argv else time.perf_counter)
