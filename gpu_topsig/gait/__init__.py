"""People and periodic actions from silhouettes, by the barcodes of the surface that they sweep out in time.

`pipeline` runs the papers' steps in order. Each is done here:

1. Read the frames: `readers`.
2. Crop each to its figure: `masks`.
3. Choose each frame's scale: `scaling`. Centre and stack the frames: `alignment`.
4. Find the barcodes of the stack's surface: `gpu_topsig.topology.cubical`.
5. Count the bars in windows, which gives the papers' signature: `windows`.
   Count on a `body_grid` where bars are born under planes that tilt in time, for the located signature: `located`.
6. Compare signatures: `matchers`. The methods without topology that we compare with are in `baselines`.

`method` and `ingest` offer this to a sweep, and `arrays` offers it for data in memory.
"""
