"""Batched sparse elimination and its reverse sweep. Knows nothing of EIT."""
