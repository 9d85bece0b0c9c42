"""An error term: one way in which readings differ from the model, small enough to be linear."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from eitbayes.arrays import Array
from eitbayes.forward.network import Network, network_of
from eitbayes.geometry.basis import Basis
from eitbayes.linalg.dense import gram_matrix
from eitbayes.model.readout import Readout

if TYPE_CHECKING:
    from eitbayes.model.predictor import Predictor, Tangent


class Level(NamedTuple):
    """The prior of a term's size: flat in its log between two bounds. Its fit starts at `first`."""

    least: float
    first: float
    greatest: float


FIXED = Level(1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The model about the best body so far, on which an error may depend."""

    readout: Readout
    predictor: "Predictor"
    tangent: "Tangent"
    resistance: Array  # (packed,) in Ω, free of the mesh's error
    reference: Array | None  # the same of the reference, if there is one

    @property
    def voltages(self) -> Array:
        """The body's readings (reading,) in V, pattern by pattern and without the unused ones."""
        return self.readout.read(self.resistance)

    @cached_property
    def network(self) -> Network:
        """The body as resistors between its electrodes."""
        return network_of(self.resistance)

    @cached_property
    def reference_network(self) -> Network:
        """The same of the reference."""
        assert self.reference is not None
        return network_of(self.reference)


class ErrorTerm:
    """A Gaussian error in the readings or, if there is a reference, in their change.

    A subclass gives `columns` or `covariance`. That covariance is multiplied by the square of a
    level, which is fitted within the bounds of `level`.
    """

    name: str
    level: Level = FIXED
    # Whether a body could have caused it. It is then stated for the independent readings alone.
    is_reciprocal = False
    # Whether it stands for unknowns that the prediction already has at their best. It then widens
    # the posterior, but is no misfit.
    is_fitted = False

    def mean(self, linearisation: Linearisation) -> Array | float:
        """(reading,) in V."""
        return 0.0

    def columns(self, linearisation: Linearisation) -> Array:
        """(reading, error) in V: what each of some independent, standard normal errors adds."""
        raise NotImplementedError

    def covariance(self, linearisation: Linearisation) -> Array:
        """(reading, reading) in V²."""
        return gram_matrix(self.columns(linearisation).T)


@dataclass(frozen=True)
class ResistanceError(ErrorTerm):
    """An error in the resistance matrix, of which `shapes` gives the columns (packed, error)."""

    name: str
    shapes: Callable[[Linearisation], Array]
    level: Level = FIXED
    is_reciprocal = True

    def columns(self, linearisation: Linearisation) -> Array:
        """What the independent readings see of the shapes."""
        return linearisation.readout.projection @ self.shapes(linearisation)


class BodyError(ErrorTerm):
    """A small change of log σ that the prior's θ lacks. The draws get it back, on its `basis`."""

    is_reciprocal = True

    @property
    def basis(self) -> Basis:
        """Functions that resolve its shapes."""
        raise NotImplementedError

    def shapes(self, points: Array) -> Array:
        """(error, point): what each standard normal error adds to log σ at points in m."""
        raise NotImplementedError

    def columns(self, linearisation: Linearisation) -> Array:
        """What the independent readings see of the shapes."""
        shapes = self.shapes(linearisation.predictor.prior.basis.points)
        return linearisation.readout.projection @ (shapes @ linearisation.tangent.by_log).T
