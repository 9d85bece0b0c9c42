"""An unknown of your own: the gradient of temperature across a tank that is warmed on one side."""

import numpy as np

import eitbayes as eb

PER_KELVIN = 0.02  # the share by which saline's conductivity rises


class Warming(eb.Unknown):
    """θ is the gradient along x and y, in K/m. The image is then of σ at the mean temperature."""

    def __init__(self, mesh):
        super().__init__(["warming_x", "warming_y"], start=0.0, low=-100, high=100)
        self.slopes = PER_KELVIN * mesh.cell_centres  # The anomaly prior has one value a cell.

    def apply(self, theta, body):
        factor = np.exp(theta @ self.slopes.T)
        warmed = body.conductivity * factor

        def pullback(by_body):
            by_theta = (by_body.conductivity * warmed) @ self.slopes
            return by_theta, by_body._replace(conductivity=by_body.conductivity * factor)

        return body._replace(conductivity=warmed), pullback


def main():
    def truth(points):
        rod = np.linalg.norm(points - [0.05, 0.03], axis=1) < 0.02
        return np.where(rod, 0.002, 0.02) * np.exp(PER_KELVIN * points @ [40, -20])

    data, _ = eb.simulate({"background": 0.02}, "kit4", field=truth, noise=0.002)
    result = eb.reconstruct(data, prior="anomaly", unknowns=[Warming(data.mesh)])
    print(result)
    for name, true in (("warming_x", 40), ("warming_y", -20)):
        low, high = np.quantile(result.pooled(name), [0.05, 0.95])
        print(f"{name} is {low:.1f} to {high:.1f} K/m. The truth is {true}.")
    return result


if __name__ == "__main__":
    main()
