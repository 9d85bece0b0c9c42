"""The compiled sweeps over a schedule: multifrontal Cholesky elimination and its reverse.

All work is on 2×2 tiles, which fill the registers of AVX2. Where a count is odd, the last tile
repeats its row or column. Each tile loads before it stores, so the repeat does no harm.
A panel holds columns of the Cholesky factor, with the reciprocal on the diagonal.
"""

from eitbayes.arrays import Array, Indices
from eitbayes.compiled import compiled, inlined, inlined_sums
from eitbayes.linalg.lanes import LANES, Lanes, broadcast, load, sqrt, store
from eitbayes.linalg.schedule import ParameterRows, Schedule


@inlined_sums
def _tile(
    left: Array, row_0: int, row_1: int, right: Array, column_0: int, column_1: int,
    stride: int, count: int,
) -> tuple[Lanes, Lanes, Lanes, Lanes]:  # fmt: skip
    """The four dot products of two contiguous rows with two strided columns."""
    sum_00 = sum_01 = sum_10 = sum_11 = broadcast(left, 0.0)
    for step in range(count):
        left_0, left_1 = load(left, row_0 + step), load(left, row_1 + step)
        right_0 = load(right, column_0 + step * stride)
        right_1 = load(right, column_1 + step * stride)
        sum_00 += left_0 * right_0
        sum_01 += left_0 * right_1
        sum_10 += left_1 * right_0
        sum_11 += left_1 * right_1
    return sum_00, sum_01, sum_10, sum_11


@inlined
def _clear(work: Array, front: int, size: int) -> None:
    """Zero the lower triangle, and the entries above it that diagonal tiles touch."""
    for row in range(size):
        for column in range(min(row + 2, size)):
            store(work, front + row * size + column, broadcast(work, 0.0))


@inlined
def _factor_panel(
    work: Array, front: int, size: int, pivots: int, factor: Array, panel: int
) -> None:
    one = broadcast(work, 1.0)
    for j0 in range(0, pivots, 2):
        j1 = min(j0 + 1, pivots - 1)
        pivot_0, pivot_1 = panel + j0 * pivots, panel + j1 * pivots
        s00, s01, s10, s11 = _tile(factor, pivot_0, pivot_1, factor, pivot_0, pivot_1, 1, j0)
        scale_0 = scale_1 = one / sqrt(load(work, front + j0 * size + j0) - s00)
        link = broadcast(work, 0.0)
        if j1 > j0:
            link = (load(work, front + j1 * size + j0) - s10) * scale_0
            scale_1 = one / sqrt(load(work, front + j1 * size + j1) - s11 - link * link)
            store(factor, pivot_1 + j0, link)
        store(factor, pivot_0 + j0, scale_0)
        store(factor, pivot_1 + j1, scale_1)
        for i0 in range(j1 + 1, size, 2):
            i1 = min(i0 + 1, size - 1)
            row_0, row_1 = panel + i0 * pivots, panel + i1 * pivots
            s00, s01, s10, s11 = _tile(factor, row_0, row_1, factor, pivot_0, pivot_1, 1, j0)
            for i, row, first, second in ((i0, row_0, s00, s01), (i1, row_1, s10, s11)):
                first = (load(work, front + i * size + j0) - first) * scale_0
                second = (load(work, front + i * size + j1) - second - first * link) * scale_1
                store(factor, row + j0, first)
                store(factor, row + j1, second)


