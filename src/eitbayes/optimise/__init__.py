"""The optimiser, for any density. Knows nothing of EIT."""
