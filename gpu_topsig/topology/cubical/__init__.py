"""Barcodes of binary stacks, filtered by distance from a plane. `docs/engines.md` has the mathematics.

`engines.find_barcodes` takes `stacks` and `planes`, and gives `barcodes`, by one of two engines:

- gudhi builds the papers' complex (`surface`) and reduces its boundary matrix (`reduction`).
- fast needs no matrix. `fast` runs its steps:

  1. `cubes` finds the unit cubes.
  2. `basins` shrinks them to small `graphs`. `features` finds the few cells that matter, by the formulas in
     `contacts` and `pinches`, and `tracing` finds their basins.
  3. `merge_trees` pairs births with deaths in those graphs.
  4. `bar_keys` sorts the bars.

`engines.count_events` counts the located `events` of the same stacks, by either engine.
"""
