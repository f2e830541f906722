"""Persistent homology, and the distances between its results. `docs/engines.md` has the mathematics.

- `cubical` finds the barcodes of binary stacks, and `rips` those of point clouds. Each has two `engines`.
- `wasserstein` and `bottleneck` compare diagrams.
- `distances` compares signatures exactly, and `angles` does so quickly enough for a search.
- `stability` has the papers' bounds on how far noise moves a signature.
"""
