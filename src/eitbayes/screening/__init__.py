"""Faults that no model should absorb: order, wiring, dead leads."""
