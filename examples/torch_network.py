"""A small network learns to image from readings, through the forward model (pip install torch).

It never sees a true body. Its loss is the misfit of the readings that its own images would give.
"""

import numpy as np
import torch

import eitbayes as eb

MESH = eb.disc_mesh(0.1, 22.5 * np.arange(16), width=0.01, depth=0.05, refinement=0.5)
MODEL = eb.ForwardModel(MESH, eb.named_protocol(16, current=0.001), contact_impedance=0.001)
CELLS = torch.tensor(MESH.cell_centres, dtype=torch.float32)
TAKEN = torch.tensor(~MODEL.protocol.missing)
WATER = eb.torch.voltages(MODEL, torch.ones(len(CELLS)))[TAKEN]


def bumps(centres):
    """Smooth bumps (bump, cell) of height 1, round centres (bump, 2) in m."""
    return torch.exp(-((torch.cdist(centres, CELLS) / 0.025) ** 2))


def changes(log_sigma):
    """Each reading's change from water, as a share of it."""
    return eb.torch.voltages(MODEL, log_sigma.exp())[:, TAKEN] / WATER - 1


def bodies(count):
    """log σ of bodies with one bump each, and their noisy readings."""
    log_sigma = bumps(0.12 * (torch.rand(count, 2) - 0.5)) * torch.randn(count, 1).sign()
    return log_sigma, changes(log_sigma) + 0.002 * torch.randn(count, len(WATER))


def main(steps=300):
    torch.manual_seed(0)
    basis = bumps(torch.cartesian_prod(*[torch.linspace(-0.08, 0.08, 9)] * 2))
    network = torch.nn.Sequential(
        torch.nn.Linear(len(WATER), 128), torch.nn.Tanh(), torch.nn.Linear(128, len(basis))
    )
    optimiser = torch.optim.Adam(network.parameters(), lr=0.003)
    for _ in range(steps):
        readings = bodies(16)[1]
        loss = (changes(network(readings) @ basis) - readings).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    truth, readings = bodies(64)
    with torch.no_grad():
        error = float((network(readings) @ basis - truth).norm() / truth.norm())
    print(f"On new bodies, the images miss the truth by {error:.0%} of its size.")
    return error


if __name__ == "__main__":
    main()
