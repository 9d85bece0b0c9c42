"""The page and the words of `lungs`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eitbayes.arrays import Array
from eitbayes.report.page import STYLE, embedded, template
from eitbayes.report.text import with_interval

if TYPE_CHECKING:
    from eitbayes.lungs.ventilation import Lungs

# Each index's words, the factor by which it is shown, and its format.
_INDICES = {
    "right_share": ("Right lung's share (%)", 100, ".1f"),
    "left_share": ("Left lung's share (%)", 100, ".1f"),
    "front_share": ("Front share (%)", 100, ".1f"),
    "back_share": ("Back share (%)", 100, ".1f"),
    "centre_of_ventilation": ("Centre of ventilation (% of depth)", 100, ".1f"),
    "inhomogeneity": ("Global inhomogeneity index", 1, ".2f"),
    "ventilated_area": ("Ventilated area (% of the section)", 100, ".0f"),
    "delay_spread": ("Spread of delay (% of inspiration)", 100, ".1f"),
    "tidal_change": ("Tidal change (%)", 100, ".2f"),
    "end_expiratory_level": ("End-expiratory level (%)", 100, ".2f"),
}
_MOST_POINTS = 6000


def index_rows(entry: Mapping[str, Any], sign: str = "") -> dict[str, str]:
    """Each index of one recording, or of its `change`, in words."""
    return {
        words: with_interval(
            factor * entry[name]["median"],
            np.multiply(factor, entry[name]["interval"]),
            sign + form,
        )
        for name, (words, factor, form) in _INDICES.items()
    }


def rhythm_rows(entry: Mapping[str, Any]) -> dict[str, str]:
    """The breaths and the rates."""
    rates = {"Breaths a minute": entry["breathing_rate"], "Pulse a minute": entry["heart_rate"]}
    shown = {words: "not found" if x is None else f"{x:.1f}" for words, x in rates.items()}
    return {"Breaths": str(entry["breaths"])} | shown


def plain_summary(summary: Mapping[str, Any]) -> str:
    """For the terminal."""
    lines = []
    for entry in summary["recordings"]:
        changes = index_rows(entry["change"], "+") if "change" in entry else {}
        lines.append(entry["name"])
        for words, text in (rhythm_rows(entry) | index_rows(entry)).items():
            lines.append(
                f"  {words}: {text}" + (f", change {changes[words]}" if words in changes else "")
            )
    return "\n".join(
        [*lines, *(f"Note: {each}" for each in summary["warnings"]), summary["purpose"]]
    )


@rc_context(STYLE)
def render(lungs: "Lungs") -> str:
    """The report's HTML."""
    entries = lungs.summary["recordings"]
    return template("lungs_page.html").render(
        summary=lungs.summary, setup=lungs.series.settings["setup"],
        values=[rhythm_rows(each) | index_rows(each) for each in entries],
        changes=[index_rows(each["change"], "+") if "change" in each else {} for each in entries],
        figures=[embedded(_figure(lungs, number)) for number in range(len(entries))],
    )  # fmt: skip


def _figure(lungs: "Lungs", number: int) -> Figure:
    """All recordings have the same scales."""
    figure, images = Figure((11, 4.9)), lungs.images
    _waveform(lungs, number, figure.add_axes((0.06, 0.66, 0.92, 0.28)))
    panels = [
        ("tidal", "Tidal change (%)", "RdBu", None),
        ("lung_probability", "Probability of ventilation (%)", "Blues", (0, 100)),
        ("delay", "Regional delay (% of inspiration)", "viridis", (0, 100)),
        ("cardiac", "Change in systole (%)", "PuOr", None),
    ]
    for place, (name, title, colours, limits) in enumerate(panels):
        ax, values = figure.add_axes((0.02 + 0.248 * place, 0.03, 0.175, 0.46)), 100 * images[name]
        reach = np.nanmax(np.abs(values), initial=1e-6)
        low, high = limits or (-reach, reach)
        _outline(ax, ~np.isnan(images["tidal"][number]), "0.5")
        picture = ax.imshow(values[number], colours, vmin=low, vmax=high, interpolation="nearest")
        if limits is None:
            _outline(ax, images[f"{name}_lower"][number] * images[f"{name}_upper"][number] > 0, "k")
        if np.isnan(values[number]).all():
            ax.text(0.5, 0.5, "no pulse found", ha="center", transform=ax.transAxes)
        else:
            figure.colorbar(picture, ax.inset_axes((1.08, 0.15, 0.04, 0.7)))
        for text, x, y in (
            ("front", 0.5, 0.97),
            ("back", 0.5, 0.02),
            ("R", -0.03, 0.5),
            ("L", 1.03, 0.5),
        ):
            ax.text(x, y, text, ha="center", va="center", style="italic", transform=ax.transAxes)
        ax.set_title(title, y=1.02)
        ax.set_axis_off()
    return figure


def _outline(ax: Axes, inside: Array, colour: str) -> None:
    if inside.any():
        steps = np.arange(-1, len(inside) + 1)
        ax.contour(steps, steps, np.pad(inside, 1), [0.5], colors=colour, linewidths=0.7)


def _waveform(lungs: "Lungs", number: int, ax: Axes) -> None:
    result, (places, waveform) = lungs.series, lungs.breaths[number]
    time = result.time[result.parts[number][1] - result.numbers[0]]
    time, values = time - time[0], 100 * waveform
    shown = slice(None, None, -(-len(time) // _MOST_POINTS))
    ax.plot(time[shown], values[shown], color="k", linewidth=0.8)
    ax.plot(time[places[:, 1]], values[places[:, 1]], "v", color="C0", label="end of inspiration")
    ax.plot(
        time[places[:, ::2]].ravel(),
        values[places[:, ::2]].ravel(),
        "^",
        color="C1",
        label="end of expiration",
    )
    if (gaps := time[np.isnan(values)]).size:
        ax.vlines(gaps, 0, 1, "C3", transform=ax.get_xaxis_transform(), label="no answer")
    ax.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 0.97), frameon=False)
    label = "time (s)" if result.settings["rate"] else "frames"
    ax.set(xlabel=label, ylabel="impedance (%)", xlim=(0, time[-1]))
