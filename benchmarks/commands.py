"""The time of whole commands, and of loading long tables.

python benchmarks/commands.py ../shared/data
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import eitbayes, measure

SETUP = Path(__file__).parents[1] / "examples" / "setups" / "semicolons.toml"
ROD = '[[shapes]]\nshape = "circle"\ncentre = [0.05, 0.03]\nradius = 0.014\nconductivity = 0.1'
WRITE = """
import sys, pathlib, numpy as np, eitbayes as eb
short, long, setup = map(pathlib.Path, sys.argv[1:])
recording = eb.simulate({"background": 1.0}, setup)[0]
frame = -recording.voltages[~recording.protocol.missing]
np.savetxt(short, frame * np.random.default_rng(0).normal(1, 0.005, (10_000, 208)), "%.7g", ",")
long.write_text(short.read_text() * 10)
"""
LOAD = """
import sys, time, eitbayes.study.load as load
start = time.perf_counter()
load.load(*sys.argv[1:])
print(time.perf_counter() - start, file=sys.stderr)
"""


def show(name, arguments, repeats):
    runs = [eitbayes(*arguments) for _ in range(repeats)]
    seconds = np.median([run.seconds for run in runs])
    print(f"{name:36} status {runs[0].status} {seconds:6.2f} s (median of {repeats})", flush=True)
    return seconds


def commands(data, scratch):
    kit4 = ["--setup", "kit4", "--reference", data / "kit4/datamat_1_0.mat"]
    tank, out = [data / "kit4/datamat_4_1.mat", *kit4], ["--out", scratch / "out", "--overwrite"]
    level = data / "ktc2023/level1"
    challenge = [level / "data.mat", "--setup", "ktc2023", "--reference", level / "ref.mat"]
    (scratch / "rod.toml").write_text("background = 0.02\n" + ROD)
    rod = [scratch / "rod.npz", "--setup", "kit4", "--reference", scratch / "water.npz"]
    eitbayes("simulate", scratch / "rod.toml", "--out", *rod, "--gain-error", 0.01)

    show("--help", ["--help"], 5)
    show("check, KIT4", ["check", *tank], 5)
    show("check, KTC2023", ["check", *challenge], 5)
    show(
        "run --method map, KTC2023",
        ["run", *challenge, *out, "--method", "map", "--prior", "smooth"],
        5,
    )
    warm = show(
        "run --method map, KIT4", ["run", *tank, *out, "--method", "map", "--prior", "smooth"], 5
    )
    first = eitbayes(
        "run",
        *tank,
        *out,
        "--method",
        "map",
        environment={"NUMBA_CACHE_DIR": str(scratch / "cache")},
    )
    print(f"first run: {first.seconds - warm:.1f} s more; says so: {'Compiling' in first.stderr}")
    show("run --prior anomaly, simulated", ["run", *rod, *out, "--prior", "anomaly"], 3)
    show(
        "run --prior anomaly, KIT4 1_1",
        ["run", data / "kit4/datamat_1_1.mat", *kit4, *out, "--prior", "anomaly"],
        3,
    )


def tables(scratch):
    # In a process of its own, since a child's peak memory starts from its parent's.
    measure("-c", WRITE, scratch / "frames.csv", scratch / "more.csv", SETUP)
    for count, name in ((10_000, "frames.csv"), (100_000, "more.csv")):
        run = measure("-c", LOAD, scratch / name, SETUP)
        print(
            f"load {count} frames: {float(run.stderr):.2f} s after imports, {run.megabytes:.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        commands(data, Path(scratch))
        tables(Path(scratch))


if __name__ == "__main__":
    main()
