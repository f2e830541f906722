"""Barcodes of point clouds, under the Vietoris-Rips filtration.

`diagrams` is the way in. The fast engine sorts the `edges`, and then adds them one by one (`cycles`), asking at each
how its ends' common neighbours are connected.
"""
