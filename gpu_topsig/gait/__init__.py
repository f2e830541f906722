"""People and periodic actions from silhouettes, by the barcodes of the surface that they sweep out in time.

Start at `method`, which runs the papers' steps in order for a sweep. `arrays` runs them for data in memory.

1. Find the sequences, and read their frames: `reader`.
2. Crop each frame to its figure: `cropping`. A long recording gives several sequences: `recordings`.
3. Scale, centre and stack the frames: `alignment`.
4. Find the barcodes of the stack's surface: `gpu_topsig.topology.cubical`.
5. Count the bars in windows of levels, and their births on a grid on the body: `signatures`.
6. Compare signatures: `matchers`. The methods without topology that we compare with are in `baselines`.
"""
