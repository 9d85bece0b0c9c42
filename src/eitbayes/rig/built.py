"""The body as it was built, as far as its readings tell, and what stays unsure of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from eitbayes.arrays import Array
from eitbayes.forward.resistance import ResistanceMap
from eitbayes.forward.shape_slopes import ShapeSlopes
from eitbayes.forward.size import best_order
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.error_term import FIXED, ErrorTerm, Level, Linearisation
from eitbayes.model.predictor import Predictor
from eitbayes.rig.flat_shape import LEVELS, FlatShape

# Broad patches of log conductivity, so that an uneven reference is not taken for a deformed one.
_UNEVEN, _NOTABLY_UNEVEN = Level(0.001, 0.01, 1.0), 0.05
_PATCHES_ACROSS, _PATCH_REACH = 7, 0.15  # the second as a share of the width
# A shift below this share of the width, or a tilt below twice it, acts linearly enough.
_LINEAR = 0.005
_HALVINGS = 4
_IMPLAUSIBLE = 4.0  # standard deviations
_ODD = Level(0.01, 0.3, 1.0)  # One electrode may have slid much farther than the rest.
_POWERS = np.arange(1, 5)  # of the harmonic polynomial that stands for a motion of the inside
_SLOPES: WeakKeyDictionary[Linearisation, Array] = WeakKeyDictionary()  # which all terms share


def is_uneven(levels: Mapping[str, float]) -> bool:
    """Whether a fit with `prior_terms(uneven=True)` needed patches of more than a few per cent."""
    return levels["uneven reference"] > _NOTABLY_UNEVEN


@dataclass(frozen=True, eq=False)
class Geometry:
    """`mesh` is the stated one, deformed by some `amounts` of its `shape` if that may vary.

    Once readings have told them, the true amounts are Gaussian, with a `mean` and a `root`.
    """

    mesh: Mesh
    solver: ResistanceMap  # the most accurate for it
    shape: FlatShape | None
    amounts: Array
    mean: Array | None = None
    root: Array | None = None  # (amount, error)

    @classmethod
    def stated(cls, mesh: Mesh, may_vary: bool) -> "Geometry":
        """As it is drawn."""
        shape = FlatShape.of(mesh) if may_vary else None
        solver = ResistanceMap(mesh, order=best_order(mesh))
        return cls(mesh, solver, shape, np.zeros(shape.count if shape else 0))

    @property
    def drawing(self) -> Mesh:
        """The mesh as it was stated."""
        return self.shape.stated if self.shape else self.mesh

    @property
    def is_unfitted(self) -> bool:
        """Whether its shape may vary, and no readings have told it yet."""
        return self.shape is not None and self.mean is None

    @property
    def notes(self) -> list[str]:
        """How the body differs from its drawing, if by more than a well-built one would."""
        if self.mesh is self.drawing or not (names := self._beyond(lambda level: level.least)):
            return []
        gaps = np.linalg.norm(self.mesh.electrode_centres - self.drawing.electrode_centres, axis=1)
        widths = np.abs(self.mesh.electrode_areas / self.drawing.electrode_areas - 1).max()
        tilt = np.linalg.norm(self.mesh.depth_slope) * self.mesh.width / 2
        found = [
            f"electrode {gaps.argmax() + 1} is farthest off, by {1e3 * gaps.max():.1f} mm",
            *[f"widths differ by up to {widths:.0%}"] * bool(round(widths, 2)),
            *["a structure's place or size differs"] * any("structure" in name for name in names),
            *[f"the depth varies by ±{tilt:.0%}"] * bool(round(tilt, 2)),
        ]
        return [f"The readings show another body than stated, now modelled: {'; '.join(found)}."]

    @property
    def faults(self) -> list[str]:
        """What is too far from the drawing to be a flaw of building, and so is a wrong set-up."""
        return [
            f"Only a body far from the stated one explains the readings: check the {name}."
            for name in self._beyond(lambda level: level.greatest)
        ]

    def _beyond(self, spread: Callable[[Level], float]) -> list[str]:
        """The groups with an amount that is implausible, were this their standard deviation."""
        if self.shape is None or self.mean is None:
            return []
        return [
            name
            for name, group in self.shape.groups.items()
            if np.abs(self.mean[group]).max() > _IMPLAUSIBLE * spread(LEVELS[name])
        ]

    def prior_terms(self, uneven: bool) -> list[ErrorTerm]:
        """For each group of amounts, which the prior centres on the drawing, not on `mesh`."""
        assert self.shape is not None
        every = np.eye(self.shape.count + len(self._patches))
        terms: list[ErrorTerm] = [
            _Deformation(
                name, self, every[:, group], -every[:, group] @ self.amounts[group], LEVELS[name]
            )
            for name, group in self.shape.groups.items()
        ]
        if self.mean is not None:
            slides = self.shape.groups["electrode places"]
            farthest = every[:, slides][:, [np.abs(self.mean[slides]).argmax()]]
            terms.append(_Deformation("misplaced electrode", self, farthest, 0 * every[0], _ODD))
        patches = _Deformation(
            "uneven reference", self, every[:, self.shape.count :], 0 * every[0], _UNEVEN
        )
        return terms + [patches] * uneven

    def told(self, terms: Sequence[ErrorTerm], mean: Array, root: Array) -> "Geometry":
        """Given the `mean` and `root` of what multiplies the columns of its `prior_terms`."""
        spread = np.hstack([each.spread for each in terms if isinstance(each, _Deformation)])
        spread = spread[: len(self.amounts)]
        return replace(self, mean=spread @ mean, root=spread @ root)

    def remaining_terms(self, reference: Array | float = 0.0) -> list[ErrorTerm]:
        """What stays unsure of the amounts. In a change, the `reference`'s part cancels."""
        if self.root is None or self.mean is None:
            return []
        every = np.eye(len(self.mean) + len(self._patches), len(self.mean))
        spread, centre = every @ self.root, every @ (self.mean - self.amounts)
        return [_Deformation("shape", self, spread, centre, FIXED, reference)]

    def slopes(self, predictor: Predictor, theta: Array) -> Array:
        """Of the resistance (packed, amount) of one θ, and then by the patches."""
        sigma, contacts, scale = (each[0] for each in predictor.body(theta[None]))
        return scale * self._slopes(predictor.to_cells @ sigma, contacts)

    def moved(self) -> "Geometry":
        """Drawn at its `mean`, or as near as no cell is crushed. Itself, if it is near already."""
        assert self.shape is not None and self.mean is not None  # noqa: PT018
        step, (motions, deepening) = self.mean - self.amounts, self._motions
        shift = np.linalg.norm(np.tensordot(step, motions, 1), axis=1).max() / self.mesh.width
        if max(shift, np.abs(step @ deepening).max() / 2) > _LINEAR:
            for amounts in self.amounts + 0.5 ** np.arange(_HALVINGS)[:, None] * step:
                if mesh := self.shape.mesh(amounts):
                    solver = ResistanceMap(mesh, order=best_order(mesh))
                    return replace(self, mesh=mesh, solver=solver, amounts=amounts)
        return self

    def placement(self, count: int) -> Callable[[Array], Array]:
        """A map from places (draw, ..., 2) on the mesh to those in `count` draws of the true body.

        A conformal motion moves objects and changes no reading, so only this can allow for it.
        """
        assert self.root is not None and self.mean is not None  # noqa: PT018
        white = np.random.default_rng(0).standard_normal((count, self.root.shape[1]))
        mesh, motions = self.mesh, self._motions[0][:, self.mesh.cells].mean(axis=2) @ [1, 1j]

        def powers(places: Array) -> Array:
            rising = ((places - mesh.centre) @ [1, 1j] / (mesh.width / 2))[..., None] ** _POWERS
            return np.concatenate([np.ones_like(rising[..., :1]), rising, rising.conj()], axis=-1)

        weights = np.sqrt(mesh.measures(mesh.cells))[:, None]
        fitted = np.linalg.lstsq(weights * powers(mesh.cell_centres), weights * motions.T)[0]
        coefficients = (self.mean - self.amounts + white @ self.root.T) @ fitted.T

        def place(places: Array) -> Array:
            shifts = np.einsum("d...p,dp->d...", powers(places), coefficients)
            return (places + np.stack([shifts.real, shifts.imag], axis=-1)).astype(places.dtype)

        return place

    @cached_property
    def _motions(self) -> tuple[Array, Array]:
        assert self.shape is not None
        return self.shape.motions(self.amounts)

    @cached_property
    def _patches(self) -> Array:
        gaps = cdist(Grid(self.mesh, _PATCHES_ACROSS).points, self.mesh.nodes)
        return np.exp(-((gaps / (_PATCH_REACH * self.mesh.width)) ** 2))

    @cached_property
    def _slopes(self) -> ShapeSlopes:
        (motions, deepening), coarse = self._motions, self.mesh.coarse
        kept = KDTree(self.mesh.nodes).query(coarse.nodes)[1]
        motions = np.pad(motions[:, kept], ((0, len(self._patches)), (0, 0), (0, 0)))
        return ShapeSlopes(coarse, motions, np.vstack([deepening, self._patches])[:, kept])


@dataclass(frozen=True, eq=False)
class _Deformation(ErrorTerm):
    """The true amounts less the mesh's are `centre`, plus `spread` times standard normal errors."""

    name: str
    geometry: Geometry
    spread: Array
    centre: Array
    level: Level
    reference: Array | float = 0.0  # its slopes
    is_reciprocal = is_fitted = True

    def mean(self, linearisation: Linearisation) -> Array:
        return self._seen(linearisation) @ self.centre

    def columns(self, linearisation: Linearisation) -> Array:
        return self._seen(linearisation) @ self.spread

    def _seen(self, body: Linearisation) -> Array:
        if body not in _SLOPES:
            _SLOPES[body] = self.geometry.slopes(body.predictor, body.tangent.theta)
        return body.readout.projection @ (_SLOPES[body] - self.reference)
