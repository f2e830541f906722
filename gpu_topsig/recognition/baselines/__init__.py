"""Methods without topology, for comparison. They work on stores of masks."""
