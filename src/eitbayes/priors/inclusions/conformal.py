"""Closed outlines in the plane, and how much of a blurred point they enclose.

An outline is the image of the unit circle under z = centre + radius · (ζ + Σ e_n ζ^(1−n) / (1−n)),
where Σ e_n ζ^−n = exp(Σ b_k ζ^−k). The b_k are the Fourier series of its tangent's angle, so it
has no cusps, and it may be concave. The readings are nearly linear in the first few e_n and hardly
see the rest, which keeps the posterior close to a Gaussian.

A traced outline is (4, points): x, y, and the tangent times the step over 2π, in blur widths.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtri

from eitbayes.arrays import Array, Indices
from eitbayes.compiled import compiled, inlined, vectorised

ORDERS = 8  # of b, from the second on
TERMS = 20  # of the series: the centre, the radius, then the e_n
# An object's standard normal parameters: two of place, size, contrast, bays, two for each order,
# and one that says whether it is hollow.
SIZE, CONTRAST, BAYS, SHAPE = 2, 3, 4, 5
HOLLOW = SHAPE + 2 * ORDERS
PARAMETERS = HOLLOW + 1
DESCRIBED = 2 * TERMS + 2

LOG_CONTRASTS = (0.095, 6.9)  # from a ratio of 1.1 to one of 1000
# About half of all objects are solid, like plastic and metal, and half weak, like agar. One that
# the readings hardly see is more likely weak than tiny. So a Gaussian grade has this mean, and
# these weights of the parameters for contrast and for size.
_GRADE = (0.75, 0.9, 0.45)
# The scale of b_k where all lower orders are zero. Round objects are common, so higher orders
# inherit their scale from the lower ones, and a stretch gives each order heavy tails.
_LEAST_SCALES = np.array([0.13, 0.095, 0.1, 0.05, 0.035, 0.025, 0.02, 0.016])
_STIFFENING = 2.5
_LARGEST = (0.8, 1.4)  # of b_2 and of the rest: far larger ones make the outline cross itself
_INHERITED = 0.4
_STRETCHES = np.array([0.3, 0.8, 0.8, 0.3, 0.3, 0.3, 0.3, 0.3])
# The series runs fast through a bay, which the readings hardly see, and leaves it too shallow.
# From this speed on, the outline is moved inwards by an unknown depth, up to this many radii.
_BAY_SPEED, _DEEPEST, _BAY_ORDERS = 1.25, 1.4, 8
_GAP_WEIGHT = 4  # Other objects count this often, which keeps a gap that the mesh can show.
_WHISKER_WEIGHT = 6  # An outline with nothing inside it is a whisker, or has crossed itself.
_STEP = 1e-7
# A winding number this near to 0 or 1 is only the error of the sum. A rounded corner follows.
_SNAP, _ROUNDED = 0.03, 0.1
_SLOPE = 1 / (1 - 2 * _SNAP - _ROUNDED)


@cache
def waves(points: int) -> Array:
    """The map (2 · TERMS, 4 · points) from a series to its traced outline."""
    powers = np.r_[0, 1, -np.arange(1, TERMS - 1)][:, None]
    place = np.exp(2j * np.pi * powers * np.arange(points) / points)
    both = np.stack([place, 1j * powers * place / points], axis=1)
    by_part = np.stack([both, 1j * both], axis=1)
    return np.stack([by_part.real, by_part.imag], axis=3).reshape(2 * TERMS, -1)


@cache
def smoothing(points: int) -> Array:
    """The map (points, 2 · points) from values round an outline to smooth ones, then tangents."""
    orders = np.arange(points // 2 + 1)
    waves = np.fft.rfft(np.eye(points)) * np.exp(-((orders / _BAY_ORDERS) ** 2))
    return np.hstack([np.fft.irfft(each, points) for each in (waves, 1j * orders / points * waves)])


@inlined
def log_contrast(parameters: Array, coupling: float) -> float:
    """The log of the ratio between an object's conductivity and the background's, unsigned."""
    low, high = LOG_CONTRASTS
    grade = _GRADE[0] + _GRADE[1] * parameters[CONTRAST] + _GRADE[2] * coupling * parameters[SIZE]
    return low * (high / low) ** ((1 + math.erf(grade / math.sqrt(2))) / 2)


def contrast_parameter(wanted: float, size: float, coupling: float) -> float:
    """The inverse of `log_contrast`, short of its very ends."""
    low, high = np.log(LOG_CONTRASTS)
    grade = ndtri(np.clip((np.log(wanted) - low) / (high - low), 0.1, 0.9))
    return (grade - _GRADE[0] - _GRADE[2] * coupling * size) / _GRADE[1]


@inlined
def _turning(parameters: Array, turning: Array) -> float:
    """Set turning[k] = k b_k, and give how slender the object is, from 0 for a round one to 1."""
    inherited, slender, squash, mirror, ellipse = 0.0, 0.0, 0j, 0j, 0j
    for k in range(2, ORDERS + 2):
        x, y = parameters[SHAPE + 2 * k - 4], parameters[SHAPE + 2 * k - 3]
        scale = math.sqrt(_LEAST_SCALES[k - 2] ** 2 + _INHERITED * inherited / k**2)
        b = complex(x, y) * (scale * math.sqrt(1 + _STRETCHES[k - 2] * (x * x + y * y)))
        size = b.real**2 + b.imag**2
        inherited += size / (1 + size)
        b *= 1 / math.sqrt(1 + size / _LARGEST[int(k > 2)] ** 2)
        if k == 2:
            slender, squash, ellipse = math.sqrt(b.real**2 + b.imag**2), -b, -b
            mirror = squash * squash * (1 / (slender**2 + 1e-12))
        else:
            # A slender object bends freely, but its thickness varies only in proportion.
            mirror *= squash * (1 / (slender + 1e-12))
            b -= (b + mirror * b.conjugate()) * (math.tanh(_STIFFENING * slender**2) / 2)
            if k % 2 == 0:  # These make an ellipse of what would be a dumbbell.
                ellipse *= squash
                b -= ellipse * (2 / k)
        turning[k] = k * b
    return slender


@inlined
def _expand(turning: Array, terms: Array) -> float:
    """Set the e_n from the k b_k, and give the share of the circle's area that is lost."""
    terms[0], terms[1], lost = 1.0, 0.0, 0.0
    for n in range(2, TERMS):
        total = 0j
        for k in range(2, min(n, ORDERS + 1) + 1):
            total += turning[k] * terms[n - k]
        terms[n] = total * (1.0 / n)
        lost += (terms[n].real ** 2 + terms[n].imag ** 2) / (n - 1)
    return lost


