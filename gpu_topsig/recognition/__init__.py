"""Search, matchers, protocols and metrics."""