@inlined
def _update_parent(schedule: Schedule, index: int, work: Array, factor: Array, panel: int) -> None:
    """Add the front's Schur complement straight into its parent."""
    size, pivots, front = schedule.size[index], schedule.pivots[index], schedule.offset[index]
    parent = schedule.parent[index]
    target, target_size = schedule.offset[parent], schedule.size[parent]
    place = schedule.row_in_parent[schedule.row_start[index] :]
    for i0 in range(pivots, size, 2):
        i1 = min(i0 + 1, size - 1)
        row_0, row_1 = panel + i0 * pivots, panel + i1 * pivots
        own_0, own_1 = front + i0 * size, front + i1 * size
        to_0, to_1 = target + place[i0] * target_size, target + place[i1] * target_size
        for j0 in range(pivots, i0 + 1, 2):
            j1 = min(j0 + 1, size - 1)
            column_0, column_1 = panel + j0 * pivots, panel + j1 * pivots
            s00, s01, s10, s11 = _tile(factor, row_0, row_1, factor, column_0, column_1, 1, pivots)
            at_0, at_1 = place[j0], place[j1]
            s00 = load(work, to_0 + at_0) + (load(work, own_0 + j0) - s00)
            s01 = load(work, to_0 + at_1) + (load(work, own_0 + j1) - s01)
            s10 = load(work, to_1 + at_0) + (load(work, own_1 + j0) - s10)
            s11 = load(work, to_1 + at_1) + (load(work, own_1 + j1) - s11)
            store(work, to_0 + at_0, s00)
            store(work, to_0 + at_1, s01)
            store(work, to_1 + at_0, s10)
            store(work, to_1 + at_1, s11)


@compiled
def eliminate(
    schedule: Schedule, parameters: Array, work: Array, factor: Array, keep_factor: bool
) -> None:
    """Assemble and eliminate, which leaves the complement in the root front's lower triangle.

    Without `keep_factor` every panel overwrites the last, and so stays in cache.
    """
    root = len(schedule.size) - 1
    for index in range(root + 1):
        size, front = schedule.size[index], schedule.offset[index]
        if index == 0 or schedule.parent[index - 1] != index:
            _clear(work, front, size)
        for term in range(schedule.term_start[index], schedule.term_start[index + 1]):
            at = schedule.term_position[term]
            value = load(parameters, schedule.term_parameter[term])
            store(work, at, load(work, at) + broadcast(work, schedule.term_weight[term]) * value)
        if index == root:
            break
        panel = schedule.panel[index] if keep_factor else 0
        _factor_panel(work, front, size, schedule.pivots[index], factor, panel)
        if schedule.opens_parent[index]:
            parent = schedule.parent[index]
            _clear(work, schedule.offset[parent], schedule.size[parent])
        _update_parent(schedule, index, work, factor, panel)


