"""Any binary shape of two or three axes, by its persistent homology transform (Turner, Mukherjee and Boyer, 2014).

`arrays` computes the transform of a mask in memory, with the engines in `gpu_topsig.topology.cubical`. For a sweep,
`reader` turns a file into a mask, `method` centres, scales and transforms it, and `matchers` compares the results.
"""
