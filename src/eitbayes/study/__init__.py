"""Whole analyses, and the public result."""
