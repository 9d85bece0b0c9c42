"""One small reader or writer a format."""
