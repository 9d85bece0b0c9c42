"""An error term of your own: an amplifier that has not settled since the reading before."""

import numpy as np

import eitbayes as eb

ROD = {"shape": "circle", "centre": [0.04, 0.02], "radius": 0.02, "conductivity": 0.1}
SETUP = {
    "body": {"shape": "disc", "radius": 0.1, "depth": 0.05},
    "electrodes": {"count": 16, "width": 0.015, "first_angle": 90, "direction": "clockwise"},
    "protocol": {"drive": "adjacent", "current": 0.001, "order": "rotating"},
}


def carried_over(readings):
    return np.roll(readings, 1) - readings


class Settling(eb.ErrorTerm):
    """The bench says that 5% ± 2% of the step from the last reading is left."""

    name = "settling"

    def mean(self, linearisation):
        return 0.05 * carried_over(linearisation.voltages)

    def columns(self, linearisation):
        return 0.02 * carried_over(linearisation.voltages)[:, None]


def main():
    clean = eb.simulate({"background": 0.5, "shapes": [ROD]}, SETUP, noise=0)[0].voltages
    readings, sd = clean[~np.isnan(clean)], 2e-5
    readings += 0.06 * carried_over(readings) + np.random.default_rng(0).normal(0, sd, 208)
    results = [
        eb.reconstruct(readings, SETUP, prior="anomaly", noise=sd**2, errors=errors)
        for errors in ([], [Settling()])
    ]
    print("Without the term:", results[0], "With it:", results[1], sep="\n")
    return results


if __name__ == "__main__":
    main()
