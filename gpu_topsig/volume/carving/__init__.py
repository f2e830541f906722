"""From the silhouettes of calibrated cameras to the voxels of the subject."""
