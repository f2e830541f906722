"""Says why a probe was taken for someone."""
