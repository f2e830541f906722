"""Barcodes of binary stacks, filtered by distance from a plane. `docs/engines.md` has the mathematics.

`engines.find_barcodes` takes `stacks` and `planes`, and gives `barcodes`, by one of two engines:

- `gudhi_engine` builds the papers' complex (`surface`) and reduces its boundary matrix.
- The fast engine needs no matrix:

  1. `cubes` finds the unit cubes.
  2. `basins` shrinks them to small `graphs`. The formulas in `contacts` find the few cells that matter, and `tracing`
     finds their basins.
  3. `pairing` pairs births with deaths in those graphs, and sorts the bars.

Any other direction takes the first two steps in timed sweeps. `octants` reads their graphs, `directions` pairs them by
height, and `euler` counts them. An `engines.Transform` does so for a mask of any shape.

`engines.count_events` counts the located `events` of the same stacks, by either engine.
"""
