"""Priors, noise and the posterior."""
