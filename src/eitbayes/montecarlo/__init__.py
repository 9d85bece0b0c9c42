"""Kernels, warm-up and diagnostics for any log density. Knows nothing of EIT."""
