"""Batched voltages against CHOLMOD, side by side on one core.

    python benchmarks/forward.py ../shared/data/ktc2023/mesh.npz

The baseline has the same sparse-map assembly, reuses its analysis, refactorises in whichever
of its modes is faster, and does L − 1 solves. Ours takes a batch of 64 different fields.
"""

import argparse
import time

import numpy as np
from scipy import sparse
from sksparse import cholmod
from threadpoolctl import threadpool_limits

import eitbayes as eb
from eitbayes.forward.assembly import assembly_map

CONTACT_IMPEDANCE = 1e-3
BATCH = 64
ROUNDS = 15


def cholmod_voltages(mesh, protocol, mode):
    """The baseline, as a function of one conductivity."""
    count = len(mesh.electrodes) - 1
    entries, assembly = assembly_map(mesh)
    size = entries.max() + 1 - count
    body = np.flatnonzero(entries[:, 1] < size)
    matrix = sparse.csc_matrix((body + 1.0, entries[body, ::-1].T))
    assembly = assembly[matrix.data.astype(int) - 1]
    fixed = np.r_[np.full(count + 1, 1 / CONTACT_IMPEDANCE), 1.0]
    sources = np.asfortranarray(np.eye(size, count, count - size))
    factor = cholmod.analyze(matrix, mode=mode)

    def voltages(sigma):
        matrix.data[:] = assembly @ np.concatenate([sigma, fixed])
        factor.cholesky_inplace(matrix)
        return protocol.read(factor(sources)[-count:])

    return voltages


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mesh", help=".npz with nodes, cells, facets and facet_electrode")
    stored = np.load(parser.parse_args().mesh)
    owner = stored["facet_electrode"]
    count = owner.max() + 1
    mesh = eb.Mesh(
        stored["nodes"], stored["cells"], [stored["facets"][owner == e] for e in range(count)]
    )
    adjacent = np.eye(count) - np.roll(np.eye(count), 1, axis=1)
    protocol = eb.Protocol(adjacent, adjacent)
    model = eb.ForwardModel(mesh, protocol, CONTACT_IMPEDANCE)
    fields = np.random.default_rng(0).lognormal(sigma=0.5, size=(BATCH, len(mesh.cells)))
    expected = model.voltages(fields)

    contestants = {"eitbayes voltages": lambda: model.voltages(fields)}
    for mode in ("simplicial", "supernodal"):
        peer = cholmod_voltages(mesh, protocol, mode)
        assert np.abs(peer(fields[0]) - expected[0]).max() < 1e-9 * np.abs(expected).max()
        contestants[f"CHOLMOD {mode}"] = lambda peer=peer: [peer(field) for field in fields]
    contestants["eitbayes gradient"] = lambda: model.gradient(fields, expected)

    seconds = {name: [] for name in contestants}
    with threadpool_limits(1):
        for _ in range(ROUNDS):
            for name, work in contestants.items():
                start = time.perf_counter()
                work()
                seconds[name].append((time.perf_counter() - start) / BATCH)
    median = {name: np.median(times) for name, times in seconds.items()}
    print(f"{len(mesh.nodes)} nodes, {count} electrodes; median of {ROUNDS} alternating rounds")
    for name, value in median.items():
        print(f"{name:20} {1e3 * value:8.3f} ms a conductivity")
    baseline = min(value for name, value in median.items() if "CHOLMOD" in name)
    print(f"voltages are {baseline / median['eitbayes voltages']:.1f} times as fast as CHOLMOD")


if __name__ == "__main__":
    main()
