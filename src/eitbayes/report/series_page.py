"""The page of a series, and its words."""

import base64
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps

from eitbayes.arrays import Indices
from eitbayes.figures import time_courses as figures
from eitbayes.figures.canvas import DIVERGING
from eitbayes.geometry.grid import view
from eitbayes.report.page import MAP_FRAME, Frame, picture, template
from eitbayes.report.series_text import command, finding, headline, model_rows
from eitbayes.results.series_record import PIXELS, SeriesRecord

_MOST_FRAMES = 1500  # on the slider, which keeps the page to about 2 MB
_TIMES = {"time (s)": ", {:.3f} s", "time": ", time {:.10g}", "frame": ""}
_CURVES_FRAME = Frame((0.09, 0.14, 0.88, 0.74), (10.0, 3.3))


def render(result: SeriesRecord) -> str:
    """The report's HTML."""
    return template("series_page.html").render(
        result=result, summary=result.summary, settings=result.settings, figures=figures,
        headline=headline(result), finding=finding(result), model=model_rows(result),
        command=command(result),
        image=partial(picture, result, MAP_FRAME),
        chart=partial(picture, result, _CURVES_FRAME), frame=_CURVES_FRAME.axes,
        film=_film(result) if figures.has_images(result) else None,
    )  # fmt: skip


def _film(result: SeriesRecord) -> dict[str, Any]:
    """The frames of the slider, one byte a pixel, and the empty picture that they go into."""
    shown = slice(None, None, -(-len(result.numbers) // _MOST_FRAMES))
    stack = result.stacks(view(result.mesh, PIXELS), result.numbers[shown])["change"]
    inside = ~np.isnan(stack).all(axis=0)
    reach = float(np.nanquantile(np.abs(stack), 0.998)) or 1.0
    levels = np.nan_to_num(np.clip(128 + 127 * stack[:, inside] / reach, 1, 255).round())
    places, extent, time = [], [], result.time
    moment = "frame {}" + _TIMES[figures.time_label(result)]

    def surround(_: SeriesRecord, ax: Any) -> None:
        figures.signed(result, ax, (-reach, reach), 0 * stack[0], DIVERGING, "")
        ax.apply_aspect()
        left, right, bottom, top = ax.images[0].get_extent()
        to_figure = ax.transData + ax.figure.transFigure.inverted()
        places.extend(to_figure.transform([(left, top), (right, bottom)]).ravel().tolist())
        ax.images[0].remove()
        extent.extend([left, top, right - left])
        figures.mark_paths(result, ax)

    return {
        "surround": picture(result, MAP_FRAME._replace(transparent=True), surround),
        "place": places,
        "data": {
            "pixels": stack.shape[-1],
            "inside": np.flatnonzero(inside).tolist(),
            "levels": base64.b64encode(levels.astype(np.uint8).tobytes()).decode(),
            "colours": colormaps[DIVERGING](np.arange(256), bytes=True).ravel().tolist(),
            "outlines": _outlines(result, result.numbers[shown], extent),
            "moments": [
                moment.format(number, at) + ": no answer" * (not answered)
                for number, at, answered in zip(
                    result.numbers[shown], time[shown], result.frames.answered[shown], strict=True
                )
            ],
            "shares": ((time[shown] - time[0]) / (np.ptp(time) or 1)).round(4).tolist(),
        },
    }


def _outlines(result: SeriesRecord, numbers: Indices, extent: list[float]) -> list[Any]:
    """For each frame, its objects' circles (x, y, radius), as shares of the picture's side."""
    if result.tracks is None or result.mesh.dimension == 3:
        return []
    (left, top, side), tracks = extent, result.tracks
    circles = np.column_stack(
        [tracks["x"] - left, top - tracks["y"], np.sqrt(tracks["size"] / np.pi)]
    )
    starts = np.searchsorted(tracks["frame"], [numbers, numbers + 1])
    return [(circles[first:last] / side).round(4).tolist() for first, last in starts.T]
