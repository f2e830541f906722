"""Actions from motion capture, by the persistent homology of the attractors that their joints trace.

`pipeline` runs the paper's steps in order. Each is done here:

1. Read a clip as a `motion`: `readers`, with `kinematics` for the formats that store angles.
2. Make a scalar series of each coordinate of each joint: `series`. It chooses the `joints`, which `anatomy` and
   `skeletons` name. It has `cleaning` mend the clip and check its `plausibility`, sets the rate, and removes the
   person's place, heading and size in `body_frame`.
3. Reconstruct each series' attractor by the method of delays (section 3.1): `embedding`.
   `embedding_estimates` suggests a delay and a dimension.
4. Find the Vietoris-Rips diagrams, with or without temporal links (sections 3.2 and 4): `gpu_topsig.topology.rips`.
5. Compare clips by the Wasserstein distance (section 4): `matchers`, which use `summaries` of the diagrams.
6. Compare with the baseline of chaotic invariants (section 5): `chaos`.

`method` offers this to a sweep, which keeps diagrams as `stored` describes. `arrays` offers it for data in memory.
"""
