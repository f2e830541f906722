"""Recordings: cameras with their calibrations, grids of voxels, and point clouds."""
