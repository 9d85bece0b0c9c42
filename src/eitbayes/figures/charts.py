"""Charts of one frame: its values, its fit to the readings, and how well its chains mixed."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from eitbayes.arrays import Array
from eitbayes.figures.canvas import ALARM, Ax, Limits, axes_or_new, dots, finished, line, log_ticks
from eitbayes.figures.maps import title_of
from eitbayes.montecarlo.diagnostics import MAX_NESTED_R_HAT, MIN_ESS
from eitbayes.results.record import Record

_MOST_DOTS = 1500


def profile(
    result: Record, start: ArrayLike, end: ArrayLike, ax: Ax = None, limits: Limits = None
) -> Axes:
    """The mean and its 90% band, or without draws the MAP, between two points (d,) in m."""
    values, ax = result.profile(start, end), axes_or_new(ax)
    name = "mean" if result.has_draws else "map"
    (curve,) = ax.plot(values["distance"], values[name], label=title_of(result, name))
    if result.has_draws:
        band(ax, curve.get_xdata(), values["lower"], values["upper"], curve.get_color(), "90% band")
    ax.locator_params("x", nbins=5)
    ax.set(xlabel=f"distance from {_point(start)}, in m", ylabel=f"conductivity ({result.units})")
    return finished(result, ax, ylim=limits, xmargin=0)


def band(ax: Axes, x: Any, lower: Any, upper: Any, colour: Any, label: str = "") -> None:
    """The shading between the ends of intervals."""
    ax.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0, label=label)


def pairs(result: Record, ax: Ax = None) -> Axes:
    """Histograms and pairwise scatters of the centre, radius and conductivity, inside `ax`."""
    result.require_answer()
    ax = axes_or_new(ax)
    ax.set_axis_off()
    draws = [*result.pooled("anomaly_centre").T, result.pooled("anomaly_radius")]
    draws.append(result.pooled("anomaly_conductivity"))
    labels = [f"{axis} (m)" for axis in "xyz"[: result.mesh.dimension]]
    labels += ["radius (m)", f"σ ({result.units})"]
    last, shown = len(draws) - 1, slice(None, None, -(-len(draws[0]) // _MOST_DOTS))
    for row, column in zip(*np.tril_indices(len(draws)), strict=True):
        panel = ax.inset_axes(np.array([column, last - row, 0.92, 0.92]) / len(draws))
        panel.locator_params(nbins=3, prune="both")
        low, high = draws[row].min(), draws[row].max()
        if row == column:
            bins = (np.geomspace if row == last else np.linspace)(low, high, 25)
            panel.hist(draws[row], list(bins), histtype="stepfilled")
            panel.set_yticks([])
        else:
            panel.plot(draws[column][shown], draws[row][shown], **dots(0.3, alpha=0.4))
        if row == last:
            panel.set(**{"xscale" if column == last else "yscale": "log"})
            log_ticks(panel.xaxis if column == last else panel.yaxis, low, high, few=True)
            panel.set_xlabel(labels[column])
        panel.set_ylabel(labels[row] if column == 0 < row else "")
        panel.tick_params(labelsize="small", labelbottom=row == last, labelleft=column == 0)
        panel.tick_params("x", labelrotation=90)
    return finished(result, ax)


def fit(result: Record, ax: Ax = None, limits: Limits = None) -> Axes:
    """Readings against the model's or, with a reference, their changes. `limits` are in V."""
    ax, (measured, residual) = axes_or_new(ax), result.arrays("fit", "readings", "residual")
    ax.axline((0, 0), slope=1, **line(0.7, alpha=0.4))
    ax.plot((measured - residual).ravel(), measured.ravel(), **dots(0.4))
    unit = "V" if result.tree["fit"]["residual"].attrs["units"] == "V" else "the file's units"
    what = f"{'change' if result.has_reference else 'reading'} ({unit})"
    ax.set(xlabel=f"model's {what}", ylabel=f"measured {what}", xlim=limits, ylim=limits)
    ax.locator_params(nbins=5)
    return finished(result, ax, title="Fit")


