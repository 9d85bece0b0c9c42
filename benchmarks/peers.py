"""eitbayes and its peers, side by side on the same work in the same run.

    python benchmarks/peers.py ../shared/data [forward] [solid] [map] [cores] [sampler]

The contestants alternate, and their answers are checked to agree. All have one core, except in
the parts `cores` and `sampler`, where all have every core. Unset OPENBLAS_CORETYPE and
OPENBLAS_L2_SIZE first, since they can hold the peers back.
"""

import argparse
import time
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import race
from baselines import Cholmod, on_cholmod, pyeit_model, superlu
from pyeit.eit.fem import EITForward
from pyeit.eit.jac import JAC
from threadpoolctl import threadpool_limits
from turns import alternate

import eitbayes as eb
from eitbayes import montecarlo as mc
from eitbayes.cores import core_count
from eitbayes.montecarlo.hmc import Guide
from eitbayes.parallel import processes
from eitbayes.parallel.resources import resources
from eitbayes.progress import silent
from eitbayes.study.setups import as_setup

CONTACT, MODES = 1e-3, ("simplicial", "supernodal")
CYLINDER = {
    "body": {"shape": "cylinder", "radius": 0.1, "height": 0.2},
    "electrodes": {
        "count": 32, "width": 0.02, "rings": [0.07, 0.13], "first_angle": 0,
        "direction": "clockwise",
    },
}  # fmt: skip


def sustained(work, calls=20):
    """The median seconds of calls in a row, which find the caches warm as a sampler's do."""
    return alternate({"ours": work}, calls)["ours"]


def show(what, ours, peer, theirs):
    print(
        f"  {what:26}{1e3 * ours:9.3f} ms; {peer:8}{1e3 * theirs:9.2f} ms; {theirs / ours:.1f}×",
        flush=True,
    )


def agree(ours, theirs, within=1e-9):
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    assert np.nanmax(np.abs(ours - theirs)) < within * np.nanmax(np.abs(ours))


def recordings(data):
    return {
        "KTC2023": (data / "ktc2023/level1/data.mat", "ktc2023", data / "ktc2023/level1/ref.mat"),
        "KIT4": (data / "kit4/datamat_4_1.mat", "kit4", data / "kit4/datamat_1_0.mat"),
    }


def flat_meshes(data):
    """The organisers' mesh of KTC2023, and the two built-in ones, each with a recording."""
    stored, (ktc2023, kit4) = np.load(data / "ktc2023/mesh.npz"), recordings(data).values()
    electrodes = [stored["facets"][stored["facet_electrode"] == each] for each in range(32)]
    cases = {
        "KTC2023": (eb.Mesh(stored["nodes"], stored["cells"], electrodes), ktc2023),
        "Built-in ktc2023": (as_setup("ktc2023").mesh(), ktc2023),
        "Built-in kit4": (as_setup("kit4").mesh(), kit4),
    }
    for name, (mesh, (file, _, reference)) in cases.items():
        print(f"{name}: {len(mesh.nodes)} nodes, {len(mesh.electrodes)} electrodes")
        yield mesh, eb.load(file, mesh), eb.load(reference, mesh)


def voltages(mesh, batch, shown, rounds, modes=MODES):
    """Of a `batch` of ours, the peers solve the first `shown`."""
    protocol = eb.named_protocol(len(mesh.electrodes), keep_driven=True)
    model = eb.ForwardModel(mesh, protocol, CONTACT)
    fields = np.random.default_rng(0).lognormal(sigma=0.5, size=(batch, len(mesh.cells)))
    peers = {
        mode: lambda each, peer=Cholmod(mesh, mode): peer.resistance(each, model.contact_impedance)  # noqa: B008
        for mode in modes
    }
    peers |= {"SuperLU": superlu(mesh, CONTACT)} if mesh.dimension == 2 else {}
    contestants = {"batch": lambda: model.voltages(fields)}
    contestants["alone"] = lambda: [model.voltages(each) for each in fields[:shown]]
    for name, peer in peers.items():
        agree(model.voltages(fields[:8])[0], protocol.read(peer(fields[0])))
        contestants[name] = lambda peer=peer: [protocol.read(peer(each)) for each in fields[:shown]]
    seconds = {
        name: value / (batch if name == "batch" else shown)
        for name, value in alternate(contestants, rounds).items()
    }
    cholmod = min(seconds[mode] for mode in modes)
    show("voltages in a batch", seconds["batch"], "CHOLMOD", cholmod)
    if mesh.dimension == 2:
        show("the same, sustained", sustained(contestants["batch"]) / batch, "CHOLMOD", cholmod)
    show("voltages alone", seconds["alone"], "CHOLMOD", cholmod)
    if "SuperLU" in seconds:
        show("voltages in a batch", seconds["batch"], "SuperLU", seconds["SuperLU"])


def gradient(recording, reference):
    model = eb.posterior(recording, reference=reference, prior="smooth")
    positions, ours = (
        model.mode + 0.1 * (model.initial_positions(64) - model.mode),
        model._posterior,
    )
    contestants = {
        "exact": lambda: model.log_density_and_gradient(positions),
        "rough": lambda: [ours.rough_gradient(each) for each in np.split(positions, 8)],
    }
    for mode in MODES:
        peer = on_cholmod(deepcopy(ours), mode).log_density_and_gradient
        agree(ours.log_density_and_gradient(positions[:1])[1], peer(positions[:1])[1], 1e-6)
        contestants[mode] = lambda peer=peer: [peer(each[None]) for each in positions]
    seconds = {name: each / 64 for name, each in alternate(contestants, 5).items()}
    cholmod = min(seconds[mode] for mode in MODES)
    show("log-posterior gradient", seconds["exact"], "CHOLMOD", cholmod)
    show("the same, sustained", sustained(contestants["exact"]) / 64, "CHOLMOD", cholmod)
    show("the same, single precision", seconds["rough"], "CHOLMOD", cholmod)


