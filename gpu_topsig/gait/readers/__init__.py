"""Sequences of silhouettes: `finding` says where they are, and `silhouettes` lists and opens each one.

Both go by the table of formats in `gpu_topsig.readers.formats`.
"""
