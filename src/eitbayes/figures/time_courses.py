"""A series: its curves, and images of its change."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from eitbayes.arrays import Array
from eitbayes.figures.canvas import Limits, axes_or_new, paint
from eitbayes.geometry.grid import view
from eitbayes.results.regions import QUANTITIES
from eitbayes.results.series_record import SeriesRecord

PIXELS = 64
_MOST_POINTS = 3000
_LABELS = {"ratio": "mean σ / σ_ref", "fraction": "phase fraction"}


def curves(
    result: SeriesRecord, ax: Axes | None = None, limits: Limits = None, quantity: str = "ratio"
) -> Axes:
    """Each region's "ratio" or "fraction" over time, with its 90% band."""
    ax, values = axes_or_new(ax), result.frames.regions[:, :, QUANTITIES.index(quantity)]
    # In a long recording, a point stands for a run of frames, and its band holds all of theirs.
    starts = np.arange(0, len(values), -(-len(values) // _MOST_POINTS))
    lower, upper = (
        np.fmin.reduceat(values[..., 1], starts),
        np.fmax.reduceat(values[..., 2], starts),
    )
    for index, name in enumerate(result.region_names):
        colour, time = f"C{index - 1}" if index else "black", result.time[starts]
        ax.fill_between(
            time, lower[:, index], upper[:, index], color=colour, alpha=0.22, linewidth=0
        )
        marker = "." if len(starts) < 40 else ""
        ax.plot(
            time, values[starts, index, 0], color=colour, linewidth=0.9, marker=marker, label=name
        )
    ax.set(xlabel="time (s)" if result.settings["rate"] else "frame", ylabel=_LABELS[quantity])
    ax.set(ylim=limits, xmargin=0)
    legend = ax.legend(fontsize=8, ncols=6, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def change(
    result: SeriesRecord, ax: Axes | None = None, limits: Limits = None, frame: int | None = None
) -> Axes:
    """σ / σ_ref − 1 in one frame, by default the first."""
    number = result.numbers[0] if frame is None else frame
    image = result.stacks(view(result.mesh, PIXELS), [number])["change"][0]
    return signed(result, ax, limits, image, f"Change in frame {number}")


def tidal(
    result: SeriesRecord, ax: Axes | None = None, limits: Limits = None, image: str = "difference"
) -> Axes:
    """The tidal image: "difference", "difference_lower" or "difference_upper"."""
    images = result.difference(*result.tidal_frames, view(result.mesh, PIXELS))
    reach = float(np.nanmax(np.abs(images["difference"]))) or 1.0
    title = {"difference_lower": "Its lower 90% bound", "difference_upper": "Its upper 90% bound"}
    return signed(
        result, ax, limits or (-reach, reach), images[image], title.get(image, "Tidal image")
    )


def signed(result: SeriesRecord, ax: Axes | None, limits: Limits, image: Array, title: str) -> Axes:
    """An image of change, with blue for less conductive."""
    reach = float(np.nanmax(np.abs(image), initial=1e-6))
    norm = Normalize(*(limits or (-reach, reach)))
    return paint(result.mesh, ax, image, norm, "RdBu_r", title, "change of σ / σ_ref")


def overview(result: SeriesRecord) -> Figure:
    """The curves and the tidal image."""
    from matplotlib import pyplot

    result.require_answer()
    figure = pyplot.figure(figsize=(12, 3.7), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 1])
    curves(result, left)
    tidal(result, right)
    return figure
