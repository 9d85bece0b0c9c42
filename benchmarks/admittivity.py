"""Complex voltages, beside real ones and beside complex SuperLU, in CPU time on one core.

    python benchmarks/admittivity.py

SuperLU gets our own assembly, which is faster than any finite element library's.
"""

import time

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from threadpoolctl import threadpool_limits
from turns import alternate

import eitbayes as eb
from eitbayes.forward.assembly import assembly_map
from eitbayes.study.setups import as_setup

CONTACT, BATCH = 1e-3, 64


def superlu(model):
    """From one admittivity to the voltages."""
    count, (entries, assembly) = len(model.mesh.electrodes) - 1, assembly_map(model.mesh)
    size = entries.max() + 1 - count
    upper = sparse.csc_array((np.arange(len(entries)) + 1, entries.T))[:size, :size]
    pattern = (upper + sparse.triu(upper, 1).T).tocsc()
    assembly = assembly[pattern.data - 1].astype(complex)
    sources = np.eye(size, count, count - size, dtype=complex, order="F")

    def voltages(sigma):
        pattern.data = assembly @ np.r_[sigma, 1 / model.contact_impedance, 1]
        factor = splu(pattern, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return model.protocol.read(factor.solve(sources)[-count:])

    return voltages


def compare(name, mesh, rounds):
    protocol = eb.named_protocol(len(mesh.electrodes), keep_driven=True)
    real, ours = (eb.ForwardModel(mesh, protocol, z) for z in (CONTACT, CONTACT * (1 - 0.5j)))
    rng, theirs = np.random.default_rng(0), superlu(ours)
    sigma = rng.lognormal(sigma=0.5, size=(BATCH, len(mesh.cells)))
    gamma, weights = sigma * np.exp(1j * rng.random(sigma.shape)), rng.normal(size=protocol.shape)
    np.testing.assert_allclose(ours.voltages(gamma[:8])[0], theirs(gamma[0]), rtol=1e-8)
    contestants = {
        "real": lambda: real.voltages(sigma),
        "complex": lambda: ours.voltages(gamma),
        "SuperLU": lambda: theirs(gamma[0]),
        "real gradient": lambda: real.gradient(sigma, weights),
        "complex gradient": lambda: ours.gradient(gamma, weights),
    }
    seconds = alternate(contestants, rounds, time.process_time)
    ms = {key: 1e3 * value / (1 if key == "SuperLU" else BATCH) for key, value in seconds.items()}
    print(f"{name}, {len(mesh.nodes)} nodes, ms for each field")
    print("  " + ", ".join(f"{key} {value:.3g}" for key, value in ms.items()))
    print(
        f"  complex costs {ms['complex'] / ms['real']:.1f}× real, its gradient "
        f"{ms['complex gradient'] / ms['real gradient']:.1f}×, and it is "
        f"{ms['SuperLU'] / ms['complex']:.1f}× as fast as SuperLU"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        for name, rounds in (("kit4", 31), ("ktc2023", 31), ("act5", 5)):
            compare(name, as_setup(name).mesh(), rounds)
