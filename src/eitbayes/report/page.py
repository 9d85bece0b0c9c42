"""One self-contained page."""

import base64
import io
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jinja2
from matplotlib import rc_context, rcParamsDefault
from matplotlib.figure import Figure

from eitbayes.figures import charts, maps, overview
from eitbayes.montecarlo import diagnostics
from eitbayes.report import text
from eitbayes.results.record import Record
from eitbayes.results.stored import Stored

_DOTS_PER_INCH = 130
_SLICED_INCHES = (6.2, 5.3)
# Matplotlib's defaults replace the user's settings. A title at a fixed height is quicker to draw.
STYLE: Any = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"} | {
    "font.size": 9, "axes.labelsize": 9.5, "xtick.labelsize": 8.5, "ytick.labelsize": 8.5,
    "legend.fontsize": 8, "axes.titley": 1.0,
}  # fmt: skip


class Frame(NamedTuple):
    """Where the axes lie. A layout engine would draw every figure twice."""

    axes: tuple[float, float, float, float]
    inches: tuple[float, float] = (4.4, 3.7)
    transparent: bool = False


MAP_FRAME = Frame((0.01, 0.01, 0.77, 0.91))
_CHART_FRAME = Frame((0.19, 0.14, 0.77, 0.78))
_PAIRS_FRAME = Frame((0.14, 0.13, 0.86, 0.87), (5.5, 5.3))


def render(result: Record) -> str:
    """The report's HTML."""
    return template("page.html").render(
        result=result, summary=result.summary, settings=result.settings, text=text,
        limits=diagnostics, maps=maps, charts=charts, overview=overview,
        image=partial(picture, result, MAP_FRAME), chart=partial(picture, result, _CHART_FRAME),
        pair_plot=partial(picture, result, _PAIRS_FRAME, charts.pairs),
    )  # fmt: skip


@rc_context(STYLE)
def picture(result: Stored, frame: Frame, panel: Callable[..., Any], **options: Any) -> str:
    """The source of an image of one panel."""
    sliced = result.mesh.dimension == 3 and frame.axes == MAP_FRAME.axes
    figure = Figure(_SLICED_INCHES if sliced else frame.inches, _DOTS_PER_INCH)
    panel(result, figure.add_axes(frame.axes), **options)
    return embedded(figure, frame.transparent)


def embedded(figure: Figure, transparent: bool = False) -> str:
    """The source of an image of a figure."""
    png = io.BytesIO()
    figure.savefig(
        png, dpi=_DOTS_PER_INCH, transparent=transparent, pil_kwargs={"compress_level": 3}
    )
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


@cache
def template(name: str) -> jinja2.Template:
    """One of the pages, which escapes all that it is given."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eitbayes.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["with_interval"] = text.with_interval
    return environment.get_template(name)
