"""Complexes, the two engines, barcodes and their vectors. `docs/method.md` has the mathematics."""