def against_pyeit(mesh):
    protocol, sigma = eb.named_protocol(len(mesh.electrodes)), np.ones(len(mesh.cells))
    # Poor contacts shunt no current, as pyEIT's point electrodes shunt none.
    model, peer = eb.ForwardModel(mesh, protocol, 1.0), EITForward(*pyeit_model(mesh, protocol))
    taken, inner = ~protocol.missing, np.linalg.norm(mesh.cell_centres, axis=1) < 0.3 * mesh.width
    # Point electrodes differ from real ones, most of all near the wall. pyEIT's sign is opposite.
    agree(mesh.depth * model.voltages(sigma)[taken], peer.solve_eit(sigma), 0.15)
    ours = mesh.depth * model.jacobian(sigma)[taken][:, inner]
    assert np.linalg.norm(ours + peer.compute_jac(sigma)[0][:, inner]) < 0.1 * np.linalg.norm(ours)
    functions = model.voltages, peer.solve_eit, model.jacobian, peer.compute_jac
    seconds = alternate({key: lambda f=f: f(sigma) for key, f in enumerate(functions)}, 3)
    show("voltages alone", seconds[0], "pyEIT", seconds[1])
    show("Jacobian", seconds[2], "pyEIT", seconds[3])


def forward(options):
    for mesh, recording, reference in flat_meshes(options.data):
        voltages(mesh, 64, 16, 15)
        gradient(recording, reference)
        against_pyeit(mesh)


def solid(options):
    for finer, shown, rounds in ((0.9, 4, 9), (1.35, 2, 3), (2.1, 1, 3)):
        mesh = as_setup(CYLINDER).mesh(finer)
        print(f"A cylinder: {len(mesh.nodes)} nodes, 32 electrodes")
        voltages(mesh, 16 if shown > 1 else 8, shown, rounds, MODES[shown < 4 :])


def images(options):
    """pyEIT gets the adjacent drives, which is less work, and takes one Gauss–Newton step."""
    for mesh, recording, reference in flat_meshes(options.data):
        own = recording.protocol
        whole = (~own.driven[:16]).sum(axis=1)
        rows = np.flatnonzero(whole == np.bincount(whole).argmax())
        protocol = eb.Protocol(own.currents[rows], own.measurements, own.driven[rows])
        data, water = (each.voltages[rows][~protocol.missing] for each in (recording, reference))

        def peer(model=pyeit_model(mesh, protocol), data=data, water=water):  # noqa: B008
            solver = JAC(*model)
            solver.setup(p=0.5, lamb=0.01, method="kotre")
            return solver.solve(data, water)

        def ours(mesh=mesh, recording=recording, reference=reference):
            result = eb.reconstruct(recording, reference=reference, prior="smooth", method="map")
            return np.log(result.at(mesh.cell_centres)["ratio"])

        assert np.corrcoef(ours(), peer())[0, 1] > 0.5
        seconds = alternate({"ours": ours, "peer": peer}, 9)
        show("MAP image", seconds["ours"], "pyEIT", seconds["peer"])


def cores(options):
    for name, recording in recordings(options.data).items():
        model, rngs = (
            eb.posterior(*recording, prior="smooth"),
            np.random.default_rng(0).spawn(8 * core_count()),
        )
        metric, posterior = mc.Metric(np.linalg.cholesky(model.covariance)), model._posterior
        guide = Guide(posterior.log_density, posterior.rough_gradient)
        exact = mc.Hamiltonian(posterior.log_density_and_gradient, metric, 0.01, 0.2)
        state = exact.state(np.tile(model.mode, (len(rngs), 1)))
        for steering, kernel in (("default", replace(exact, guide=guide)), ("double", exact)):
            with resources(silent) as mapper:
                runs = {
                    key: partial(
                        mc.run_chains, kernel, rngs, state, None, 120, mc.Budget(mapper=each)
                    )
                    for key, each in (("one", map), ("all", mapper))
                }
                seconds = alternate(runs, 5)
            ratio = seconds["one"] / seconds["all"]
            print(f"{name}, {steering} precision: {core_count()} cores, {ratio:.2f}× one's draws")


def sampler(options):
    for name, recording in recordings(options.data).items():
        runs = {"eitbayes": [], **{kind: [] for kind in options.adaptations}}
        for seed in range(options.seeds):
            for kind, own in runs.items():
                if kind == "eitbayes":
                    seconds, effective = race.ours(recording, seed)
                else:
                    seconds, effective = race.theirs(
                        recording, kind == "low-rank", options.limit, seed
                    )
                own.append(seconds or np.inf)
                took = f"{seconds:.1f} s" if seconds else f"all of its {options.limit:g} s"
                print(
                    f"{name}, seed {seed}, {kind}: {effective:.0f} effective draws in {took}",
                    flush=True,
                )
        ours, *others = (np.median(each) for each in runs.values())
        bound = "more than " * bool(min(others) == np.inf)
        print(f"{name}: {bound}{min(*others, options.limit) / ours:.1f}× as fast as nutpie")


PARTS = {"forward": forward, "solid": solid, "map": images, "cores": cores, "sampler": sampler}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=1200, help="seconds for each run of nutpie")
    parser.add_argument("--adaptations", nargs="*", default=["low-rank", "diagonal"])
    options = parser.parse_args()
    while core_count() > 1 and not processes.ready_pool():
        time.sleep(0.1)
    with threadpool_limits(1):
        for part in options.parts or PARTS:
            PARTS[part](options)


if __name__ == "__main__":
    main()
