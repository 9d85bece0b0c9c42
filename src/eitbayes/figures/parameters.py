"""The joint posterior of a round anomaly's parameters."""

import numpy as np
from matplotlib.axes import Axes

from eitbayes.figures.canvas import axes_or_new, log_ticks
from eitbayes.results.record import Record

_MOST_DOTS = 1500


def pairs(result: Record, ax: Axes | None = None) -> Axes:
    """Histograms and pairwise scatters of the centre, radius and conductivity, inside `ax`."""
    result.require_answer()
    ax = axes_or_new(ax)
    ax.set_axis_off()
    draws = [*result.pooled("anomaly_centre").T, result.pooled("anomaly_radius")]
    draws.append(result.pooled("anomaly_conductivity"))
    labels = [f"{axis} (m)" for axis in "xyz"[: result.mesh.dimension]]
    labels += ["radius (m)", f"conductivity ({result.units})"]
    last, shown = len(draws) - 1, slice(None, None, -(-len(draws[0]) // _MOST_DOTS))
    for row, column in zip(*np.tril_indices(len(draws)), strict=True):
        panel = ax.inset_axes(np.array([column, last - row, 0.92, 0.92]) / len(draws))
        panel.locator_params(nbins=3, prune="both")
        if row == column:
            space = np.geomspace if row == last else np.linspace
            panel.hist(
                draws[row],
                list(space(draws[row].min(), draws[row].max(), 25)),
                histtype="stepfilled",
            )
            panel.set_yticks([])
        else:
            panel.plot(draws[column][shown], draws[row][shown], ".", markersize=1.5, alpha=0.4)
        if row == last:
            panel.set(**{"xscale" if column == last else "yscale": "log"})
            log_ticks(
                panel.xaxis if column == last else panel.yaxis,
                draws[row].min(),
                draws[row].max(),
                few=True,
            )
            panel.set_xlabel(labels[column], fontsize=9)
        if column == 0 < row:
            panel.set_ylabel(labels[row], fontsize=9)
        panel.tick_params(labelsize=7, labelbottom=row == last, labelleft=column == 0)
        panel.tick_params("x", labelrotation=45)
    return ax
