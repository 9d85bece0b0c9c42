"""Many realistic frames, each on its own draw of the rig, with their truths."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from eitbayes.arrays import Array, blocks
from eitbayes.cores import core_count
from eitbayes.errors import InputError
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.io.batch_file import Layout, check_destination, write_frames
from eitbayes.linalg.lanes import LANES
from eitbayes.linalg.packed import unpack
from eitbayes.model.prior import Prior
from eitbayes.parallel.checkpoint import fingerprint
from eitbayes.parallel.resources import resources
from eitbayes.parallel.workers import Scheduler, workers
from eitbayes.progress import Progress, Status, silent
from eitbayes.rig.random_rigs import RandomRigs
from eitbayes.shipping import Shared
from eitbayes.study.assumptions import PriorLike, prior_settings
from eitbayes.study.random_bodies import MakeBody, OwnBodies, PriorBodies, expected_background
from eitbayes.study.setups import SetupLike
from eitbayes.study.simulate import InstrumentErrors, PhantomLike, SimulatedRig, measured
from eitbayes.toml_table import Number

FORMAT_VERSION = 1
_FRAMES = {2: 128, 3: 8}  # of a batch, by the dimension that is solved in
_PIXELS, _MOST_PIXELS = (64, 32), {2: 256, 3: 96}
_BATCHES_A_CORE, _BATCHES_A_CLUSTER = 8, 128  # under way at once, which bounds the memory


class Batch(NamedTuple):
    """Some frames. Images are (frame, row, column), or in 3D (frame, layer, row, column)."""

    voltages: Array  # (frame, pattern, reading) in V, NaN where the protocol takes none
    reference: Array  # the same of the background alone, on the same rig
    conductivity: Array  # images in S/m, NaN outside the body
    labels: Array  # images: 0 background or outside, 1 resistive, 2 conductive
    background: Array  # (frame,) in S/m
    contact_impedance: Array  # (frame, electrode) in Ω·m²


class _Options(InstrumentErrors):
    count: Annotated[int, Field(ge=1, le=10**9)]
    shape_error: Annotated[Number, Field(ge=0, le=4)]
    pixels: Annotated[int, Field(ge=4)] | None


@dataclass(frozen=True, eq=False)
class _Simulator(Shared):
    protocol: Protocol
    grid: Grid
    bodies: PriorBodies | OwnBodies
    rigs: RandomRigs
    options: _Options
    size: int  # of a whole batch

    def batch(self, first: int) -> Batch:
        """From frame `first` on. Its random numbers depend on nothing but that and the seed."""
        options, frames = self.options, range(first, first + self.size)
        body_rng, rig_rng, noise_rng = np.random.default_rng([options.seed, first]).spawn(3)
        paint, parts = self.bodies.draw(frames, body_rng), []
        shapes, contacts = (
            self.rigs.shapes(rig_rng, self.size),
            self.rigs.contacts(rig_rng, self.size),
        )
        clean = np.zeros((self.size, 2, *self.protocol.shape))
        for part in blocks(count := min(self.size, options.count - first), LANES):
            cells, pixels, background, labels, stated = paint(part)
            for pair, level, given in zip(contacts[part], background, stated, strict=True):
                pair[:] = pair / level if given is None else given
            both = np.stack(np.broadcast_arrays(cells, background[:, None]), axis=1)
            packed = self.rigs.resistances(both, contacts[part], shapes[part])
            clean[part] = self.protocol.read(unpack(packed))
            parts.append((pixels.astype(np.float32), background, labels))
        noisy = measured(clean, self.protocol, options.noise, options.gain_error, noise_rng)
        voltages, reference = noisy[:count].astype(np.float32).swapaxes(0, 1)
        pixels, background, labels = map(np.concatenate, zip(*parts, strict=True))
        return Batch(
            voltages, reference, self.grid.image(pixels),
            self.grid.image(labels, outside=0), background, contacts[:count, 0],
        )  # fmt: skip


@dataclass(frozen=True)
class Batches:
    """Iterate over it for each `Batch` in turn, or `save` them all. Nothing is held in memory."""

    _simulator: _Simulator
    _scheduler: Scheduler
    _progress: Progress

    @property
    def axes(self) -> dict[str, Array]:
        """The pixels' centres along x, y and any z, in m."""
        return self._simulator.grid.axes

    def __iter__(self) -> Iterator[Batch]:
        return self._batches_from(0)

    def save(
        self, file: str | PathLike[str], overwrite: bool = False, resume: bool = False
    ) -> None:
        """Write one HDF5 file. With `resume`, go on with one that was stopped."""
        check_destination(Path(file), overwrite, resume)

        def blocks_from(first: int) -> Iterator[dict[str, Array]]:
            return (each._asdict() for each in self._batches_from(first))

        write_frames(Path(file), self._layout(), blocks_from, overwrite, resume)

    def _batches_from(self, first: int) -> Iterator[Batch]:
        simulator, count = self._simulator, self._simulator.options.count
        firsts = range(first, count, simulator.size)
        at_once = _BATCHES_A_CLUSTER if self._scheduler else _BATCHES_A_CORE * core_count()
        with workers(self._scheduler, self._progress) as mapper:
            for start in range(0, len(firsts), at_once):
                self._progress(Status("Simulating", firsts[start] / count))
                # The caller's own work, between batches, keeps all of its threads.
                with threadpool_limits(1):
                    batches = list(mapper(simulator.batch, firsts[start : start + at_once]))
                yield from batches

    def _layout(self) -> Layout:
        """The first batch shows the shapes, and stands for any bodies of a user's own."""
        simulator, protocol = self._simulator, self._simulator.protocol
        with resources(self._progress):
            first = simulator.batch(0)
        table, image = ("pattern", "reading"), tuple(reversed(self.axes))
        described = {
            "voltages": (table, "V"), "reference": (table, "V"), "conductivity": (image, "S/m"),
            "labels": (image, "1"), "background": ((), "S/m"),
            "contact_impedance": (("electrode",), "ohm m^2"),
        }  # fmt: skip
        variables = {
            **{name: ((name,), "m", centres) for name, centres in self.axes.items()},
            "currents": (("pattern", "electrode"), "A", protocol.currents),
            "measurements": ((*table, "electrode"), "1", protocol.weights),
            **{
                name: (("frame", *axes), units, getattr(first, name))
                for name, (axes, units) in described.items()
            },
        }
        attributes = {
            "batch_version": FORMAT_VERSION,
            "eitbayes": version("eitbayes"),
            "options": simulator.options.model_dump_json(),
            "fingerprint": fingerprint(None, first),
        }
        return Layout(variables, simulator.options.count, attributes)


