"""Polygons and balls."""

import numpy as np

from eitbayes.arrays import Array, Mask


def regular_polygon(count: int) -> Array:
    """Corners (count, 2) on the unit circle."""
    return np.exp(2j * np.pi * np.arange(count) / count).view(float).reshape(-1, 2)


def inside_polygon(corners: Array, points: Array) -> Mask:
    """Which points (P, 2) lie within the corners (C, 2)."""
    return enclosed(np.stack([corners, np.roll(corners, 1, axis=0)], axis=1), points)


def enclosed(edges: Array, points: Array) -> Mask:
    """Which points (P, 2) have an odd number of the edges (E, end, 2) to their right."""
    x, y = points.T
    inside = np.zeros(len(points), dtype=bool)
    for (x0, y0), (x1, y1) in edges:
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside


def crosses_itself(corners: Array) -> bool:
    """Whether any two edges between the corners (C, 2) cross."""
    start = corners @ [1, 1j]
    edge = np.roll(start, -1) - start
    # The side of each edge on which each corner lies.
    side = (edge.conj()[:, None] * (start - start[:, None])).imag
    straddles = side * np.roll(side, -1, axis=1) < -1e-12 * np.abs(side).max() ** 2
    return bool((straddles & straddles.T).any())


def ball(radius: Array | float, dimension: int) -> Array:
    """The area of a disc, or the volume of a sphere."""
    return np.pi * (dimension + 1) / 3 * np.power(radius, dimension)


def ball_radius(size: Array | float, dimension: int) -> Array:
    """The inverse of `ball`."""
    return np.power(size / ball(1.0, dimension), 1 / dimension)