@inlined
def _radius(parameters: Array, settings: Array, lost: float) -> float:
    """The size parameter sets the strength, which is what the readings see best."""
    _, typical, spread, coupling = settings
    polarisability = math.tanh(log_contrast(parameters, coupling) / 2)
    lost = 0.85 * math.tanh(lost / 0.85)
    strength = polarisability * (1 - lost) / (1 - polarisability**2 * lost)
    share = coupling * strength + (1 - coupling) * (1 - lost)
    return typical * math.exp(spread * parameters[SIZE]) / math.sqrt(share)


@inlined
def _bay_depth(parameters: Array, slender: float) -> float:
    """A slender object has no room for bays. Most objects are convex, so most bays are shallow."""
    share = (1 + math.erf(parameters[BAYS] / math.sqrt(2))) / 2
    return _DEEPEST * (1 - slender**2) ** 4 * share**3


@vectorised
def _series(parameters: Array, settings: Array, scratch: Array, out: Array) -> None:
    slender, terms = _turning(parameters, scratch[0]), scratch[1]
    radius = _radius(parameters, settings, _expand(scratch[0], terms))
    for axis in range(2):
        out[axis] = settings[0] * math.erf(parameters[axis] / math.sqrt(2))
    out[2], out[3] = radius, 0.0
    for n in range(2, TERMS):
        scale = radius / (1 - n)
        out[2 * n], out[2 * n + 1] = terms[n].real * scale, terms[n].imag * scale
    out[2 * TERMS] = _bay_depth(parameters, slender)
    out[2 * TERMS + 1] = log_contrast(parameters, settings[3])


@compiled
def series(objects: Array, settings: Array, scratch: Array, out: Array) -> None:
    """Each object's series, then its bays' depth and its log contrast: (objects, DESCRIBED).

    `settings` are half the body's width, the typical radius, the spread of its log, and 1 if a
    weak object is expected to be larger, or else 0. `scratch` is complex, (2, TERMS).
    """
    for index in range(len(objects)):
        _series(objects[index], settings, scratch, out[index])


