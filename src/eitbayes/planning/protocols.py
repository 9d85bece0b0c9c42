"""The protocols that a rig could run in place of its own."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.geometry.patterns import pattern_rows
from eitbayes.geometry.protocol import Protocol
from eitbayes.linalg.dense import gram_matrix, whitened
from eitbayes.linalg.packed import unpack
from eitbayes.planning.instrument import Instrument, entering
from eitbayes.planning.planner import Planner
from eitbayes.setup.schema import ProtocolSettings

_ALL_STEPS_UP_TO = 4  # Beyond it, drives span each eighth of the ring, and one less than half.
_EXCHANGE_ROUNDS = 3


def varied(own: ProtocolSettings | None, instrument: Instrument, **keys: Any) -> ProtocolSettings:
    """A table with these `keys`, which keeps to the instrument's current and its omissions."""
    protocol = instrument.protocol
    keys = {"measure": own.measure if own else "adjacent"} | keys
    patterns = entering(pattern_rows(keys["drive"], protocol.electrode_count))
    keys["current"] = instrument.current / (patterns if np.ptp(patterns) else patterns[0])
    keys["driven"] = "kept" if protocol.driven[~protocol.missing].any() else "omitted"
    if own and own.omit_neighbours and not own.quadruples:
        keys["omit_neighbours"] = own.omit_neighbours
    return ProtocolSettings.checked(keys, "protocol")


def standard_protocols(
    own: ProtocolSettings | None, instrument: Instrument
) -> dict[str, ProtocolSettings]:
    """By name. Each drive is read on adjacent pairs, and on pairs like its own."""
    count = instrument.protocol.electrode_count
    steps = {*range(1, _ALL_STEPS_UP_TO + 1), *(count * np.arange(1, 5) // 8), count // 2 - 1}
    names = {1: "adjacent", count / 2: "opposite"}
    drives = [
        names.get(step, f"skip {step - 1}") for step in sorted(steps) if 0 < 2 * step <= count
    ]
    pairs = [(drive, measure) for drive in drives for measure in dict.fromkeys(["adjacent", drive])]
    if varied(own, instrument, drive="adjacent").driven == "kept" and not instrument.excluded:
        pairs.append(("trigonometric", "adjacent"))
    tables = {
        f"{drive} drive, {measure} readings": varied(own, instrument, drive=drive, measure=measure)
        for drive, measure in pairs
    }
    return {name: table for name, table in tables.items() if _has_readings(table, instrument)}


def adjacent_pairs(patterns: int, instrument: Instrument) -> list[list[int]]:
    """So many neighbouring pairs, counted from 1, spread evenly round the electrodes in use."""
    used = _in_use(instrument)
    firsts = np.arange(patterns) * len(used) // patterns
    return [[used[at], used[(at + 1) % len(used)]] for at in firsts]


def best_pairs(
    patterns: int, own: ProtocolSettings | None, instrument: Instrument, planner: Planner
) -> list[list[int]]:
    """So many drives, counted from 1, that leave log σ least unsure on average.

    This is a Bayesian A-optimal design. Fedorov's exchanges lead to a local optimum from a greedy
    choice, and to another from adjacent drives.
    """
    pairs = [list(each) for each in combinations(_in_use(instrument), 2)]
    if patterns > len(pairs):
        raise InputError(f"patterns: expected up to the {len(pairs)} pairs, found {patterns}")

    def protocol(drives: list[list[int]]) -> Protocol:
        return varied(own, instrument, drive=drives).build(instrument.protocol.electrode_count)

    candidates = _Candidates(protocol(pairs), patterns, instrument, planner)
    adjacent = sorted({pairs.index(sorted(each)) for each in adjacent_pairs(patterns, instrument)})
    designs = [[pairs[at] for at in candidates.improved(start)] for start in ([], adjacent)]
    return min(designs, key=lambda each: planner.merit(protocol(each), instrument).uncertainty)


class _Candidates:
    """Drives between pairs of electrodes, which are all read alike."""

    def __init__(self, every: Protocol, patterns: int, instrument: Instrument, planner: Planner):
        model, self._patterns = planner.model, patterns
        count, size = every.electrode_count, len(model.resistance)
        variance = instrument.change_variance(every.read(unpack(model.resistance)), patterns)
        self._weights = np.where(instrument.present(every), variance**-0.5, 0.0)
        self._ends = every.currents.argmax(axis=1), every.currents.argmin(axis=1)
        # A pair's readings are the difference of those under its ends' currents to the ground.
        grounded = instrument.current * (np.eye(count) - np.eye(count)[-1])
        rows = Protocol(grounded, every.measurements).read(unpack(np.eye(size)))
        self._by_end = np.moveaxis(rows, 0, -1)  # (electrode, reading, packed)
        self._rows = sparse.csr_array(self._by_end.reshape(-1, size))
        self._covariance = model.errors + gram_matrix(model.slopes.T)
        self._with_field = model.slopes @ _fewest_rows(planner.probe_modes).T

    def improved(self, chosen: list[int]) -> list[int]:
        """Filled up greedily. Then each is exchanged for the best other, while that helps."""
        while len(chosen) < self._patterns:
            chosen = [*chosen, self._best_beside(chosen)]
        for _ in range(_EXCHANGE_ROUNDS):
            before = set(chosen)
            for _ in range(self._patterns):
                chosen = [*chosen[1:], self._best_beside(chosen[1:])]
            if set(chosen) == before:
                break
        return sorted(chosen)

    def _best_beside(self, chosen: list[int]) -> int:
        """The one that takes most from the field's total variance, given those `chosen`."""
        covariance, with_field = self._covariance, self._with_field
        if chosen:
            source, sink = (self._by_end[each[chosen]] for each in self._ends)
            taken = (self._weights[chosen, :, None] * (source - sink)).reshape(-1, len(covariance))
            taken = _fewest_rows(taken)
            taken = whitened(taken @ covariance @ taken.T + np.eye(len(taken)), taken)
            told = taken @ covariance
            covariance = covariance - gram_matrix(told)
            with_field = with_field - told.T @ (taken @ with_field)
        spread = self._in_readings(covariance) + np.eye(self._weights.shape[1])
        explained = np.linalg.solve(spread, self._in_readings(gram_matrix(with_field.T)))
        gains = np.trace(explained, axis1=1, axis2=2)
        gains[chosen] = -np.inf
        return int(gains.argmax())

    def _in_readings(self, covariance: Array) -> Array:
        """(packed, packed) -> (pair, reading, reading), in units of the noise."""
        ends = (self._rows @ (self._rows @ covariance).T).reshape(2 * self._by_end.shape[:2])
        (a, b), weights = self._ends, self._weights
        pairs = ends[a, :, a] - ends[a, :, b] - ends[b, :, a] + ends[b, :, b]
        return weights[:, :, None] * pairs * weights[:, None]


def _fewest_rows(matrix: Array) -> Array:
    """With the same Gram matrix, and no more rows than columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _in_use(instrument: Instrument) -> list[int]:
    count = instrument.protocol.electrode_count
    return [each + 1 for each in range(count) if each not in instrument.excluded]


def _has_readings(table: ProtocolSettings, instrument: Instrument) -> bool:
    try:
        return bool(instrument.present(table.build(instrument.protocol.electrode_count)).any())
    except InputError:  # Few electrodes, less their neighbours, may leave none.
        return False
