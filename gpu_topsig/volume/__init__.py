"""Activities filmed by several cameras, by the barcodes of the solid that the figure's outline sweeps out in time.

It follows Jimenez, Medrano, Monaghan and O'Connor, "Designing a Topological Algorithm for 3D Activity Recognition".
`pipeline` runs the paper's steps in order. Its section 2 prepares the movements:

- Read the cameras' silhouettes as `footage`, or read voxels or points that are ready made: `readers`.
- Bring them to metres, with z up: `units_and_axes`.
- Carve the `subject` out of the silhouettes. It is one part of their `visual_hull`, as seen through the `lenses`.
- Cut the recording into movements: `pipeline`.

Its section 3 has five numbered steps. `voxels` projects each frame on a vertical plane (1), and stacks the
projections (2). `filtrations` finds the stack's barcodes (3), and counts their bars in windows (4).
The matchers that `method` lists compare those signatures (5).

`method` offers this to a sweep, and `arrays` offers the carving and the cutting for one recording.
"""