def residuals_by_electrode(result: Record, ax: Ax = None, limits: Limits = None) -> Axes:
    """The rms residual of the readings that each electrode drives or measures, in error sds."""
    ax, protocol = axes_or_new(ax), result.protocol
    residual, error = result.arrays("fit", "residual", "error_sd")
    squares, present = np.nan_to_num(residual / error) ** 2, ~protocol.missing
    roles = {"driving": protocol.currents[:, None], "measuring": protocol.weights}
    for shift, (role, weights) in zip((-0.2, 0.2), roles.items(), strict=True):
        use = np.abs(weights) * present[..., None]
        total = use.sum(axis=(0, 1))
        mean = np.einsum("pr,pre->e", squares, use) / np.where(total > 0, total, np.nan)
        _by_electrode(ax, np.sqrt(mean), shift, role)
    ax.axhline(1, **line(0.7, alpha=0.4))
    ax.locator_params("y", nbins=4)
    ax.legend(ncols=2, loc="upper right")
    ax.set(ylabel="rms residual / error sd", ylim=limits or (0, 1.25 * ax.get_ylim()[1]))
    return finished(result, ax, title="Residuals by electrode")


def predictive_checks(result: Record, ax: Ax = None, limits: Limits = None) -> Axes:
    """The posterior predictive p-value of each electrode, and the overall one as a line."""
    ax, (overall, each) = axes_or_new(ax), result.arrays("checks", "p_value", "electrode_p_value")
    ax.axhspan(-0.03, 0.01, color=ALARM, alpha=0.25, linewidth=0)
    ax.axhline(overall, **line(0.7, alpha=0.4))
    _by_electrode(ax, each)
    ax.set(ylabel="p-value", ylim=limits or (-0.03, 1.03))
    return finished(result, ax, title="Posterior predictive check")


def trace(result: Record, ax: Ax = None, limits: Limits = None, probe: int | None = None) -> Axes:
    """Every chain's conductivity at one probe, by default the one that mixed worst.

    Each group of chains that shared a starting point has one colour.
    """
    ax = axes_or_new(ax)
    values, groups = result.arrays("posterior", "conductivity_at_probes", "superchain")
    if probe is None:
        spread = np.maximum(values.var(axis=(0, 1)), np.finfo(float).tiny)
        probe = int((values.mean(axis=1).var(axis=0) / spread).argmax())
    for chain, group in zip(values[:, :, probe], groups, strict=True):
        ax.plot(chain, **line(0.33, color=f"C{group}", alpha=0.6))
    ax.set(xlabel="draw", ylabel=f"conductivity ({result.units})", yscale="log", ylim=limits)
    log_ticks(ax.yaxis, *ax.get_ylim())
    place = _point(result.arrays("constant_data", "probes")[0][probe])
    return finished(result, ax, title=f"Chains at {place} m")


def diagnostics(result: Record, ax: Ax = None, limits: Limits = None) -> Axes:
    """One dot for each monitored quantity. All must lie in the green corner."""
    nested, bulk, tail = result.arrays("diagnostics", "nested_r_hat", "ess_bulk", "ess_tail")
    ax, ess = axes_or_new(ax), np.minimum(bulk, tail)
    right = 1.05 * np.nanmax(ess, initial=1.5 * MIN_ESS)
    band(ax, [MIN_ESS, right], 1, MAX_NESTED_R_HAT, "#50b050")
    ax.plot(ess, nested, **dots(0.5))
    ax.set(xlabel="effective sample size", ylabel="nested R-hat", xlim=(0, right), ylim=limits)
    ax.locator_params(nbins=5)
    return finished(result, ax, title="Convergence of each quantity")


def _by_electrode(ax: Axes, values: Array, shift: float = 0, label: str = "") -> None:
    numbers = np.arange(1, len(values) + 1)
    ax.plot(numbers + shift, values, **dots(0.8, label=label))
    ax.set(xlabel="electrode", xticks=numbers[:: -(-len(numbers) // 8)])


def _point(place: ArrayLike) -> str:
    return f"({', '.join(f'{each:.3g}' for each in np.ravel(place))})"
