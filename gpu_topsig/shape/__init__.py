"""Any binary shape of two or three axes, by its persistent homology transform (Turner, Mukherjee and Boyer, 2014).

`arrays` computes the transform of a mask in memory, with the engines in `gpu_topsig.topology.cubical`.
"""
