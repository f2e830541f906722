"""Device choice and kernel compilation. No other package imports Numba or CuPy."""
