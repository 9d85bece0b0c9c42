"""Plots. Each takes the axes to draw on, so that it can go into a paper."""
