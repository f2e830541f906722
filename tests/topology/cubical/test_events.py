"""Located events, against their definition written out on GUDHI."""

import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.topology.cubical.surface import surface
from tests.support.volumes import assert_same_barcodes, from_cubes, nested_shells, random_volumes

# For each corner: the steps in columns and in rows that lead away from it.
AWAY = [(-1, -1), (1, 1), (1, -1), (-1, 1)]
engines = pytest.mark.parametrize("engine", ["fast", "gudhi"])


def plain_events(stack):
    """Sort the pixels by diagonal and then by row, and filter the surface by their places in that order."""
    vertices, triangles = surface(stack, np)
    found = []
    for corner, (across, down) in enumerate(AWAY):
        pixels = sorted(np.ndindex(stack.shape[1:]), key=lambda at: (down * at[0] + across * at[1], down * at[0]))
        place_of = {pixel: place for place, pixel in enumerate(pixels)}
        places = np.array([place_of[row, column] for _, row, column in vertices.tolist()], float)
        tree = gudhi.SimplexTree()
        tree.insert_batch(np.arange(len(places))[None], places)
        edges = np.concatenate([triangles[:, pair] for pair in ([0, 1], [0, 2], [1, 2])])
        for simplices in (edges, triangles):
            tree.insert_batch(simplices.T, places[simplices].max(axis=1))
        for dimension, (birth, death) in tree.persistence(homology_coeff_field=2):
            if dimension == 0:
                found.append([corner, 0, *pixels[int(birth)]])
            if dimension == 0 and death < np.inf:
                found.append([corner, 1, *pixels[int(death)]])
            if dimension == 1 and death == np.inf:
                found.append([corner, 2, *pixels[int(birth)]])
    return sorted(found)


@engines
def test_events_equal_the_definition_on_hard_volumes_and_a_walk(engine, walk):
    for stack in [*random_volumes(3, 16), nested_shells(2), ts.align(walk, height=32)]:
        assert ts.events(stack, engine=engine).tolist() == plain_events(stack)


@given(arrays(bool, array_shapes(min_dims=3, max_dims=3, min_side=1, max_side=4)).filter(np.any))
def test_events_equal_the_definition_on_any_cubes(cubes):
    stack = from_cubes(cubes)
    assert ts.events(stack).tolist() == plain_events(stack)


def test_a_rings_loops_are_born_at_the_corners_of_its_hole():
    ring = from_cubes([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]])
    from_top_left = [event[1:] for event in ts.events(ring).tolist() if event[0] == 1]
    assert from_top_left == [[0, 0, 0], [2, 3, 3], [2, 6, 6]]


@engines
def test_locating_changes_no_bar_whichever_planes_are_kept(engine):
    stacks = pack([*random_volumes(4, 6), np.zeros((3, 3, 3), bool)], CPU)
    planes = ["top-left", "bottom"]
    located = find_barcodes(stacks, planes, engine, locate=True)
    assert_same_barcodes(located, find_barcodes(stacks, planes, engine))
    assert len(located.events) == sum(len(ts.events(stacks.unpack(index))) for index in range(6))


def test_real_walks(real_data):
    for path in ("casia-c/001/fb00", "casia-b/068/cl-01/036"):
        stack = ts.align(ts.read(real_data / path), height=64)
        assert ts.events(stack).tolist() == plain_events(stack)
