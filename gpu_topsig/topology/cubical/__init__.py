"""Barcodes of binary stacks, filtered by distance from a plane. `docs/method.md` has the mathematics."""
