"""Imports point down the list of packages, and each large library stays in its own."""

import ast
from pathlib import Path

import gpu_topsig

ROOT = Path(gpu_topsig.__file__).parent
LAYERS = "cli api plots recognition sweep store methods readers geometry topology backend columns errors".split()  # noqa: SIM905
HOMES = {
    "typer": "cli",
    "matplotlib": "plots",
    "sklearn": "recognition",
    "distributed": "sweep",
    "dask_cuda": "sweep",
    "zarr": "store",
    "av": "readers",
    "gudhi": "topology",
    "cupy": "backend",
    "cupyx": "backend",
    "numba": "backend",
}


def imports():
    """(layer, file, imported module's dotted parts) for each import that runs."""
    for path in ROOT.rglob("*.py"):
        layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
        for node in ast.walk(tree) if layer in LAYERS else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((layer, path.name, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_point_down():
    ours = [(layer, file, parts[1]) for layer, file, parts in imports() if parts[0] == "gpu_topsig" and parts[1:]]
    assert len(ours) > 100
    assert [found for found in ours if found[2] in LAYERS[: LAYERS.index(found[0])]] == []


def test_each_library_has_one_home():
    assert [(layer, file, parts[0]) for layer, file, parts in imports() if HOMES.get(parts[0], layer) != layer] == []


def test_every_exported_name_resolves():
    assert [getattr(gpu_topsig, name).__name__.rpartition(".")[2] for name in dir(gpu_topsig)] == dir(gpu_topsig)
