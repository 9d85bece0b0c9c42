"""One self-contained page."""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import jinja2
from matplotlib.figure import Figure

from eitbayes.figures import chains, maps, overview, residuals
from eitbayes.figures.parameters import pairs
from eitbayes.montecarlo import diagnostics
from eitbayes.report import text
from eitbayes.results.record import Record
from eitbayes.results.stored import Stored

_INCHES = (4.4, 3.7)
_DOTS_PER_INCH = 130
# Fixed frames: a layout engine would draw every figure twice.
MAP_FRAME = (0.01, 0.01, 0.77, 0.91)
_PAIRS_FRAME = (0.14, 0.13, 0.86, 0.87)
CHART_FRAME = (0.18, 0.14, 0.78, 0.78)


def render(result: Record) -> str:
    """The report's HTML."""
    return template("page.html").render(
        result=result, summary=result.summary, settings=result.settings, text=text,
        limits=diagnostics, image=picture(result, MAP_FRAME), chart=picture(result, CHART_FRAME),
        maps=maps, chains=chains, residuals=residuals, overview=overview,
        pair_plot=partial(picture(result, _PAIRS_FRAME, (5.5, 5.3)), pairs),
    )  # fmt: skip


def picture(
    result: Stored, frame: tuple[float, float, float, float],
    inches: tuple[float, float] = _INCHES, transparent: bool = False,
) -> Callable[..., str]:  # fmt: skip
    """A function from a panel and its options to the source of an image."""

    def source(panel: Callable[..., Any], **options: Any) -> str:
        figure, png = Figure(inches, _DOTS_PER_INCH), io.BytesIO()
        panel(result, figure.add_axes(frame), **options)
        figure.savefig(png, format="png", transparent=transparent, pil_kwargs={"compress_level": 3})
        return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()

    return source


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
