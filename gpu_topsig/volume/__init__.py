"""Activities filmed by several cameras, by the barcodes of the solid that the figure's outline sweeps out in time.

It follows Jimenez, Medrano, Monaghan and O'Connor, "Designing a Topological Algorithm for 3D Activity Recognition".
`pipeline` runs the paper's steps in order. Its section 2 prepares the movements:

- Read the cameras' silhouettes as `footage`, or read voxels or points that are ready made: `readers`.
- Bring them to metres, with z up: `units_and_axes`.
- Carve the figure out of the silhouettes: `carving`. The result is `voxels`.
- Cut the recording into movements: `cutting`.

Its section 3 has five numbered steps:

1. Project each frame on a vertical plane: `projection`.
2. Stack the projections, with their centres of mass in line: `stacking`.
3. Filter the stack by distance from each plane, and find the barcodes: `filtrations`, and `subvolumes` along time.
4. Count the bars in windows, which gives the signature: `windows`. They hold equal shares of the `cell_counts`.
5. Compare signatures: `matchers`.

`method` offers this to a sweep, and `arrays` offers the carving and the cutting for one recording.
"""
