"""A calibrated rig: its stated and fitted body, and the health of each electrode."""

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from eitbayes.figures.canvas import dots, line

_NUMBERS_OUT = 1.12


def rig_figure(rig: xr.Dataset) -> Figure:
    """From the dataset of a calibration."""
    figure = Figure((11, 6), layout="constrained")
    axes = figure.subplot_mosaic("bg;bc;bn")
    body, centres = axes["b"], rig["electrode_centres"].values
    for prefix, colour, label in (("stated_", "#a0a8b0", "stated"), ("", "C0", "fitted")):
        for name, style in (("wall", line(0.8, label=label)), ("electrode_edges", line(2.6))):
            edges = list(rig[prefix + name].values)
            body.add_collection(LineCollection(edges, **style)).set_color(colour)
    middle = centres.mean(axis=0)
    for number, (x, y) in enumerate(middle + _NUMBERS_OUT * (centres - middle), 1):
        body.text(x, y, str(number), ha="center", va="center")
    body.margins(0.12)
    body.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", title="The body, seen from above")
    body.legend(frameon=False, loc="center")
    contacts = rig["contact_impedance"]
    panels = {
        "g": ("gain − 1 (%)", {x: 100 * (rig[f"{x}_gain"] - 1) for x in ("drive", "sense")}),
        "c": (f"contact ({contacts.units})", {"": contacts}),
        "n": ("noise (% of rms)", {"": 100 * rig["noise"]}),
    }
    for key, (title, curves) in panels.items():
        for index, (label, values) in enumerate(curves.items()):
            style = dots(1 - 0.4 * index, label=label, color=f"C{index}")
            axes[key].plot(rig["electrode"], values, **style)
        axes[key].axhline(0, **line(0.5))
        axes[key].set(ylabel=title, xticks=rig["electrode"][:: -(-len(centres) // 16)])
    if np.isnan(contacts).all():
        axes["c"].set(xticks=[], yticks=[], ylim=(-0.1, 1))
        axes["c"].text(
            0.5, 0.5, "These readings do not tell.", ha="center", transform=axes["c"].transAxes
        )
    axes["g"].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    axes["n"].set_xlabel("electrode")
    return figure
