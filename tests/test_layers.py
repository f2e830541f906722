"""Imports point down the layers and form no circle, large libraries have homes, and shared code names no method."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import gpu_topsig

ROOT = Path(gpu_topsig.__file__).parent
METHODS = ["gait", "attractor", "volume", "shape"]
# These two lie higher than the rest of their package. The manual shows the gait method's scikit-learn transformers in
# one, and the other has the calls that users make, some of which draw.
TRANSFORMERS = "recognition.transformer"
COLLECTION = "recognition.collection"
# The packages of one layer do not import each other.
LAYERS = [
    ["cli"],
    ["api"],
    [COLLECTION],
    ["plots", TRANSFORMERS],
    METHODS,
    ["recognition"],
    ["sweep"],
    ["store"],
    ["methods"],
    ["readers"],
    ["masks", "geometry"],
    ["topology"],
    ["backend"],
    ["columns"],
    ["errors"],
]
DEPTHS = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
# The one exception: an explanation shows itself as a picture, which it asks for only when it is shown or saved.
DRAWS_ITSELF = ("recognition.explain.explanation", "plots.explanations")
HOMES = {
    "typer": ["cli"],
    "matplotlib": ["plots"],
    "sklearn": [TRANSFORMERS, *METHODS, "recognition"],
    "distributed": ["sweep"],
    "dask_cuda": ["sweep"],
    "zarr": ["store"],
    "av": ["readers"],
    "gudhi": ["topology"],
    "cupy": ["backend"],
    "cupyx": ["backend"],
    "numba": ["backend"],
}


def package_of(module):
    return module if module in (TRANSFORMERS, COLLECTION) else module.partition(".")[0]


@cache
def modules():
    """Each module's syntax tree, by its dotted name below `gpu_topsig`, apart from those that start the program."""
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
    return {
        name.removesuffix(".__init__"): ast.parse(path.read_text("utf-8"))
        for name, path in paths.items()
        if not name.startswith("__")
    }


def imports(tree):
    """The full name of all that some code imports, even within a function or only for the type checker."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


@cache
def import_graph():
    """Which of our modules each one imports, or imports something from."""
    graph = {}
    for module, tree in modules().items():
        names = [name.removeprefix("gpu_topsig.") for name in imports(tree) if name.startswith("gpu_topsig.")]
        graph[module] = {name if name in modules() else name.rpartition(".")[0] for name in names} - {""}
    return graph


def test_every_package_has_a_layer():
    assert set(map(package_of, modules())) == set(DEPTHS)


def test_imports_point_down():
    pairs = [(module, imported) for module, all_imported in import_graph().items() for imported in all_imported]
    assert len(pairs) > 100
    between_packages = [pair for pair in pairs if package_of(pair[0]) != package_of(pair[1])]
    upward = [pair for pair in between_packages if DEPTHS[package_of(pair[1])] <= DEPTHS[package_of(pair[0])]]
    assert upward == [DRAWS_ITSELF]


def test_imports_form_no_circle():
    in_order = TopologicalSorter(import_graph()).static_order()  # it raises CycleError, which lists the circle
    assert set(in_order) == set(modules())


def test_each_library_keeps_to_its_homes():
    used = {
        (module, name.partition(".")[0])
        for module, tree in modules().items()
        for statement in tree.body
        if not (isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING")
        for name in imports(statement)
    }
    strays = [
        (module, library) for module, library in used if library in HOMES and package_of(module) not in HOMES[library]
    ]
    assert strays == []


def test_the_store_the_sweep_and_recognition_name_no_method():
    methods = {*METHODS, "masks"} - {"shape"}  # which is also Zarr's and NumPy's word
    theirs = "|".join([*methods, "signature", "bars", "bar_counts", "top_level", "boxes", "bits", "direction", "euler"])
    named = [
        (module, found)
        for module, tree in modules().items()
        if package_of(module) in ("store", "sweep", "recognition", COLLECTION)
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript | ast.Compare) and not ast.unparse(node).startswith("Literal[")
        for found in re.findall(f"'({theirs})'", ast.unparse(node))
    ]
    assert named == []


def test_every_exported_name_resolves():
    assert [getattr(gpu_topsig, name).__name__.rpartition(".")[2] for name in dir(gpu_topsig)] == dir(gpu_topsig)
