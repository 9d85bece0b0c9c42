"""A sampler of your own: preconditioned Crank–Nicolson, about the Laplace approximation.

Cotter, Roberts, Stuart and White, Statistical Science 28, 424 (2013).
"""

import numpy as np

import eitbayes as eb
from eitbayes import montecarlo as mc

ROD = {"shape": "circle", "centre": [0.05, 0.03], "radius": 0.025, "conductivity": 0.004}


def crank_nicolson(centre, covariance, step):
    """A proposal that leaves the Gaussian of this mean and covariance invariant."""
    gaussian, root = mc.gaussian(centre, covariance), np.linalg.cholesky(covariance)

    def propose(rngs, position):
        fresh = mc.normal_like(rngs, position) @ root.T
        moved = centre + np.sqrt(1 - step**2) * (position - centre) + step * fresh
        return moved, gaussian.log_density(position) - gaussian.log_density(moved)

    return propose


def main():
    data, water = eb.simulate({"background": 0.02, "shapes": [ROD]}, "kit4")
    posterior = eb.posterior(data, reference=water, prior="anomaly", contact_impedance=0.0375)
    proposal = crank_nicolson(posterior.mode, 1.5 * posterior.covariance, step=0.8)
    kernel, rng = mc.Metropolis(posterior.log_density, proposal), np.random.default_rng(0)
    state = kernel.state(posterior.initial_positions(16))
    chains = mc.run_chains(kernel, rng, state, mc.diagnose, draws=2000)
    result = posterior.result(chains.position[:, 100:])
    print(result)
    return result


if __name__ == "__main__":
    main()