@inlined
def _reverse_panel(
    work: Array, front: int, size: int, pivots: int, factor: Array, panel: int
) -> None:
    """Z[I, j] = −Z[I, I] l_j and Z[j, j] = −l_jᵀ Z[I, j], for each pivot j from last to first."""
    zero = broadcast(work, 0.0)
    for j0 in range((pivots - 1) // 2 * 2, -1, -2):
        j1 = min(j0 + 1, pivots - 1)
        scale_0 = zero - load(factor, panel + j0 * pivots + j0)
        scale_1 = zero - load(factor, panel + j1 * pivots + j1)
        link = load(factor, panel + j1 * pivots + j0) if j1 > j0 else zero
        below, count = j1 + 1, size - j1 - 1
        column_0, column_1 = panel + below * pivots + j0, panel + below * pivots + j1
        own_0, own_1 = front + j0 * size, front + j1 * size
        for i0 in range(below, size, 2):
            i1 = min(i0 + 1, size - 1)
            row_0, row_1 = front + i0 * size + below, front + i1 * size + below
            s00, s01, s10, s11 = _tile(
                work, row_0, row_1, factor, column_0, column_1, pivots, count
            )
            for i, first, second in ((i0, s00, s01), (i1, s10, s11)):
                second = second * scale_1
                first = (first + second * link) * scale_0
                store(work, front + i * size + j0, first)
                store(work, front + i * size + j1, second)
                store(work, own_0 + i, first)
                store(work, own_1 + i, second)
        s00, s01, s10, s11 = _tile(
            work, own_0 + below, own_1 + below, factor, column_0, column_1, pivots, count
        )
        s11 = s11 * scale_1
        s10 = (s10 + s11 * link) * scale_0
        store(work, own_1 + j1, s11)
        store(work, own_1 + j0, s10)
        store(work, own_0 + j1, s10)
        store(work, own_0 + j0, (s00 + s10 * link) * scale_0)


@compiled
def reverse(schedule: Schedule, work: Array, factor: Array, gradient: Array) -> None:
    """From dℓ/d(complement), symmetric and in the root front, add dℓ/d(parameters)."""
    root = len(schedule.size) - 1
    for index in range(root, -1, -1):
        size, pivots, front = schedule.size[index], schedule.pivots[index], schedule.offset[index]
        if index < root:
            parent = schedule.parent[index]
            place = schedule.row_in_parent[schedule.row_start[index] :]
            for row in range(pivots, size):
                source = schedule.offset[parent] + place[row] * schedule.size[parent]
                for column in range(pivots, size):
                    store(work, front + row * size + column, load(work, source + place[column]))
            _reverse_panel(work, front, size, pivots, factor, schedule.panel[index])
        for term in range(schedule.term_start[index], schedule.term_start[index + 1]):
            at = schedule.term_parameter[term]
            value = load(work, schedule.term_position[term])
            store(
                gradient,
                at,
                load(gradient, at) + broadcast(work, schedule.term_slope[term]) * value,
            )


@compiled
def back_substitute(schedule: Schedule, factor: Array, values: Array) -> None:
    """Given the kept unknowns in `values` (unknowns, LANES), solve for the eliminated ones.

    The factor is that of one matrix, and the lanes are right-hand sides.
    """
    for index in range(len(schedule.size) - 2, -1, -1):
        size, pivots, panel = schedule.size[index], schedule.pivots[index], schedule.panel[index]
        unknown = schedule.unknown[schedule.row_start[index] :]
        for column in range(pivots - 1, -1, -1):
            total = broadcast(values, 0.0)
            for row in range(column + 1, size):
                entry = broadcast(values, load(factor, panel + row * pivots + column))
                total -= entry * load(values, unknown[row])
            scale = broadcast(values, load(factor, panel + column * pivots + column))
            store(values, unknown[column], total * scale)


@compiled
def to_lanes(batch: Array, lanes: Array) -> None:
    """Transpose (at most LANES, entries) into (entries, LANES). Spare lanes repeat the last row."""
    last = len(batch) - 1
    for entry in range(batch.shape[1]):
        for lane in range(LANES):
            lanes[entry, lane] = batch[min(lane, last), entry]


@compiled
def seed_root(seeds: Array, root: Array, size: int) -> None:
    """Fill the symmetric `root` (size², LANES) from gradients by its packed entries."""
    last, entry = len(seeds) - 1, 0
    for row in range(size):
        for column in range(row, size):
            for lane in range(LANES):
                value = seeds[min(lane, last), entry] * (1.0 if row == column else 0.5)
                root[row * size + column, lane] = root[column * size + row, lane] = value
            entry += 1


@compiled
def project_terms(
    rows: ParameterRows, basis: Array, wanted: Indices, block: Array, out: Array
) -> None:
    """out[p] = (basisᵀ A_p basis).flat[wanted], with the lanes of `block` (side²) as scratch.

    The lanes run along the columns of `basis` (unknowns, side), which must fill them. Only the
    upper triangle is worked out.
    """
    side = basis.shape[1]
    width = side // LANES
    for parameter in range(len(out)):
        for at in range(len(block)):
            store(block, at, broadcast(block, 0.0))
        for row in range(rows.start[parameter], rows.start[parameter + 1]):
            left = basis[rows.unknown[row]]
            for part in range(width):
                right = broadcast(basis, 0.0)
                for term in range(rows.term_start[row], rows.term_start[row + 1]):
                    other = load(basis, rows.other[term] * width + part)
                    right += broadcast(basis, rows.weight[term]) * other
                for line in range((part + 1) * LANES):
                    at = line * width + part
                    store(block, at, load(block, at) + broadcast(basis, left[line]) * right)
        for entry in range(len(wanted)):
            out[parameter, entry] = block[wanted[entry] // LANES, wanted[entry] % LANES]
