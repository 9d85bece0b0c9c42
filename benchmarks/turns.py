"""Timing by turns, so that a busy machine slows all contestants alike."""

import time

import numpy as np


def alternate(contestants, rounds, clock=time.perf_counter):
    """The median seconds of each."""
    seconds = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, work in contestants.items():
            start = clock()
            work()
            seconds[name].append(clock() - start)
    return {name: np.median(each) for name, each in seconds.items()}