@compiled
def series_reverse(
    objects: Array, settings: Array, scratch: Array, by_described: Array, out: Array
) -> None:
    """From a gradient by what `series` gives, set that by the parameters. `scratch` is (4, TERMS).

    The derivative of e_n by b_k is e_(n−k). The cheap steps before that are differenced.
    """
    turning, terms, by_turning, moved = scratch[0], scratch[1], scratch[2], scratch[3]
    for index in range(len(objects)):
        parameters, seeds = objects[index], by_described[index]
        slender = _turning(parameters, turning)
        lost = _expand(turning, terms)
        radius, by_radius = _radius(parameters, settings, lost), seeds[2]
        for n in range(2, TERMS):
            by_radius += (seeds[2 * n] * terms[n].real + seeds[2 * n + 1] * terms[n].imag) / (1 - n)
        by_lost = by_radius * (_radius(parameters, settings, lost + _STEP) - radius) / _STEP
        for k in range(2, ORDERS + 2):
            by_turning[k] = 0
            for n in range(k, TERMS):
                by_term = complex(seeds[2 * n], seeds[2 * n + 1]) * radius - 2 * by_lost * terms[n]
                by_turning[k] += by_term * terms[n - k].conjugate() * (1 / (k * (1 - n)))
        depth, contrast = _bay_depth(parameters, slender), log_contrast(parameters, settings[3])
        for at in range(2, HOLLOW):
            value, change, now = parameters[at], 0.0, slender
            parameters[at] = value + _STEP
            if at < BAYS:
                change = by_radius * (_radius(parameters, settings, lost) - radius)
                change += seeds[-1] * (log_contrast(parameters, settings[3]) - contrast)
            elif at >= SHAPE:
                now = _turning(parameters, moved)
                for k in range(2, ORDERS + 2):
                    change += (by_turning[k].conjugate() * (moved[k] - turning[k])).real
            if BAYS <= at < SHAPE + 2:
                change += seeds[-2] * (_bay_depth(parameters, now) - depth)
            parameters[at], out[index, at] = value, change / _STEP
        for axis in range(2):
            density = math.sqrt(2 / math.pi) * math.exp(-(parameters[axis] ** 2) / 2)
            out[index, axis] = seeds[axis] * settings[0] * density


@inlined
def _bay(speed: float) -> tuple[float, float]:
    """How far a point moves inwards for each unit of depth and of speed, and the derivative."""
    over = max(speed - _BAY_SPEED, 0.0)
    if over == 0:
        return 0.0, 0.0
    reach = over**2 / ((over + 0.5) * speed)
    return reach, reach * (2 / over - 1 / (over + 0.5) - 1 / speed)


@compiled
def deepen(described: Array, traced: Array, moves: Array) -> None:
    """The `moves` (objects, 2, points) that deepen the bays of outlines traced in series' units."""
    count = traced.shape[2]
    for index in range(len(traced)):
        for point in range(count):
            x, y = traced[index, 2, point], traced[index, 3, point]
            reach = _bay(count * math.sqrt(x * x + y * y) / described[index, 2])[0]
            reach *= count * described[index, 2 * TERMS]
            moves[index, 0, point], moves[index, 1, point] = -reach * y, reach * x


@compiled
def deepen_reverse(
    described: Array, traced: Array, by_moves: Array, by_traced: Array, by_described: Array
) -> None:
    """From a gradient by the moves, add those by the tangents, the radius and the depth."""
    count = traced.shape[2]
    for index in range(len(traced)):
        radius, depth = described[index, 2], count * described[index, 2 * TERMS]
        for point in range(count):
            x, y = traced[index, 2, point], traced[index, 3, point]
            speed = count * math.sqrt(x * x + y * y) / radius
            reach, slope = _bay(speed)
            by_x, by_y = by_moves[index, 0, point], by_moves[index, 1, point]
            by_log_speed = (by_y * x - by_x * y) * depth * slope * speed
            by_described[index, 2] -= by_log_speed / radius
            by_described[index, 2 * TERMS] += (by_y * x - by_x * y) * count * reach
            by_traced[index, 2, point] += depth * reach * by_y + by_log_speed * x / (x * x + y * y)
            by_traced[index, 3, point] += by_log_speed * y / (x * x + y * y) - depth * reach * by_x


