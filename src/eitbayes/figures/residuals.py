"""How well the MAP fits the readings."""

import numpy as np
from matplotlib.axes import Axes

from eitbayes.figures.canvas import Limits, axes_or_new
from eitbayes.results.record import Record


def fit(result: Record, ax: Axes | None = None, limits: Limits = None) -> Axes:
    """Readings against the model's or, with a reference, their changes. `limits` are in V."""
    ax, residual = axes_or_new(ax), result.tree["fit"]["residual"]
    measured, what = (
        result.arrays("fit", "readings")[0],
        "change" if result.has_reference else "reading",
    )
    ax.axline((0, 0), slope=1, color="0.6", linewidth=1)
    ax.plot((measured - residual.values).ravel(), measured.ravel(), ".", markersize=3)
    unit = "V" if residual.attrs["units"] == "V" else "the file's units"
    ax.set(xlabel=f"model's {what} ({unit})", ylabel=f"measured {what} ({unit})")
    ax.set(xlim=limits, ylim=limits)
    ax.locator_params(nbins=5)
    ax.set_title("Fit", fontsize=11, y=1.0)
    return ax


def residuals_by_electrode(result: Record, ax: Axes | None = None, limits: Limits = None) -> Axes:
    """The rms residual of the readings that each electrode drives or measures, in error sds."""
    ax, protocol = axes_or_new(ax), result.protocol
    residual, error = result.arrays("fit", "residual", "error_sd")
    squares, present = np.nan_to_num(residual / error) ** 2, ~protocol.missing
    numbers = np.arange(1, protocol.electrode_count + 1)
    roles = {"driving": protocol.currents[:, None], "measuring": protocol.weights}
    for shift, (role, weights) in zip((-0.2, 0.2), roles.items(), strict=True):
        use = np.abs(weights) * present[..., None]
        total = use.sum(axis=(0, 1))
        mean = np.einsum("pr,pre->e", squares, use) / np.where(total > 0, total, np.nan)
        ax.plot(numbers + shift, np.sqrt(mean), "o", markersize=4, label=role)
    ax.axhline(1, color="0.6", linewidth=1)
    ax.set(xlabel="electrode", ylabel="rms residual / error sd", ylim=limits or (0, None))
    ax.set_xticks(numbers[:: -(-len(numbers) // 8)])
    ax.locator_params("y", nbins=4)
    ax.legend(fontsize=8, ncols=2, loc="lower right")
    ax.set_title("Residuals by electrode", fontsize=11, y=1.0)
    return ax


def predictive_checks(result: Record, ax: Axes | None = None, limits: Limits = None) -> Axes:
    """The posterior predictive p-value of each electrode, and the overall one as a line."""
    ax = axes_or_new(ax)
    overall, p_values, numbers = result.arrays(
        "checks", "p_value", "electrode_p_value", "electrode"
    )
    ax.axhspan(-0.03, 0.01, color="#f6d5d5")
    ax.axhline(overall, color="0.6", linewidth=1)
    ax.plot(numbers, p_values, "o", markersize=4)
    ax.set(xlabel="electrode", ylabel="p-value", ylim=limits or (-0.03, 1.03))
    ax.set_xticks(numbers[:: -(-len(numbers) // 8)])
    ax.set_title("Posterior predictive check", fontsize=11, y=1.0)
    return ax
