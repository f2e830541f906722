"""Disjoint sets, for kernels on the CPU."""

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Array, Int


@step
def root(parents: Array, node: Int) -> Int:
    """Find the root of a node's tree, and halve the path to it."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
