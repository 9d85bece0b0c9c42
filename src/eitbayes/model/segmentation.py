"""Objects in a field: connected regions that are resistive or conductive."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.grid import Grid
from eitbayes.geometry.mesh import Mesh
from eitbayes.model.objects import KINDS, LISTED, Object

_NOT_BACKGROUND = 2.5  # a factor
# An object must hold a block of 3 × 3 of these pixels, a sixteenth of the body across.
# Anything narrower is a ripple, far below what the electrodes resolve.
_PIXELS = (48, 28)
# A smooth field overshoots beside a strong object. Within this share of the body's width, an
# object of the other kind must also reach this share of its log contrast.
_ECHO_REACH = {2: 0.3, 3: 0.55}  # by dimension: in 3D the field is smoother
_ECHO_SHARE = 0.25


def background_of(values: Array, usual: float | None = None) -> Array:
    """The median of each row (draw, point), leaving out strong objects.

    An object may fill most of the body, so a `usual` value leads, if a tenth of it is near that.
    """
    ordered, rows = np.sort(values, axis=1), np.arange(len(values))
    median = ordered[:, ordered.shape[1] // 2]
    if (
        usual
        and np.mean((values > usual / _NOT_BACKGROUND) & (values < usual * _NOT_BACKGROUND)) > 0.1
    ):
        median = ordered[rows, np.minimum((ordered < usual).sum(axis=1), ordered.shape[1] - 1)]
    for _ in range(2):
        first = (ordered < median[:, None] / _NOT_BACKGROUND).sum(axis=1)
        stop = (ordered <= median[:, None] * _NOT_BACKGROUND).sum(axis=1)
        median = ordered[rows, (first + stop) // 2]
    return median


def uphill(points: Array, height: Array) -> Indices:
    """The peak (P,) that steepest ascent reaches from each point (P, d) of a square grid."""
    tree = KDTree(points)
    gaps, near = tree.query(points, 3 ** points.shape[1])
    touching = gaps < 1.01 * np.sqrt(points.shape[1]) * gaps[:, 1].min()
    tops = near[range(len(near)), np.where(touching, height[near], -np.inf).argmax(axis=1)]
    while (tops[tops] != tops).any():
        tops = tops[tops]
    return tops


def segment(
    mesh: Mesh, basis: Basis, conductivity: Array, background: Array, factor: float
) -> list[Object]:
    """The objects in draws (draw, coefficient) that differ from `background` (draw,) by `factor`.

    An object's probability is the share of the draws in which it covers its surest block.
    """
    grid = Grid(mesh, _PIXELS)
    relative = (conductivity / background[:, None]).astype(np.float32)
    field = (basis.at(grid.points).astype(np.float32) @ relative.T).T
    log_ratio = grid.image(np.log(field), outside=0.0)
    return [
        found
        for kind, sign in KINDS.items()
        for found in _of_kind(kind, sign * log_ratio, float(np.log(factor)), grid)
    ]


def _of_kind(kind: str, contrast: Array, threshold: float, grid: Grid) -> list[Object]:
    """`contrast` (draw, ...) is an image that is above `threshold` where a draw is of this kind."""
    axes = contrast.ndim - 1
    reach = round(_ECHO_REACH[axes] * contrast.shape[-1])
    within_a_draw = np.zeros((3,) * contrast.ndim, dtype=bool)
    within_a_draw[1] = ndimage.generate_binary_structure(axes, 1)
    echo = _ECHO_SHARE * ndimage.maximum_filter(-contrast.mean(axis=0), 2 * reach + 1)
    probability = _block_centres(contrast > np.maximum(threshold, echo)).mean(axis=0)
    cores, count = ndimage.label(probability >= LISTED, np.ones((3,) * axes))
    if count == 0:
        return []
    cores, count = _parted(cores, count, np.tanh(contrast.mean(axis=0) / 2))
    # Where a draw joins two objects, each keeps the part that is nearer to it.
    nearest = ndimage.distance_transform_edt(
        cores == 0, return_distances=False, return_indices=True
    )
    territory = cores[tuple(nearest)]
    found = []
    for number in range(1, count + 1):
        core = cores == number
        regions, total = ndimage.label(
            (contrast > threshold) & (territory == number), within_a_draw
        )
        touches_core = np.zeros(total + 1, dtype=bool)
        touches_core[regions[:, core]] = True
        touches_core[0] = False
        member = touches_core[regions[:, grid.inside]]
        # Weighting by contrast keeps faint fringes from pulling the centre.
        weight = (contrast[:, grid.inside] - threshold) * member
        with np.errstate(invalid="ignore"):
            centre = weight @ grid.points.astype(weight.dtype) / weight.sum(axis=1, keepdims=True)
        size = member.sum(axis=1) * grid.pixel_size
        surest = float(probability[core].max())
        found.append(Object(kind, surest, centre.astype(float), size, blurred=True))
    return found


def _parted(cores: Indices, count: int, height: Array) -> tuple[Indices, int]:
    """Two peaks of polarisability are two objects if the saddle is below half of the lower."""
    peaks = height >= ndimage.maximum_filter(height, 3)
    for at in zip(*np.nonzero(peaks & (cores > 0)), strict=True):
        whole = cores == cores[at]
        parts = ndimage.label(whole & (height > height[at] / 2), np.ones((3,) * height.ndim))[0]
        if height[parts == parts[at]].max() <= height[at] < height[whole].max():
            places = np.argwhere(whole)
            tops = places[uphill(places.astype(float), height[whole])]
            count += 1
            cores[tuple(places[parts[tuple(tops.T)] == parts[at]].T)] = count
    return cores, count


def _block_centres(mask: Mask) -> Mask:
    """The pixels of images (draw, ...) whose whole block, 3 along each axis, is in `mask`."""
    for axis in range(1, mask.ndim):
        along = mask.swapaxes(0, axis)
        mask = (along[:-2] & along[1:-1] & along[2:]).swapaxes(0, axis)
    return np.pad(mask, [(0, 0)] + [(1, 1)] * (mask.ndim - 1))
