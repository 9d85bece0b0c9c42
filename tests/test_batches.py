"""Simulation in batches."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from tanks import OBJECTS, PHANTOM, SETUP, assert_objects, changed, cli
from test_docs import blocks

import eitbayes as eb
from eitbayes.forward.deformed import DeformedResistance
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.geometry.bisection import refined_about
from eitbayes.study.batches import Batch
from eitbayes.study.setups import as_setup, mesh_of

SMALL = changed(body={"refinement": 0.3}, electrodes={"count": 8, "width": 0.03})
PIPE = {
    "body": {"shape": "cylinder", "radius": 0.1, "height": 0.15, "refinement": 0.25},
    "electrodes": SMALL["electrodes"] | {"rings": [0.075]},
    "protocol": SETUP["protocol"],
}
EXACT = {"noise": 0, "gain_error": 0, "shape_error": 0}


def joined(batches):
    return Batch(*map(np.concatenate, zip(*batches, strict=True)))


@pytest.fixture(scope="module", params=[SMALL, PIPE], ids=["flat", "solid"])
def deformable(request):
    mesh = mesh_of(as_setup(request.param))
    return mesh, DeformedResistance(mesh)


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_a_strain_reads_as_the_moved_mesh_does(deformable, seed):
    (mesh, solver), rng = deformable, np.random.default_rng(seed)
    # The electrodes grow evenly, and the inside is sheared and shaken.
    shifts = 0.1 * mesh.nodes
    inner = np.setdiff1d(mesh.cells, np.concatenate(mesh.electrodes))
    shifts[inner] += mesh.nodes[inner] @ rng.normal(0, 0.003, (mesh.dimension,) * 2)
    shifts[inner] += rng.normal(0, 2e-4, shifts[inner].shape)
    inputs = rng.lognormal(size=(1, len(mesh.cells))), rng.lognormal(-5, size=(1, 8))
    np.testing.assert_allclose(
        solver.evaluate(*inputs, solver.strain(shifts[None])),
        ResistanceMap(mesh.moved(shifts)).evaluate(*inputs),
        rtol=1e-9,
    )


def test_a_flawless_frame_is_the_single_simulation():
    phantom = PHANTOM | {"contact_impedance": 0.002}
    (batch,) = eb.simulate_batches(SETUP, 1, bodies=phantom, **EXACT)
    for ours, theirs in zip(batch, eb.simulate(phantom, SETUP, noise=0), strict=False):
        np.testing.assert_allclose(ours[0], theirs.voltages, rtol=0.005)
    assert (batch.contact_impedance == 0.002).all()


def test_a_frame_shows_its_truth_to_a_run():
    batches = eb.simulate_batches(SETUP, 2, bodies=PHANTOM, seed=3)
    frames = joined(batches)
    found = eb.reconstruct(
        frames.voltages[1], SETUP, frames.reference[1], prior="smooth", method="map"
    )
    assert_objects(found.objects, OBJECTS, within=0.01)
    pixels = np.stack(np.meshgrid(*batches.axes.values()), axis=-1)
    for label, (_, centre), value in zip((2, 1), OBJECTS, (2.5, 0.1), strict=True):
        assert pixels[frames.labels[1] == label].mean(axis=0) == pytest.approx(centre, abs=0.001)
        assert frames.conductivity[1][frames.labels[1] == label] == pytest.approx(value)


@pytest.mark.parametrize("prior", ["inclusions", "smooth"])
def test_a_drawn_body_gives_the_readings_of_its_image(prior):
    batches = eb.simulate_batches(SETUP, 8, prior=prior, pixels=256, seed=2, **EXACT)
    frames = joined(batches)
    index = np.count_nonzero(frames.labels, axis=(1, 2)).argmax()

    def image(points):
        # Only points beyond the last pixels are drawn in: a gap at the wall keeps its width.
        inward = np.minimum(1, 0.099 / np.linalg.norm(points, axis=1, keepdims=True))
        column, row = (inward * points * [1, -1] / 0.2 * 256 + 128).astype(int).T
        return frames.conductivity[index, row, column]

    phantom = {
        "background": frames.background[index],
        "contact_impedance": frames.contact_impedance[index],
    }
    body, empty = (each.voltages for each in eb.simulate(phantom, SETUP, field=image, noise=0))
    assert np.nansum((frames.voltages[index] - body) ** 2) < 0.01 * np.nansum((body - empty) ** 2)


@pytest.mark.parametrize("flaw", ["gain_error", "shape_error"])
def test_each_frame_has_its_own_flaw_and_shares_it_with_its_reference(flaw):
    water = {"background": 1.0, "contact_impedance": 0.001}
    frames = joined(eb.simulate_batches(SMALL, 16, bodies=water, **EXACT | {flaw: 0.5}))
    np.testing.assert_array_equal(frames.voltages, frames.reference)
    assert len(np.unique(frames.voltages[:, 0, 3])) == 16


def test_noise_has_its_stated_size_and_contacts_vary():
    water = {"bodies": {"background": 0.1}} | EXACT
    clean, noisy = (
        joined(eb.simulate_batches(SMALL, 64, **water | {"noise": each})) for each in (0, 0.01)
    )
    floor = 0.1 * np.sqrt(np.nanmean(clean.reference**2, axis=(1, 2), keepdims=True))
    white = (noisy.voltages - clean.voltages) / np.hypot(clean.voltages, floor)
    assert np.nanstd(white) == pytest.approx(0.01, rel=4 / np.sqrt(2 * 64 * 40))
    assert np.unique(clean.contact_impedance).size == 64 * 8


def test_a_function_makes_each_body():
    def body(frame, rng):
        if frame % 2:
            return lambda points: np.where(points[:, 0] > 0.05, 3.0, 1.0)
        return {"background": 1 + frame + rng.random(), "contact_impedance": 0.01}

    frames = joined(eb.simulate_batches(SMALL, 4, bodies=body))
    assert frames.background.astype(int).tolist() == [1, 1, 3, 1]
    assert frames.labels.max(axis=(1, 2)).tolist() == [0, 2, 0, 2]
    assert (frames.contact_impedance == 0.01).all(axis=1).tolist() == [True, False, True, False]


@pytest.mark.parametrize("constant", [False, True])
def test_solid_bodies_and_pipes(constant):
    setup = changed(PIPE, body={"constant_along_axis": constant})
    phantom = PHANTOM | {"contact_impedance": 0.002}
    frames = joined(eb.simulate_batches(setup, 3, bodies=phantom, pixels=8, noise=0, gain_error=0))
    assert frames.labels.shape == (3, *[8] * (3 - constant))
    usual = np.nanmedian(np.abs(frames.voltages / frames.voltages[0] - 1), axis=(1, 2))
    assert ((usual[1:] > 1e-3) & (usual[1:] < 0.2)).all()


def test_a_mesh_serves_as_a_setup():
    mesh, protocol = mesh_of(as_setup(SMALL)), eb.named_protocol(8, current=1e-3)
    expected = eb.simulate(PHANTOM, SMALL, noise=0)[0].voltages
    found = eb.simulate(PHANTOM, mesh, protocol=protocol, noise=0)[0]
    assert found.mesh is mesh
    np.testing.assert_allclose(found.voltages, expected, rtol=0.05)
    with pytest.raises(eb.InputError, match="protocol="):
        eb.simulate_batches(mesh, 1)


def test_a_stopped_file_resumes_to_the_same_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("eitbayes.study.batches._BATCHES_A_CORE", 1)
    file, shares = tmp_path / "frames.h5", []

    def batches(progress=lambda status: None, seed=0):
        return eb.simulate_batches(SMALL, 300, prior="smooth", seed=seed, progress=progress)

    def stop(status):
        if status.done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        batches(stop).save(file)
    assert not file.exists()
    with pytest.raises(eb.InputError, match="earlier work"):
        batches().save(file)
    with pytest.raises(eb.InputError, match="cannot be resumed"):
        batches(seed=1).save(file, resume=True)
    batches(lambda status: shares.append(status.done)).save(file, resume=True)
    assert shares == [256 / 300]
    assert [each.name for each in tmp_path.iterdir()] == ["frames.h5"]
    stored = xr.load_dataset(file)
    for name, values in joined(batches())._asdict().items():
        np.testing.assert_array_equal(stored[name], values)


def test_frames_depend_on_neither_the_count_nor_the_workers():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        set_as_default=False,
    ) as client:  # fmt: skip
        remote = joined(eb.simulate_batches(SMALL, 256, prior="smooth", scheduler=client))
    for ours, theirs in zip(
        joined(eb.simulate_batches(SMALL, 136, prior="smooth")), remote, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs[:136])


def test_the_command(rig):
    command = "simulate --setup rig.toml --count 3 --pixels 16 --out frames.h5"
    assert cli(command).exit_code == 0
    assert xr.load_dataset("frames.h5")["conductivity"].shape == (3, 16, 16)
    for wrong, cause in {
        command: "frames.h5 exists",
        "simulate --setup rig.toml --count 3 --out a.npz": ".h5",
        "simulate --setup rig.toml --count 0 --out a.h5": "count",
        "simulate --setup rig.toml --count 1 --pixels 999 --out a.h5": "up to 256",
        "simulate --setup rig.toml --out a.npz": "expected a phantom",
        "simulate rod.toml --setup rig.toml --pixels 8 --out a.npz": "--pixels needs --count",
        "simulate rod.toml --setup rig.toml --count 1 --prior smooth --out a.h5": "found both",
    }.items():
        outcome = cli(wrong)
        assert (outcome.exit_code, cause in outcome.output) == (2, True), outcome.output


def test_more_than_the_disk_holds_is_refused(tmp_path):
    with pytest.raises(eb.InputError, match="GB are free"):
        eb.simulate_batches(SMALL, 10**9, bodies=PHANTOM, pixels=256).save(tmp_path / "a.h5")
    assert not list(tmp_path.iterdir())


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("simulation.md", "python")), names := {})
    np.testing.assert_array_equal(xr.load_dataset("rods.h5")["labels"], names["targets"])
    assert names["targets"].mean() == pytest.approx(np.pi * (0.02 / 0.28) ** 2, rel=0.05)


@settings(max_examples=4)
@given(st.floats(-0.09, 0.09), st.floats(0.001, 0.005))
def test_bisection_keeps_the_body_and_its_electrodes(deformable, y, longest):
    mesh = deformable[0]
    centre = np.array([0.0, y, 0.075])[: mesh.dimension]
    fine = refined_about(mesh, centre, longest, longest)
    for ours, theirs in ((fine.cells, mesh.cells), (fine.boundary, mesh.boundary)):
        assert fine.measures(ours).sum() == pytest.approx(mesh.measures(theirs).sum())
    assert fine.electrode_areas == pytest.approx(mesh.electrode_areas)
    assert np.linalg.norm(fine.nodes - centre, axis=1).min() < longest


def test_a_disc_within_one_cell_reads_in_proportion_to_its_area():
    def change(radius):
        disc = {"shape": "circle", "centre": [0.02, 0.003], "radius": radius, "conductivity": 1e-4}
        data, water = eb.simulate({"background": 1.0, "shapes": [disc]}, SETUP, noise=0)
        return np.nanstd(data.voltages - water.voltages) / radius**2

    assert change(0.0005) == pytest.approx(change(0.008), rel=0.05)
