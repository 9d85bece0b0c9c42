"""What paints objects onto the cells of a mesh, alike in 2D and 3D."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.geometry.mesh import Mesh


class Occupants(NamedTuple):
    """The objects of a batch of bodies, row by row."""

    row: Indices
    slot: Indices
    kind: Array  # −1 resistive, 1 conductive
    parameters: Array  # (object, PARAMETERS)


class Scene(ABC):
    """A batch of objects on a mesh. Gradients are by their parameters, (object, PARAMETERS)."""

    objects: Occupants
    log_contrasts: Array  # (object,) negative if resistive

    @property
    @abstractmethod
    def outlines(self) -> Array:
        """(object, point, d) in m."""

    @property
    def clipped_outlines(self) -> Array:
        """The same without any parts beyond the wall, if they can be told so."""
        return self.outlines

    @property
    def hosts(self) -> Indices:
        """(object,): the index of the object that holds it, or −1. Their contrasts multiply."""
        return np.full(len(self.objects.row), -1)

    @property
    @abstractmethod
    def crowding(self) -> Array:
        """Residuals (object, ...) that are zero unless objects overlap or leave the body."""

    def penalties(self, rows: int) -> Array:
        """What `crowding` takes from the log density of each of so many bodies."""
        return np.bincount(self.objects.row, np.sum(self.crowding**2, axis=1), rows) / 2

    @abstractmethod
    def crowding_gradient(self) -> Array:
        """That of half the sum of the squares of `crowding`."""

    @abstractmethod
    def conductivity(self, background: Array) -> Array:
        """(batch, cell), in backgrounds (batch,)."""

    @abstractmethod
    def pullback(self, by_log: Array) -> Array:
        """From a gradient by log σ (batch, cell)."""


class Painter(ABC):
    """Blurs edges over about a cell. `settings` are those of `conformal.series`."""

    place: tuple[int, ...]  # the parameters of an object's centre
    # How sharp an edge, and how sure a place, can be on the mesh, as shares of `unit`.
    edge_error: float
    place_error: float

    def __init__(self, mesh: Mesh, settings: Array):
        self.mesh, self.settings = mesh, settings
        self.centre, self.unit = mesh.centre, mesh.width / 2
        self.reach = np.full(mesh.dimension, self.unit)  # of a centre from the middle, in m
        self.vagueness = np.ones(mesh.dimension)  # radii along each axis that set two places apart

    @abstractmethod
    def scene(self, objects: Occupants) -> Scene:
        """The objects on this mesh."""

    @abstractmethod
    def sharpened(self) -> tuple[Mesh, Self]:
        """A mesh and a painter with far less blur."""
