"""Imports point down the list of layers, each large library stays in its homes, and shared code names no method."""

import ast
import re
from pathlib import Path

import gpu_topsig

ROOT = Path(gpu_topsig.__file__).parent
METHODS = ["gait", "attractor", "volume"]
# The manual shows the gait method's scikit-learn transformers in this module, so it lies above the methods.
TRANSFORMERS = "recognition.transformer"
# The packages of one layer do not import each other.
LAYERS = [
    ["cli"],
    ["api"],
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
DRAWS_ITSELF = ("recognition", "explanation.py", "plots")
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


def package_of(parts):
    """From a module's dotted parts below `gpu_topsig`."""
    return TRANSFORMERS if ".".join(parts[:2]) == TRANSFORMERS else parts[0]


def modules():
    """Each module's package and path, apart from those that only start the program."""
    for path in ROOT.rglob("*.py"):
        package = package_of(path.relative_to(ROOT).with_suffix("").parts)
        if not package.startswith("__"):
            yield package, path


def imports():
    """The package, the file and the imported module's dotted parts, for each import that runs."""
    for package, path in modules():
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield package, path.name, (prefix + alias.name).split(".")


def test_every_package_has_a_layer():
    assert {package for package, _ in modules()} == set(DEPTHS)


def test_imports_point_down():
    ours = [
        (package, file, package_of(parts[1:]))
        for package, file, parts in imports()
        if parts[0] == "gpu_topsig" and parts[1:] and parts[1] in DEPTHS
    ]
    assert len(ours) > 100
    upward = [
        (package, file, imported)
        for package, file, imported in ours
        if imported != package and DEPTHS[imported] <= DEPTHS[package]
    ]
    assert set(upward) == {DRAWS_ITSELF}


def test_each_library_keeps_to_its_homes():
    strays = [
        (package, file, parts[0]) for package, file, parts in imports() if package not in HOMES.get(parts[0], [package])
    ]
    assert strays == []


def test_the_store_the_sweep_and_recognition_name_no_method():
    theirs = "|".join([*METHODS, "masks", "signature", "bars", "bar_counts", "top_level", "boxes", "bits", "direction"])
    named = [
        (path.name, found)
        for package, path in modules()
        if package in ("store", "sweep", "recognition")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Subscript | ast.Compare) and not ast.unparse(node).startswith("Literal[")
        for found in re.findall(f"'({theirs})'", ast.unparse(node))
    ]
    assert named == []


def test_every_exported_name_resolves():
    assert [getattr(gpu_topsig, name).__name__.rpartition(".")[2] for name in dir(gpu_topsig)] == dir(gpu_topsig)
