"""Time and peak memory over sizes, priors and methods, on simulated tanks.

    python benchmarks/sweep.py [functions] [electrodes] [meshes] [priors] [commands]

All but the first part time whole commands, with start-up, meshing, saving and the report.
"""

import argparse
import tempfile
import time
from pathlib import Path

import meshio
import numpy as np
from threadpoolctl import threadpool_limits
from timing import eitbayes

import eitbayes as eb
from eitbayes.study.setups import as_setup

PHANTOM = """background = 0.1
[[shapes]]
shape = "circle"
centre = [-0.03, 0.035]
radius = 0.022
conductivity = 0.004
"""
REFINEMENTS = (0.8, 2.5, 8)  # about 500, 5,000 and 50,000 nodes


def rig(count=16, **body):
    return {
        "body": {"shape": "disc", "radius": 0.1, "depth": 0.04} | body,
        "electrodes": {
            "count": count, "width": 0.25 / count, "first_angle": 10, "direction": "clockwise",
        },
        "protocol": {"drive": "skip 2", "current": 0.002},
    }  # fmt: skip


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def functions(_):
    print("electrodes nodes | ms: mesh, set-up; voltages alone, in a batch; gradient; Jacobian")
    for count, refinement in [(8, 1), (32, 1), (64, 1), *((16, each) for each in REFINEMENTS)]:
        mesh, meshing = timed(as_setup(rig(count, refinement=refinement)).mesh)
        model, setting = timed(eb.ForwardModel, mesh, eb.named_protocol(count), 1e-3)
        sigma = np.random.default_rng(0).lognormal(size=(16, len(mesh.cells)))
        calls = [
            (1, model.voltages, sigma[0]),
            (16, model.voltages, sigma),
            (16, model.gradient, sigma, np.ones(model.protocol.shape)),
            (1, model.jacobian, sigma[0]),
        ]
        with threadpool_limits(1):
            each = [min(timed(*call)[1] for _ in range(3)) / batch for batch, *call in calls]
        figures = "".join(f"{1e3 * value:9.2f}" for value in (meshing, setting, *each))
        print(f"{count:10}{len(mesh.nodes):6} |{figures}", flush=True)


class Bench:
    """A folder with a simulated recording of one rig."""

    def __init__(self, folder, setup):
        self.folder = folder
        (folder / "phantom.toml").write_text(PHANTOM)
        self.describe(setup)
        self.recording = [folder / "data.npz", *self.rig, "--reference", folder / "water.npz"]
        self.simulate = [
            "simulate",
            folder / "phantom.toml",
            "--out",
            *self.recording,
            "--overwrite",
        ]
        eitbayes(*self.simulate)

    def describe(self, setup):
        (self.folder / "rig.toml").write_text(as_setup(setup).to_toml())
        self.rig = ["--setup", self.folder / "rig.toml"]

    def run(self, name, *options):
        show(name, "run", *self.recording, "--out", self.folder / "out", "--overwrite", *options)


def show(name, *arguments):
    run = eitbayes(*arguments)
    print(f"{name:40} status {run.status} {run.seconds:6.1f} s {run.megabytes:5.0f} MB", flush=True)


def electrodes(folder):
    for count in (8, 16, 32, 64):
        bench = Bench(folder, rig(count))
        for method in ("map", "mcmc"):
            bench.run(f"{count} electrodes, {method}", "--method", method)


def meshes(folder):
    """As a user's own mesh."""
    bench = Bench(folder, rig())
    for refinement in REFINEMENTS:
        mesh = as_setup(rig(refinement=refinement)).mesh()
        tags = np.repeat(np.arange(1, 17), [len(each) for each in mesh.electrodes])
        meshio.write_points_cells(
            folder / "mesh.vtu", np.pad(mesh.nodes, ((0, 0), (0, 1))),
            [("triangle", mesh.cells), ("line", np.concatenate(mesh.electrodes))],
            cell_data={"tag": [0 * mesh.cells[:, 0], tags]},
        )  # fmt: skip
        body = {"shape": "mesh", "file": "mesh.vtu", "depth": 0.04}
        bench.describe({"body": body, "electrodes": {"tags": list(range(1, 17))}})
        bench.run(f"{len(mesh.nodes)} nodes, mcmc")


def priors(folder):
    bench = Bench(folder, rig())
    for prior in ("smooth", "edges", "inclusions", "anomaly"):
        for method in ("map", "laplace", "mcmc"):
            bench.run(f"{prior}, {method}", "--prior", prior, "--method", method)
    for method in ("ml", "least-squares"):
        bench.run(f"anomaly, {method}", "--prior", "anomaly", "--method", method)


def commands(folder):
    bench = Bench(folder, rig())
    bench.run("run")
    show("simulate", *bench.simulate)
    show("check", "check", *bench.recording)
    show("compare", "compare", *bench.recording)
    show("init", "init", folder / "data.npz", "--out", folder / "new.toml")
    show("prior", "prior", *bench.rig, "--out", folder / "prior.png")
    show("report", "report", folder / "out")
    for ending in ("npz", "vtu"):
        show(f"export .{ending}", "export", folder / "out", folder / f"images.{ending}")


def main():
    parts = {each.__name__: each for each in (functions, electrodes, meshes, priors, commands)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*")
    for part in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
