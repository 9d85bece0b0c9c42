"""Meshes, bodies, electrodes and protocols."""
