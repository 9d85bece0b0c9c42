"""Argument parsing, progress and exit statuses."""
