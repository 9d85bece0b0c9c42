"""Images of the body. Each function draws on `ax`, between colour `limits`, and returns it."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.figures.canvas import (
    DIVERGING,
    Ax,
    Cmap,
    Limits,
    finished,
    halo,
    line,
    on_picture,
    paint,
)
from eitbayes.geometry.outlines import BANDS
from eitbayes.results.record import POINT_ESTIMATES, Record

_TITLES = {
    "mean": "Conditional mean",
    "map": "MAP estimate",
    "lower": "Lower 90% bound",
    "upper": "Upper 90% bound",
    "sd": "Standard deviation",
    "mcse": "Monte Carlo error of the mean",
    "ratio": "Ratio to the reference",
    "ratio_lower": "Ratio: lower 90% bound",
    "ratio_upper": "Ratio: upper 90% bound",
    "p_resistive": "Resistive",
    "p_conductive": "Conductive",
}
_UNIT_LABELS = {"S/m": "S/m", "S": "S (conductivity × depth)", "relative": "relative"}
# The colours span at least and at most these factors either side of the background.
_COLOUR_SPAN = (3.0, 10.0)


def conductivity(
    result: Record, ax: Ax = None, limits: Limits = None, image: str | None = None,
    cmap: Cmap = DIVERGING,
) -> Axes:  # fmt: skip
    """The "mean" (the default, if there are draws), "map", "lower" or "upper" conductivity."""
    image = image or ("mean" if result.has_draws else "map")
    return _conductivity(result, ax, limits, image_of(result, image), cmap, title_of(result, image))


def ratio(
    result: Record, ax: Ax = None, limits: Limits = None, image: str = "ratio",
    cmap: Cmap = DIVERGING,
) -> Axes:  # fmt: skip
    """σ over the reference's: "ratio", "ratio_lower" or "ratio_upper"."""
    norm = LogNorm(*(limits or _span(result)))
    ax = paint(result.mesh, ax, image_of(result, image), norm, cmap, "σ / σ_ref")
    return finished(result, ax, title=title_of(result, image))


def uncertainty(
    result: Record, ax: Ax = None, limits: Limits = None, image: str = "sd", cmap: Cmap = "magma_r"
) -> Axes:
    """The posterior standard deviation "sd", or the Monte Carlo error "mcse" of the mean."""
    values = image_of(result, image)
    high = np.nanmax(values) or 1.0
    norm = LogNorm(*(limits or (np.clip(np.nanmin(values), high / 1000, high / 2), high)))
    ax = paint(result.mesh, ax, values, norm, cmap, _UNIT_LABELS[result.units])
    return finished(result, ax, title=title_of(result, image))


def probability(
    result: Record, ax: Ax = None, limits: Limits = None, kind: str = "resistive", cmap: Cmap = ""
) -> Axes:
    """The probability of being "resistive" or "conductive", by default in blue or in red."""
    values, norm = image_of(result, f"p_{kind}"), Normalize(*(limits or (0, 1)))
    cmap = cmap or ("Blues" if kind == "resistive" else "Reds")
    ax = paint(result.mesh, ax, values, norm, cmap, "probability")
    return finished(result, ax, title=title_of(result, f"p_{kind}"))


def draw(
    result: Record, ax: Ax = None, limits: Limits = None, index: int = 0, cmap: Cmap = DIVERGING
) -> Axes:
    """One posterior draw, counted through all chains."""
    return _conductivity(result, ax, limits, result.draw_picture(index), cmap, f"Draw {index}")


def narrowing(result: Record, ax: Ax = None, limits: Limits = None, cmap: Cmap = "viridis") -> Axes:
    """The posterior's spread over the prior's: 1 where the readings told nothing."""
    values, norm = result.arrays("checks", "narrowing")[0], Normalize(*(limits or (0, 1)))
    ax = paint(result.mesh, ax, values, norm, cmap, "posterior sd / prior sd")
    return finished(result, ax, title="What the prior still sets")


