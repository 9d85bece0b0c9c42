"""The study behind the default disc mesh.

    python benchmarks/mesh_convergence.py

Errors are rms over all adjacent readings, driven ones included, for a smooth body with near-perfect
contacts (the hardest case). The yardstick is quadratic elements on a mesh four times as fine.
The default is the coarsest at which quadratic elements, which correct every fit, err by about 1%.
"""

import numpy as np

import eitbayes as eb
from eitbayes.arrays import rms

TANKS = {"KIT4": (16, 0.025 / 0.14), "KTC2023": (32, np.pi / 32)}


def readings(count, width, refinement, order):
    mesh = eb.disc_mesh(1.0, 360 * np.arange(count) / count, width, refinement=refinement)
    model = eb.ForwardModel(mesh, eb.named_protocol(count, keep_driven=True), 0.003 * width, order)
    bumps = [
        np.exp(-np.sum((mesh.cell_centres - at) ** 2, axis=1) / 0.06)
        for at in ([0.3, 0.4], [-0.5, 0])
    ]
    return len(mesh.nodes), model.voltages(np.exp(1.5 * (bumps[0] - bumps[1])))


def main():
    for name, tank in TANKS.items():
        exact = readings(*tank, 4, 2)[1]
        for refinement in (0.5, 0.7, 1, 1.4, 2):
            (nodes, linear), (_, quadratic) = (
                readings(*tank, refinement, order) for order in (1, 2)
            )
            errors = (rms(each - exact) / rms(exact) for each in (linear, quadratic))
            print(
                "{:8} refinement {:3}: {:5} nodes, linear {:.2%}, quadratic {:.2%}".format(
                    name, refinement, nodes, *errors
                )
            )


if __name__ == "__main__":
    main()
