"""Breaths, the heartbeat and indices of ventilation, with intervals. For research only."""

from eitbayes.lungs.interop import to_eitprocessing
from eitbayes.lungs.ventilation import Lungs, analyse, describe

__all__ = ["Lungs", "analyse", "describe", "to_eitprocessing"]
