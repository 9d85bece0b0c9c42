"""Every estimate and every sampler, on one small anomaly.

Prints the estimates and each sampler's cost, and draws autocorrelations and running means of
the conductivity at five points into small_anomaly.png.
"""

import numpy as np
from matplotlib.figure import Figure

import eitbayes as eb
from eitbayes.montecarlo import autocorrelation

SETUP = {
    "body": {"shape": "disc", "radius": 0.1, "depth": 0.05, "refinement": 0.7},
    "electrodes": {"count": 8, "width": 0.02, "first_angle": 90, "direction": "clockwise"},
    "protocol": {"drive": "adjacent", "current": 0.001},
}
ANOMALY = {"shape": "circle", "centre": [0.045, 0.02], "radius": 0.015, "conductivity": 0.2}
SAMPLERS = ("hmc", "random-walk", "independence", "importance", "sir", "rejection", "smc")
PROBES = [[0.045 + offset, 0.02] for offset in (-0.02, -0.013, 0.0, 0.013, 0.02)]


def main(samplers=SAMPLERS, picture="small_anomaly.png"):
    phantom = {"background": 1.0, "shapes": [ANOMALY], "contact_impedance": 0.001}
    data, _ = eb.simulate(phantom, SETUP, noise=0.004)
    # The classical case: the background, the contacts and the noise are known.
    model = {
        "prior": {"kind": "anomaly", "background": 1.0},
        "contact_impedance": 0.001,
        "noise": (0.005 * data.voltages) ** 2,
    }
    results = {
        name: eb.reconstruct(data, method=name, **model) for name in ("least-squares", "ml", "map")
    }
    results |= {name: eb.reconstruct(data, sampler=name, max_time=60, **model) for name in samplers}

    print(f"{'':14}{'x (m)':>8}{'y (m)':>8}{'radius':>8}{'S/m':>8}  solves per effective draw")
    print(f"{'truth':14}" + row(*ANOMALY["centre"], ANOMALY["radius"], ANOMALY["conductivity"]))
    for name, result in results.items():
        if not result.has_answer:
            print(f"{name:14}", *result.summary["warnings"])
        elif result.has_draws:
            names = ("anomaly_centre", "anomaly_radius", "anomaly_conductivity")
            cost = result.settings["sampler_tuning"]["solves"] / result.summary["ess_min"]
            means = np.hstack([result.pooled(each).mean(axis=0) for each in names])
            print(f"{name:14}{row(*means)}  {cost:.0f}")
        else:
            found = result.summary["anomaly"]
            print(f"{name:14}" + row(*found["centre"], found["radius"], found["conductivity"]))
    plot({name: results[name] for name in samplers if results[name].has_answer}).savefig(picture)
    return results


def row(*values):
    return "".join(f"{value:8.4f}" for value in values)


def plot(results):
    figure = Figure((15, 6), layout="constrained")
    top, bottom = figure.subplots(2, len(PROBES))
    for name, result in results.items():
        draws = result.draws(PROBES)
        # A point that is never, or always, inside the anomaly has no autocorrelation.
        with np.errstate(invalid="ignore"):
            lags = autocorrelation(draws)[:40]
        running = np.cumsum(draws.mean(axis=0), axis=0) / np.arange(1, draws.shape[1] + 1)[:, None]
        for probe, place in enumerate(PROBES):
            top[probe].plot(lags[:, probe], label=name)
            top[probe].set(title=f"x = {place[0]:.3f} m", xlabel="lag", ylabel="autocorrelation")
            bottom[probe].semilogx(len(draws) * np.arange(1, len(running) + 1), running[:, probe])
            bottom[probe].set(xlabel="draws", ylabel="running mean (S/m)")
    top[0].legend()
    return figure


if __name__ == "__main__":
    main()
