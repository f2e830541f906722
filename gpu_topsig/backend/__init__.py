"""Device choice and kernel compilation. No other package imports Numba or CuPy.

A kernel is written once (`kernels`), from a few `primitives`, `bits` and job `tables`. Numba compiles it for the
CPU and `cuda` for the GPU, and one of the `devices` launches it. A GPU must first earn `trust`. `interchange` takes in
other libraries' arrays, and `threads` shares other array work among the cores.
"""
