"""How well the chains mixed."""

import numpy as np
from matplotlib.axes import Axes

from eitbayes.figures.canvas import Limits, axes_or_new, log_ticks
from eitbayes.montecarlo.diagnostics import MAX_NESTED_R_HAT, MIN_ESS
from eitbayes.results.record import Record


def trace(
    result: Record, ax: Axes | None = None, limits: Limits = None, probe: int | None = None
) -> Axes:
    """Every chain's conductivity at one probe, by default the one that mixed worst.

    Each group of chains that shared a starting point has one colour.
    """
    ax = axes_or_new(ax)
    values, groups = result.arrays("posterior", "conductivity_at_probes", "superchain")
    if probe is None:
        spread = np.maximum(values.var(axis=(0, 1)), np.finfo(float).tiny)
        probe = int((values.mean(axis=1).var(axis=0) / spread).argmax())
    for chain, group in zip(values[:, :, probe], groups, strict=True):
        ax.plot(chain, color=f"C{group}", linewidth=0.5, alpha=0.6)
    place = ", ".join(f"{each:.3g}" for each in result.arrays("constant_data", "probes")[0][probe])
    ax.set(xlabel="draw", ylabel=f"conductivity ({result.units})", yscale="log", ylim=limits)
    log_ticks(ax.yaxis, *ax.get_ylim())
    ax.set_title(f"Chains at ({place}) m", fontsize=11, y=1.0)
    return ax


def diagnostics(result: Record, ax: Axes | None = None, limits: Limits = None) -> Axes:
    """One dot for each monitored quantity. All must lie in the green corner."""
    ax = axes_or_new(ax)
    nested, bulk, tail = result.arrays("diagnostics", "nested_r_hat", "ess_bulk", "ess_tail")
    ess = np.minimum(bulk, tail)
    right = 1.05 * np.nanmax(ess, initial=1.5 * MIN_ESS)
    ax.fill_between([MIN_ESS, right], 1, MAX_NESTED_R_HAT, color="#d9efd9")
    ax.plot(ess, nested, ".", markersize=4)
    ax.set(xlabel="effective sample size", ylabel="nested R-hat", xlim=(0, right), ylim=limits)
    ax.locator_params(nbins=5)
    ax.set_title("Convergence of each quantity", fontsize=11, y=1.0)
    return ax
