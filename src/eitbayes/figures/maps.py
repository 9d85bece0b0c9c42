"""Images of the body. Each function draws on `ax`, between colour `limits`, and returns it."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.figures.canvas import Limits, on_picture, paint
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
    result: Record, ax: Axes | None = None, limits: Limits = None, image: str | None = None
) -> Axes:
    """The "mean" (the default, if there are draws), "map", "lower" or "upper" conductivity."""
    image = image or ("mean" if result.has_draws else "map")
    return _conductivity(result, ax, limits, image_of(result, image), _title(result, image))


def ratio(
    result: Record, ax: Axes | None = None, limits: Limits = None, image: str = "ratio"
) -> Axes:
    """σ over the reference's: "ratio", "ratio_lower" or "ratio_upper"."""
    span = _span(result)
    norm = LogNorm(*(limits or (1 / span, span)))
    return paint(
        result.mesh, ax, image_of(result, image), norm, "RdBu_r", _title(result, image), "σ / σ_ref"
    )


def uncertainty(
    result: Record, ax: Axes | None = None, limits: Limits = None, image: str = "sd"
) -> Axes:
    """The posterior standard deviation "sd", or the Monte Carlo error "mcse" of the mean."""
    values = image_of(result, image)
    high = np.nanmax(values) or 1.0
    norm = LogNorm(*(limits or (np.clip(np.nanmin(values), high / 1000, high / 2), high)))
    unit = _UNIT_LABELS[result.units]
    return paint(result.mesh, ax, values, norm, "magma_r", _title(result, image), unit)


def probability(
    result: Record, ax: Axes | None = None, limits: Limits = None, kind: str = "resistive"
) -> Axes:
    """The probability that each point is "resistive" or "conductive" against the background."""
    colours = "Blues" if kind == "resistive" else "Reds"
    values, norm = image_of(result, f"p_{kind}"), Normalize(*(limits or (0, 1)))
    return paint(result.mesh, ax, values, norm, colours, _title(result, f"p_{kind}"), "probability")


def draw(result: Record, ax: Axes | None = None, limits: Limits = None, index: int = 0) -> Axes:
    """One posterior draw, counted through all chains."""
    return _conductivity(result, ax, limits, result.draw_picture(index), f"Draw {index}")


def narrowing(result: Record, ax: Axes | None = None, limits: Limits = None) -> Axes:
    """The posterior's spread over the prior's: 1 where the readings told nothing."""
    values, norm = result.arrays("checks", "narrowing")[0], Normalize(*(limits or (0, 1)))
    return paint(
        result.mesh,
        ax,
        values,
        norm,
        "viridis",
        "What the prior still sets",
        "posterior sd / prior sd",
    )


def sensitivity(
    result: Record, ax: Axes | None = None, limits: Limits = None, variant: str = "length halved"
) -> Axes:
    """The MAP with "length" or "contrast" "halved" or "doubled", over the MAP itself."""
    values = np.asarray(result.tree["sensitivity"]["map_ratio"].sel(variant=variant))
    norm = LogNorm(*(limits or (0.5, 2)))
    return paint(result.mesh, ax, values, norm, "PuOr_r", variant.capitalize(), "ratio to the MAP")


def classes(result: Record, ax: Axes | None = None) -> Axes:
    """The most probable class of each point, with each object's outline and its 90% band."""
    images = result.pictures()
    signed = np.where(np.isnan(images["map"]), np.nan, np.array([0, -1, 1])[images["labels"]])
    ax = paint(result.mesh, ax, signed, Normalize(-2.5, 2.5), "RdBu_r", "Labels and outlines", None)
    for found, name in product(result.objects, BANDS):
        if loop := found[name]:
            style = "solid" if name == "outline" else "dotted"
            ax.plot(*np.transpose([*loop, loop[0]]), color="black", linewidth=0.9, linestyle=style)
    return ax


def truth(result: Record, ax: Axes | None = None, limits: Limits = None) -> Axes:
    """The phantom of a simulated recording."""
    return _conductivity(result, ax, limits, result.arrays("truth", "conductivity")[0], "Truth")


def mark_objects(result: Record, ax: Axes) -> Axes:
    """Letter the objects, with a cross that spans the 90% intervals of each centre."""
    for number, found in enumerate(result.objects):
        x, y = place = on_picture(result.mesh, np.array(found["centre"]))
        if found["centre_interval"]:
            across, up = (
                np.array(found["centre_interval"])[:2] + (place - found["centre"][:2])[:, None]
            )
            ax.plot([*across, np.nan, x, x], [y, y, np.nan, *up], color="black", linewidth=1)
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
        ax.annotate(object_letter(number), (x, y), (6, 6), textcoords="offset points", bbox=box)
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


def _title(result: Record, image: str) -> str:
    if image == "map":
        return POINT_ESTIMATES.get(result.summary["method"], _TITLES[image])
    approximate = result.summary["method"] == "laplace"
    return _TITLES[image] + (" (Laplace approximation)" if approximate else "")


def _span(result: Record) -> float:
    values, background = result.arrays("map", "conductivity_at_probes", "background")
    return float(np.clip(np.exp(np.abs(np.log(values / background)).max()), *_COLOUR_SPAN))


def _conductivity(
    result: Record, ax: Axes | None, limits: Limits, values: Array, title: str
) -> Axes:
    background, span = float(result.arrays("map", "background")[0]), _span(result)
    norm = LogNorm(*(limits or (background / span, background * span)))
    return paint(result.mesh, ax, values, norm, "RdBu_r", title, _UNIT_LABELS[result.units])
