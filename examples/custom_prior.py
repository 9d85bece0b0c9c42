"""A prior of your own: two layers that meet at an unknown height, as in a half-filled pipe."""

import numpy as np
from scipy.special import expit

import eitbayes as eb


class Layers(eb.Parameterisation):
    """θ is the height of the boundary (m), then the conductivity below and above it (S/m)."""

    def __init__(self, mesh):
        low, high = [-0.1, 0.005, 0.005], [0.1, 0.1, 0.1]
        super().__init__(eb.cell_basis(mesh), start=[0.0, 0.03, 0.02], low=low, high=high)

    def above(self, theta):
        # A soft edge, so that the readings change smoothly with the height.
        return expit((self.basis.points[:, 1] - theta[:, :1]) / 0.002)

    def conductivity(self, theta):
        return theta[:, 1:2] + (theta[:, 2:] - theta[:, 1:2]) * self.above(theta)

    def pullback(self, theta, sigma, weights):
        above = self.above(theta)
        by_height = (theta[:, 1:2] - theta[:, 2:]) * above * (1 - above) / 0.002
        return np.column_stack([np.sum(weights * s, axis=1) for s in (by_height, 1 - above, above)])


def main():
    top = [[-1, 0.04], [1, 0.04], [1, 1], [-1, 1]]
    oil = {"shape": "polygon", "corners": top, "conductivity": 0.01}
    data, _ = eb.simulate({"background": 0.04, "shapes": [oil]}, "kit4")
    result = eb.reconstruct(data, prior=eb.Prior(Layers(data.mesh)))
    low, high = np.quantile(result.pooled("parameters")[:, 0], [0.05, 0.95])
    print(f"The boundary is at {low:.4f} to {high:.4f} m. The truth is 0.04 m.")
    return result


if __name__ == "__main__":
    main()
