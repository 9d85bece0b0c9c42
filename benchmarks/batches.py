"""The rate and the memory of `simulate --count`, beside pyEIT on the same fine mesh.

    python benchmarks/batches.py [--count 100000] [--priors inclusions smooth]

pyEIT solves one frame on one core, with point electrodes, no reference and a fixed shape. It gets
KIT4's 48 drives that have equally many readings, and its rate is scaled to all 79.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from baselines import pyeit_model
from pyeit.eit.fem import EITForward
from timing import eitbayes

import eitbayes as eb
from eitbayes.cores import core_count
from eitbayes.study.simulate import SimulatedRig


def pyeit_rate():
    rig = SimulatedRig.of("kit4", None)
    whole, rows = rig.protocol, slice(16, 64)
    protocol = eb.Protocol(whole.currents[rows], whole.measurements, whole.driven[rows])
    peer, rng = EITForward(*pyeit_model(rig.fine, protocol)), np.random.default_rng(0)
    seconds = []
    for sigma in rng.lognormal(size=(3, len(rig.fine.cells))):
        start = time.process_time()
        peer.solve_eit(sigma)
        seconds.append(time.process_time() - start)
    rate = protocol.shape[0] / whole.shape[0] / min(seconds)
    print(f"pyEIT, {len(rig.fine.nodes)} nodes: {rate:.1f} frames a second on one core")
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--priors", nargs="*", default=["inclusions", "smooth"])
    options, theirs = parser.parse_args(), pyeit_rate()
    for prior in options.priors:
        for count in (options.count // 10, options.count):
            with tempfile.TemporaryDirectory() as folder:
                found = eitbayes(
                    "simulate", "--setup", "kit4", "--prior", prior, "--count", count,
                    "--out", Path(folder, "frames.h5"),
                )  # fmt: skip
            assert found.status == 0, found.stderr
            rate = count / found.seconds
            print(
                f"{prior}, {count} frames: {found.seconds:.1f} s, {found.megabytes:.0f} MB, "
                f"{rate:.0f} a second, {rate / core_count() / theirs:.0f}× pyEIT for each core"
            )


if __name__ == "__main__":
    main()
