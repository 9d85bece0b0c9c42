"""A prior of your own that lists its objects: two rods of one kind, opposite on a stirrer."""

import numpy as np
from scipy.special import expit

import eitbayes as eb

RADIUS, BLUR = 0.025, 0.003  # in m. A soft edge lets the readings change smoothly with the rods.
SIDES = np.array([1, -1])


def centres(theta):
    """(batch, rod), as complex numbers x + iy."""
    return SIDES * theta[:, 1:2] * np.exp(1j * theta[:, :1])


class Stirrer(eb.Parameterisation):
    """θ is the arms' angle (radians) and length (m), the rods' contrast, and the water's S/m."""

    def __init__(self, mesh):
        names = ["angle", "arm", "contrast", "water"]
        low, high = [0, 0.03, 0.01, 0.005], [np.pi, 0.11, 0.9, 0.1]
        super().__init__(eb.cell_basis(mesh), [1.5, 0.06, 0.5, 0.03], low, high, names)

    def conductivity(self, theta):
        gaps = np.abs(self.basis.points @ [1, 1j] - centres(theta)[..., None]).min(axis=1)
        return theta[:, 3:] * theta[:, 2:3] ** expit((RADIUS - gaps) / BLUR)

    def list_objects(self, draws, mesh, factor):
        sizes = np.full(len(draws["parameters"]), np.pi * RADIUS**2)
        return [
            eb.Object("resistive", 1.0, np.column_stack([rod.real, rod.imag]), sizes)
            for rod in centres(draws["parameters"]).T
        ]


def main():
    rod = {"shape": "circle", "radius": RADIUS, "conductivity": 0.004}
    rods = [rod | {"centre": side * np.array([0.06, 0.04])} for side in SIDES]
    data, water = eb.simulate({"background": 0.02, "shapes": rods}, "kit4")
    # With no pullback there is no gradient, so the sampler is one that needs none.
    model = {"prior": eb.Prior(Stirrer(data.mesh)), "contact_impedance": 0.0375}
    result = eb.reconstruct(data, reference=water, sampler="independence", **model)
    print(result, "The rods are at ±(0.06, 0.04) m.", sep="\n")
    return result


if __name__ == "__main__":
    main()
