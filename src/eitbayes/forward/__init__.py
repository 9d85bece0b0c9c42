"""Conductivity to voltages, and derivatives."""
