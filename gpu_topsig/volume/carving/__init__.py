"""From the silhouettes of calibrated cameras to the voxels of the subject.

`subject` runs the steps in order:

1. Find roughly where the subject is: `triangulation`.
2. Keep the voxels that every silhouette allows: `visual_hull`. It looks up `packed_masks` in the boxes that
   `cubes_to_pixels` finds through the `lenses`.
3. Keep the one part of those that is the subject: `connected_components`.
4. Check that it accounts for the silhouettes: `coverage`.
"""
