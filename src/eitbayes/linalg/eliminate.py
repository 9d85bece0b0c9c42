"""Supernodal Cholesky elimination over a schedule.

All work is on tiles. Each loads before it stores, so a repeated row or column does no harm.
A panel of the factor has the reciprocal on its diagonal. A complex matrix is symmetric, not
Hermitian, so its factor L Lᵀ has no conjugates. Its real part is definite, so it needs no pivoting.
"""

from eitbayes.arrays import Array, Indices
from eitbayes.compiled import compiled, inlined
from eitbayes.linalg.lanes import LANES, Strip, broadcast, crossed, height, load, sqrt, store, strip
from eitbayes.linalg.schedule import Schedule
from eitbayes.linalg.tiles import tile


@compiled
def to_lanes(batch: Array, lanes: Array) -> None:
    """Transpose (at most LANES, entries) into (entries, LANES). Spare lanes repeat the last row."""
    last = len(batch) - 1
    for entry in range(batch.shape[1]):
        for lane in range(LANES):
            lanes[entry, lane] = batch[min(lane, last), entry]


@compiled
def eliminate(
    schedule: Schedule, parameters: Array, work: Array, factor: Array, panels: Indices
) -> None:
    """Assemble and eliminate, which leaves the complement in the root panel's lower triangle.

    Each front's factor starts at its entry of `panels`. Where none is kept, it may take the
    front's own place in `work`.
    """
    root = len(schedule.size) - 1
    for index in range(root + 1):
        opened = index
        for _ in range(schedule.opens[index]):
            _assemble(schedule, opened, parameters, work)
            opened = schedule.parent[opened]
        if index < root:
            size, pivots, panel = schedule.size[index], schedule.pivots[index], panels[index]
            _factor_panel(work, schedule.offset[index], size, pivots, factor, panel)
            _update_ancestors(schedule, index, work, factor, panel)


@inlined
def _assemble(schedule: Schedule, index: int, parameters: Array, work: Array) -> None:
    for at in range(schedule.size[index] * schedule.pivots[index]):
        store(work, schedule.offset[index] + at, broadcast(work, 0.0))
    for term in range(schedule.term_start[index], schedule.term_start[index + 1]):
        at, weight = load(schedule.term_position, term), load(schedule.term_weight, term)
        value = load(parameters, load(schedule.term_parameter, term))
        store(work, at, load(work, at) + broadcast(work, weight) * value)


@inlined
def _factor_panel(
    work: Array, front: int, size: int, pivots: int, factor: Array, panel: int
) -> None:
    one = broadcast(work, 1.0)
    for j0 in range(0, pivots, 2):
        j1 = min(j0 + 1, pivots - 1)
        row_0, row_1 = j0 * pivots, j1 * pivots
        s00, s10 = load(work, front + row_0 + j0), load(work, front + row_1 + j0)
        s11 = load(work, front + row_1 + j1)
        for step in range(j0):
            upper, lower = load(factor, panel + row_0 + step), load(factor, panel + row_1 + step)
            s00, s10, s11 = s00 - upper * upper, s10 - upper * lower, s11 - lower * lower
        scale_0 = scale_1 = one / sqrt(s00)
        link = broadcast(work, 0.0)
        if j1 > j0:
            link = s10 * scale_0
            scale_1 = one / sqrt(s11 - link * link)
            store(factor, panel + row_1 + j0, link)
        store(factor, panel + row_0 + j0, scale_0)
        store(factor, panel + row_1 + j1, scale_1)
        for i in range(j1 + 1, size, height(work)):
            rows = strip(work, i, size) * pivots
            first, second = tile(
                load(work, front + j0 + rows), load(work, front + j1 + rows),
                factor, panel + rows, 1, factor, panel + row_0, panel + row_1, 1, range(j0),
            )  # fmt: skip
            first = first * scale_0
            store(factor, panel + j0 + rows, first)
            store(factor, panel + j1 + rows, (second - first * link) * scale_1)


@inlined
def _update_ancestors(
    schedule: Schedule, index: int, work: Array, factor: Array, panel: int
) -> None:
    """Add the front's Schur complement straight into the panels that it belongs to."""
    size, pivots = schedule.size[index], schedule.pivots[index]
    for j in range(pivots, size, height(work)):
        columns = strip(work, j, size)
        for i in range(j, size, height(work)):
            rows = strip(work, i, size)
            left, right = crossed(panel + rows * pivots, panel + columns * pivots)
            sums = load(factor, left) * load(factor, right)
            for step in range(1, pivots):
                sums += load(factor, left + step) * load(factor, right + step)
            # An entry above the diagonal may land on the diagonal's, which is stored after it.
            at = in_ancestors(schedule, index, rows, columns)
            store(work, at, load(work, at) - sums)


@inlined
def in_ancestors(schedule: Schedule, index: int, rows: Strip, columns: Strip) -> Strip:
    """Where the workspace holds a square tile of the front's boundary."""
    rows, columns = crossed(rows, schedule.row_start[index] + columns)
    listed = load(schedule.column_rows, columns)
    return load(schedule.column, columns) + load(schedule.row_offset, listed + rows)
