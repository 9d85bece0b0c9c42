"""Breaths, the heartbeat and indices of ventilation, with intervals. For research only."""

from eitbayes.lungs.analysis import Lungs, analyse, describe
from eitbayes.lungs.interop import to_eitprocessing

__all__ = ["Lungs", "analyse", "describe", "to_eitprocessing"]
