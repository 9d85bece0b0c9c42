"""Have the installed release store one small simulated result of every kind.

    python tests/released/write.py tests/released/format-1

Beside each result go the numbers that the release derived from it. Run it once for each format,
with that format's release: test_released.py holds all later ones to those numbers.
"""

import lzma
import sys
import tempfile
from pathlib import Path

import numpy as np

import eitbayes as eb

PIXELS = 12
RING = {"count": 8, "width": 0.02, "first_angle": 90, "direction": "clockwise"}
COMMON = {"electrodes": RING, "protocol": {"drive": "adjacent", "current": 0.001}}
DISC = COMMON | {"body": {"shape": "disc", "radius": 0.1, "depth": 0.05, "refinement": 0.6}}
CYLINDER = COMMON | {
    "body": {"shape": "cylinder", "radius": 0.1, "height": 0.15, "refinement": 0.6},
    "electrodes": RING | {"count": 16, "rings": [0.05, 0.1]},
}


def phantom(centre, radius, conductivity=0.1):
    shape = "circle" if len(centre) == 2 else "sphere"
    rod = {"shape": shape, "centre": centre, "radius": radius, "conductivity": conductivity}
    return {"background": 0.5, "shapes": [rod]}


def one_frame(setup, truth, **options):
    data, water = eb.simulate(truth, setup, noise=0.002)
    return eb.reconstruct(data, reference=water, **options)


def series():
    """Faint frames are linearised, strong ones redone, and the last is sampled."""
    frames = [
        eb.simulate(phantom([0.03, 0.02], 0.04, conductivity), DISC, noise=0.001, seed=seed)[0]
        for seed, conductivity in enumerate([0.5, 0.5, 0.49, 0.48, 0.45, 0.01, 0.3])
    ]
    setup = DISC | {"regions": {"half": "top"}, "series": {"rate": 4.0}}
    prior = {"length": 0.1, "spacing": 0.04}
    return eb.series([each.voltages for each in frames], setup, (1, 2), prior=prior, full=7)


KINDS = {
    "smooth": lambda: one_frame(
        DISC | {"regions": {"half": "left"}},
        phantom([0.04, 0.02], 0.035, 0.15),
        prior={"length": 0.08, "spacing": 0.04, "contrast": 1.6},
    ),
    "anomaly": lambda: one_frame(DISC, phantom([0.04, 0.02], 0.025), prior="anomaly"),
    "inclusions": lambda: one_frame(
        DISC, phantom([0.04, 0.02], 0.03), prior="inclusions", method="laplace", draws=60
    ),
    "solid": lambda: one_frame(
        CYLINDER, phantom([0.04, 0.02, 0.07], 0.035), prior="inclusions", method="laplace", draws=60
    ),
    "map": lambda: one_frame(
        DISC, phantom([0.04, 0.02], 0.03), method="map", prior={"length": 0.08}
    ),
    "series": series,
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for kind, make in KINDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            make().save(scratch)
            stored = eb.Result.open(scratch)
            stored.export(folder / f"{kind}.npz", PIXELS)
            packed = lzma.compress(Path(scratch, "result.nc").read_bytes())
            (folder / f"{kind}.nc.xz").write_bytes(packed)
            (folder / f"{kind}.txt").write_text(f"{stored}\n", encoding="utf-8")
            for name in ("summary.json", "regions.csv"):
                if Path(scratch, name).exists():
                    (folder / f"{kind}.{name}").write_bytes(Path(scratch, name).read_bytes())
        print(kind, np.round(len(packed) / 1e3), "kB")