def sensitivity(
    result: Record, ax: Ax = None, limits: Limits = None, variant: str = "length halved",
    cmap: Cmap = "PuOr_r",
) -> Axes:  # fmt: skip
    """The MAP with "length" or "contrast" "halved" or "doubled", over the MAP itself."""
    values = np.asarray(result.tree["sensitivity"]["map_ratio"].sel(variant=variant))
    ax = paint(result.mesh, ax, values, LogNorm(*(limits or (0.5, 2))), cmap, "ratio to the MAP")
    return finished(result, ax, title=variant.capitalize())


def classes(result: Record, ax: Ax = None, cmap: Cmap = DIVERGING) -> Axes:
    """The most probable class of each point, with each object's outline and its 90% band."""
    images = result.pictures()
    signed = np.where(np.isnan(images["map"]), np.nan, np.array([0, -1, 1])[images["labels"]])
    ax = paint(result.mesh, ax, signed, Normalize(-2.5, 2.5), cmap, None)
    for found, name in product(result.objects, BANDS):
        if loop := found[name]:
            style = line(0.6, color="k", linestyle="-" if name == "outline" else ":")
            ax.plot(*np.transpose([*loop, loop[0]]), path_effects=halo(1.2), **style)
    return finished(result, ax, title="Labels and outlines")


def truth(result: Record, ax: Ax = None, limits: Limits = None) -> Axes:
    """The phantom of a simulated recording."""
    values = result.arrays("truth", "conductivity")[0]
    return _conductivity(result, ax, limits, values, DIVERGING, "Truth")


def mark_objects(result: Record, ax: Axes) -> Axes:
    """Letter the objects, with a cross that spans the 90% intervals of each centre."""
    for number, found in enumerate(result.objects):
        x, y = place = on_picture(result.mesh, np.array(found["centre"]))
        if ends := found["centre_interval"]:
            across, up = np.array(ends)[:2] + (place - found["centre"][:2])[:, None]
            cross = [*across, np.nan, x, x], [y, y, np.nan, *up]
            ax.plot(*cross, path_effects=halo(1.2), **line(0.6, color="k"))
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
        letter = object_letter(number)
        ax.annotate(letter, (x, y), (0.6, 0.6), textcoords="offset fontsize", color="k", bbox=box)
    return ax


def object_letter(number: int) -> str:
    """A, B, ..., Z, AA, ..., so that objects are not confused with the numbered electrodes."""
    return chr(ord("A") + number % 26) * (1 + number // 26)


def image_of(result: Record, name: str) -> Array:
    """One of the result's images, as the figures show it."""
    # The MAP does not depend on the chains, so it can be shown when they have not converged.
    images = result.pictures(unconverged=name == "map")
    if name not in images or name not in _TITLES:
        found = ", ".join(key for key in _TITLES if key in images)
        raise InputError(f"this result has no image {name!r}; it has {found}")
    return images[name]


def title_of(result: Record, image: str) -> str:
    """What an image is, given the method."""
    if image == "map":
        return POINT_ESTIMATES.get(result.summary["method"], _TITLES[image])
    return _TITLES[image] + " (Laplace)" * (result.summary["method"] == "laplace")


def _span(result: Record) -> Array:
    """The default limits (2,) of the colours, as ratios to the background."""
    values, background = result.arrays("map", "conductivity_at_probes", "background")
    span = np.clip(np.exp(np.abs(np.log(values / background)).max()), *_COLOUR_SPAN)
    return np.array([1 / span, span])


def _conductivity(
    result: Record, ax: Ax, limits: Limits, values: Array, cmap: Cmap, title: str
) -> Axes:
    norm = LogNorm(*(limits or result.arrays("map", "background")[0] * _span(result)))
    ax = paint(result.mesh, ax, values, norm, cmap, _UNIT_LABELS[result.units])
    return finished(result, ax, title=title)
