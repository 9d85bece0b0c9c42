"""The set-up schema, the built-in set-ups and recordings."""
