"""Actions from motion capture, by the persistent homology of the attractors that their joints trace.

The paper's steps, and the file that does each:

1. Read a clip as a `motion`: `readers`. Where it shows several people, `tracking` follows one.
2. Make a scalar series of each coordinate of each joint: `series`, after `cleaning` has mended the chosen `joints`.
3. Reconstruct each series' attractor by the method of delays (section 3.1), and find its Vietoris-Rips diagrams,
   with or without temporal links (sections 3.2 and 4): `pipeline`.
4. Compare clips by the Wasserstein distance (section 4): `matchers`.
5. Compare with the baseline of chaotic invariants (section 5): `chaos`.

`method` offers this to a sweep, and `arrays` offers it for data in memory.
"""
