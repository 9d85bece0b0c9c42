"""What a run stores, and its summaries."""