@vectorised
def enclosed(outline: Array, x: float, y: float) -> float:
    """The winding number at a point, averaged over a disc of radius 1 with the weight (1 − ρ²)²."""
    total = 0.0
    for point in range(outline.shape[1]):
        across, up = outline[0, point] - x, outline[1, point] - y
        squared = across * across + up * up
        near = min(squared, 1.0)
        weight = (3 + near * (near - 3)) / max(squared, 1.0)
        total += weight * (across * outline[3, point] - up * outline[2, point])
    return total


@vectorised
def enclosed_reverse(
    outline: Array, x: float, y: float, seed: float, by_outline: Array
) -> tuple[float, float]:
    """Add `seed` times the gradient of `enclosed` to `by_outline`, and give that by x and y."""
    by_x = by_y = 0.0
    for point in range(outline.shape[1]):
        across, up = outline[0, point] - x, outline[1, point] - y
        squared = across * across + up * up
        near, far = min(squared, 1.0), 1 / max(squared, 1.0)
        weight = seed * (3 + near * (near - 3)) * far
        cross = across * outline[3, point] - up * outline[2, point]
        radial = 2 * seed * (2 * near - 3) * far * far * cross
        by_across = radial * across + weight * outline[3, point]
        by_up = radial * up - weight * outline[2, point]
        by_outline[0, point] += by_across
        by_outline[1, point] += by_up
        by_outline[2, point] -= weight * up
        by_outline[3, point] += weight * across
        by_x, by_y = by_x - by_across, by_y - by_up
    return by_x, by_y


@inlined
def _box(outline: Array) -> tuple[float, float, float, float]:
    """Beyond this, nothing is enclosed: the least and greatest x, then y."""
    left, right, bottom, top = np.inf, -np.inf, np.inf, -np.inf
    for point in range(outline.shape[1]):
        left, right = min(left, outline[0, point]), max(right, outline[0, point])
        bottom, top = min(bottom, outline[1, point]), max(top, outline[1, point])
    return left - 1, right + 1, bottom - 1, top + 1


@inlined
def _snapped(winding: float) -> float:
    inwards = max(0.5 - abs(winding - 0.5) - _SNAP, 0.0)
    rounded = min(inwards, _ROUNDED)
    share = _SLOPE * (rounded**2 / (2 * _ROUNDED) + inwards - rounded)
    return share if winding < 0.5 else 1 - share


@compiled
def cover(outlines: Array, places: Array, shares: Array, spans: Indices) -> None:
    """The share (outline, place), from 0 to 1, of `places` (2, place) in each outline.

    The places ascend along x, and only the shares within `spans` (outline, 2) are set.
    """
    for index in range(len(outlines)):
        outline = outlines[index]
        left, right, bottom, top = _box(outline)
        first = stop = 0
        for place in range(places.shape[1]):
            first, stop = first + (places[0, place] <= left), stop + (places[0, place] < right)
        spans[index, 0], spans[index, 1] = first, stop
        for place in range(first, stop):
            x, y, share = places[0, place], places[1, place], 0.0
            if (bottom < y) & (y < top):
                share = _snapped(enclosed(outline, x, y))
            shares[index, place] = share


@compiled
def blend(
    shares: Array, spans: Indices, cells: Indices, rows: Indices, contrasts: Array, sigma: Array
) -> None:
    """Put each object, of a signed log contrast, into its row of `sigma` (batch, cell).

    Current runs along an insulator and into a conductor, so the first blends conductivities and
    the second resistivities. An edge then acts where it lies, however it is blurred.
    """
    for index in range(len(shares)):
        depth, body = 1 - math.exp(-abs(contrasts[index])), sigma[rows[index]]
        for place in range(spans[index, 0], spans[index, 1]):
            factor = 1 - depth * shares[index, place]
            body[cells[place]] *= factor if contrasts[index] < 0 else 1 / factor


