"""Barcodes of point clouds, under the Vietoris-Rips filtration."""
