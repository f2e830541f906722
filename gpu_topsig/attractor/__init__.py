"""Actions from motion capture, by the persistence of their attractors."""