def simulate_batches(
    setup: SetupLike | Mesh,
    count: int,
    *,
    prior: PriorLike | None = None,
    bodies: PhantomLike | MakeBody | None = None,
    protocol: Protocol | None = None,
    noise: float = 0.005,
    gain_error: float = 0.01,
    shape_error: float = 1.0,
    pixels: int | None = None,
    seed: int = 0,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> Batches:
    """`count` frames from a finer mesh, each with its own contacts, gains, shape and noise.

    Args:
        setup, protocol, noise, gain_error: As for `simulate`.
        prior: What the bodies are drawn from, as for `reconstruct`. By default it is the set-up's.
        bodies: In its place, a phantom, or a function of a frame's number and a random generator.
            That returns a phantom, or a function from points (P, d) to conductivities (P,).
        shape_error: A factor on how far the wall and the electrodes are from their drawing.
        pixels: Along each side of the true images. The default is 64, and in 3D 32.
        seed: It fixes every frame, whatever the count and the workers.
        scheduler, progress: As for `reconstruct`.
    """
    options = _Options.checked(
        {"count": count, "noise": noise, "gain_error": gain_error, "shape_error": shape_error}
        | {"pixels": pixels, "seed": seed},
        "options",
    )
    if prior is not None and bodies is not None:
        raise InputError("expected a prior or bodies of your own, found both")
    with resources(progress):
        rig = SimulatedRig.of(setup, protocol)
        if (pixels or 0) > (most := _MOST_PIXELS[rig.mesh.dimension]):
            raise InputError(f"pixels: expected up to {most}, found {pixels}")
        grid, settings = Grid(rig.mesh, pixels or _PIXELS), prior_settings(rig.setup, prior)
        source: PriorBodies | OwnBodies
        if bodies is not None:
            source = OwnBodies(rig, grid.points, bodies, settings.object_factor)
        else:
            if not isinstance(prior, Prior):
                prior = settings.build(rig.fine, expected_background(rig.setup, settings))
            source = PriorBodies(rig, grid.points, prior, settings.object_factor)
        rigs = RandomRigs(rig.fine, options.shape_error)
    size = _FRAMES[rig.mesh.solid.dimension]
    simulator = _Simulator(rig.protocol, grid, source, rigs, options, size)
    return Batches(simulator, scheduler, progress)
