"""The bodies of a batch of simulations: draws of a prior, or a user's own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.inference.prior_draws import draw_prior
from eitbayes.inference.quantities import prior_variables
from eitbayes.model.prior import Prior
from eitbayes.model.segmentation import background_of
from eitbayes.priors.settings import PriorSettings
from eitbayes.setup.phantom import Phantom
from eitbayes.setup.schema import Setup
from eitbayes.study.simulate import (
    Field,
    PhantomLike,
    SimulatedRig,
    as_phantom,
    field_values,
    on_cells,
)

MakeBody = Callable[[int, Generator], PhantomLike | Field]  # from a frame's number, counted from 0


class Bodies(NamedTuple):
    """Conductivities in S/m."""

    cells: Array  # (batch, cell) of the fine mesh
    pixels: Array  # (batch, point)
    background: Array  # (batch,)
    labels: Array  # (batch, point): 0 background, 1 resistive, 2 conductive
    contacts: Sequence[Array | None]  # (L,) in Ω·m² for each that states them


def expected_background(setup: Setup | None, prior: PriorSettings) -> float:
    """In S/m, where no readings tell it: as stated, in the middle of a stated range, or 1."""
    ends = prior.bounds or (setup and setup.body.conductivity_range) or 1.0
    return prior.background or float(np.sqrt(np.prod(ends)))


class PriorBodies:
    """Draws of a `prior`, whose truths are shown at `points` (P, d).

    A field is labelled where it differs from its background by `factor`, and any sharp object is.
    """

    def __init__(self, rig: SimulatedRig, points: Array, prior: Prior, factor: float):
        self._prior, self._points, self._contacts = prior, points, rig.stated_contacts(None)
        self._factor = 1.0 if prior.parameterisation.is_sharp else factor
        self._to_cells = prior.basis.at(rig.fine.cell_centres)
        self._probes = Grid(rig.mesh, PROBES_ACROSS).points

    def draw(self, frames: range, rng: Generator) -> Callable[[slice], Bodies]:
        """A function that paints some of the frames, since all at once would fill the memory."""
        prior, kind = self._prior, self._prior.parameterisation
        theta = draw_prior(prior, len(frames), rng)
        variables = prior_variables(prior, theta, self._probes)
        pixels = np.ascontiguousarray(kind.field_at(prior.basis, variables, self._points).T)
        labels = _labels(pixels, background := variables["background"], self._factor)

        def paint(part: slice) -> Bodies:
            cells = (self._to_cells @ kind.conductivity(theta[part]).T).T
            contacts = [self._contacts] * len(cells)
            return Bodies(cells, pixels[part], background[part], labels[part], contacts)

        return paint


class OwnBodies:
    """One phantom for all frames, or whatever a function makes for each. See `PriorBodies`."""

    def __init__(
        self, rig: SimulatedRig, points: Array, bodies: PhantomLike | MakeBody, factor: float
    ):
        self._rig, self._points, self._factor = rig, points, factor
        self._source = bodies if callable(bodies) else self._painted(bodies)

    def draw(self, frames: range, rng: Generator) -> Callable[[slice], Bodies]:
        """A function that paints some of the frames."""
        seeded, source = list(zip(frames, rng.spawn(len(frames)), strict=True)), self._source

        def paint(part: slice) -> Bodies:
            each = [self._painted(source(*x)) if callable(source) else source for x in seeded[part]]
            *arrays, contacts = zip(*each, strict=True)
            return Bodies._make([*map(np.concatenate, arrays), [one for (one,) in contacts]])

        return paint

    def _painted(self, body: PhantomLike | Field) -> Bodies:
        phantom: Phantom | None = None
        field = body if callable(body) else (phantom := as_phantom(body)).conductivity
        pixels = field_values(field, self._points)[None]
        if np.iscomplexobj(pixels):
            raise InputError("batches are of real conductivities, so they take no permittivity")
        background = np.array([phantom.background]) if phantom else background_of(pixels)
        labels = _labels(pixels, background, 1.0 if phantom else self._factor)
        cells = on_cells(field, self._rig.fine)[None]
        return Bodies(cells, pixels, background, labels, [self._rig.stated_contacts(phantom)])


def _labels(pixels: Array, background: Array, factor: float) -> Array:
    level = background[:, None]
    return (pixels < level / factor) + np.uint8(2) * (pixels > level * factor)
