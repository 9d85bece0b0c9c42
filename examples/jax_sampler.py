"""A model written in JAX, and sampled by BlackJAX's NUTS (pip install jax blackjax).

The unknowns are the place and height of one bump in log σ, and the contact impedance.
"""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

import eitbayes as eb

MESH = eb.disc_mesh(0.1, 22.5 * np.arange(16), width=0.01, depth=0.05, refinement=0.5)
PROTOCOL = eb.named_protocol(16, current=0.001, keep_driven=True)
MODEL = eb.ForwardModel(MESH, PROTOCOL, contact_impedance=0.001)
NAMES = "x (cm)", "y (cm)", "height", "log contact impedance"
TRUTH = np.array([4.0, 2.0, -1.0, -6.5])
PRIOR_MEAN, PRIOR_SPREAD = np.array([0.0, 0.0, 0.0, -7.0]), np.array([4.0, 4.0, 1.0, 1.0])


def predicted(theta):
    gaps = 100 * MESH.cell_centres - theta[:2]
    log_sigma = theta[2] * jnp.exp(-jnp.sum(gaps**2, axis=1) / 2.5**2)
    return eb.jax.voltages(MODEL, jnp.exp(log_sigma), contact_impedance=jnp.exp(theta[3]))


def main(draws=400):
    noise_key, warm_up_key, sampling_key = jax.random.split(jax.random.key(0), 3)
    clean = predicted(TRUTH)
    noise = 0.01 * jnp.abs(clean)
    readings = clean + noise * jax.random.normal(noise_key, clean.shape)

    def log_density(theta):
        misfit = (predicted(theta) - readings) / noise
        return -(jnp.sum(misfit**2) + jnp.sum(((theta - PRIOR_MEAN) / PRIOR_SPREAD) ** 2)) / 2

    warm_up = blackjax.window_adaptation(blackjax.nuts, log_density, max_num_doublings=5)
    (state, settings), _ = warm_up.run(warm_up_key, jnp.asarray(PRIOR_MEAN), num_steps=200)
    _, (states, _) = blackjax.util.run_inference_algorithm(
        sampling_key, blackjax.nuts(log_density, **settings), draws, initial_state=state
    )
    for name, true, values in zip(NAMES, TRUTH, states.position.T, strict=True):
        print(f"{name}: {values.mean():.3f} ± {values.std():.3f}, and truly {true}")
    return np.asarray(states.position)


if __name__ == "__main__":
    main()