@compiled
def blend_reverse(
    outlines: Array, places: Array, shares: Array, spans: Indices, cells: Indices, rows: Indices,
    contrasts: Array, by_log: Array, by_outlines: Array, by_contrast: Array,
) -> None:  # fmt: skip
    """From a gradient by log σ (batch, cell), add those by the outlines and unsigned contrasts."""
    for index in range(len(shares)):
        remains = math.exp(-abs(contrasts[index]))
        for place in range(spans[index, 0], spans[index, 1]):
            share = shares[index, place]
            if share > 0:
                pull = math.copysign(1.0, contrasts[index]) * by_log[rows[index], cells[place]]
                pull /= 1 - (1 - remains) * share
                by_contrast[index] += pull * share * remains
                if share < 1:
                    rounding = min(math.sqrt(min(share, 1 - share) * 2 / (_SLOPE * _ROUNDED)), 1.0)
                    seed = pull * (1 - remains) * _SLOPE * rounding
                    x, y = places[0, place], places[1, place]
                    enclosed_reverse(outlines[index], x, y, seed, by_outlines[index])


@compiled
def find_hosts(outlines: Array, rows: Indices, radii: Array, hosts: Indices) -> None:
    """Set each object's host: a larger one that holds its middle, or else −1."""
    first = 0
    for index in range(len(outlines)):
        first = first if rows[first] == rows[index] else index
        hosts[index], x, y = -1, 0.0, 0.0
        for point in range(outlines.shape[2]):
            x, y = x + outlines[index, 0, point], y + outlines[index, 1, point]
        x, y = x / outlines.shape[2], y / outlines.shape[2]
        for other in range(first, len(outlines)):
            if rows[other] != rows[index]:
                break
            if radii[other] > radii[index] and enclosed(outlines[other], x, y) > 0.5:
                hosts[index] = other


@compiled
def crowd(
    outlines: Array, rows: Indices, hosts: Indices, wall: Array, slack: float, excess: Array,
    by_outlines: Array, by_wall: Array,
) -> None:  # fmt: skip
    """How far every other point of each outline is from lying half in matter and half in liquid.

    Matter is the objects of its row, and all beyond the `wall` or beyond its host. What passes the
    `slack` goes into `excess` (outline, points / 2): it means an overlap, or an outline that
    crosses itself. The gradient of half its sum of squares is added to `by_outlines` and `by_wall`.
    """
    first = 0
    for index in range(len(outlines)):
        first, host = first if rows[first] == rows[index] else index, hosts[index]
        left, right, bottom, top = _box(outlines[index])
        neighbours, near_wall = (
            0,
            enclosed(wall, outlines[index, 0, 0], outlines[index, 1, 0]) < 0.5,
        )
        for point in range(wall.shape[1]):
            x, y = wall[0, point], wall[1, point]
            near_wall |= (left < x) & (x < right) & (bottom < y) & (y < top)
        for other in range(first, len(outlines)):
            if rows[other] != rows[index]:
                break
            box = _box(outlines[other])
            if box[0] < right and left < box[1] and box[2] < top and bottom < box[3]:
                neighbours |= 1 << (other - first)
        for point in range(excess.shape[1]):
            x, y = outlines[index, 0, 2 * point], outlines[index, 1, 2 * point]
            matter = 0.5 - enclosed(wall, x, y) if near_wall else -0.5
            matter += _GAP_WEIGHT * (host >= 0)
            for other in range(first, first + 32):
                if neighbours >> (other - first) & 1:
                    matter += _weight(index, other, host) * enclosed(outlines[other], x, y)
            over = excess[index, point] = max(matter - slack, 0.0) + _WHISKER_WEIGHT * min(
                matter + slack, 0.0
            )
            over *= _WHISKER_WEIGHT if over < 0 else 1
            if over == 0:
                continue
            by_x = by_y = 0.0
            if near_wall:
                by_x, by_y = enclosed_reverse(wall, x, y, -over, by_wall)
            for other in range(first, first + 32):
                if neighbours >> (other - first) & 1:
                    seed = _weight(index, other, host) * over
                    pulls = enclosed_reverse(outlines[other], x, y, seed, by_outlines[other])
                    by_x, by_y = by_x + pulls[0], by_y + pulls[1]
            by_outlines[index, 0, 2 * point] += by_x
            by_outlines[index, 1, 2 * point] += by_y


@inlined
def _weight(index: int, other: int, host: int) -> float:
    return 1.0 if other == index else -_GAP_WEIGHT if other == host else _GAP_WEIGHT
