"""What the manual's build does not check by itself. That build, `.ci/manual`, runs the examples and the notebooks."""

import ast
import re
from collections import defaultdict
from importlib import import_module

import nbformat
import pytest
import yaml

import gpu_topsig as ts
from docs.extensions.kernel import run_shell
from docs.extensions.pages import ROOT, examples_in, page_paths
from docs.extensions.running import as_notebook, run_notebooks

API_PAGES = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/reference/api-*.md"))
MARKDOWN = [path for path in page_paths() if path.suffix == ".md"]
NOTEBOOKS = [path for path in page_paths() if path.suffix == ".ipynb"]

PAGE = """\
# A page

```python
total = 1 + 1
print(total)
```

<!-- not run: it needs a printer -->
```sh
lpr table.pdf
```

```sh
echo "it's $((2 + 2))" | tee total.txt
```
"""


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def public_names():
    """The full names of all that the API reference shows, and of the modules that hold them."""
    names = set(re.findall(r"\.\. auto\w+:: (\S+)", API_PAGES))
    for module in map(import_module, re.findall(r"\.\. automodule:: (\S+)", API_PAGES)):
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        names |= {f"{module.__name__}.{name}" for name in getattr(module, "__all__", own) if not name.startswith("_")}
    return names | {"gpu_topsig"}


def names_used(code):
    """What some Python takes from the package, by importing it or through `ts`."""
    names = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("ts", "ts.plots"):
            names.add(ast.unparse(node).replace("ts", "gpu_topsig", 1))
    return {name for name in names if name.split(".")[0] == "gpu_topsig"}


def python_in(path):
    if path.suffix == ".ipynb":
        return [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    return [example.code for example in examples_in(path.read_text("utf-8")) if example.language == "python"]


def test_the_reference_shows_every_name_of_the_package():
    assert {f"gpu_topsig.{name}" for name in ts.__all__} - public_names() == set()


def test_a_private_name_is_noticed():
    code = "from gpu_topsig.store.root import Store\nimport gpu_topsig.sweep\nts.plots.oblique, ts.plots.cmc, ts.run"
    private = {"gpu_topsig.store.root.Store", "gpu_topsig.sweep", "gpu_topsig.plots.oblique"}
    assert names_used(code) - public_names() == private


def test_examples_use_only_public_names():
    used = {(name, name_of(path)) for path in page_paths() for code in python_in(path) for name in names_used(code)}
    public = public_names()
    assert ("gpu_topsig.run", "docs/tutorial.md") in used
    assert [(name, page) for name, page in used if name not in public] == []


@pytest.mark.parametrize("path", MARKDOWN, ids=name_of)
def test_no_example_escapes_the_build(path):
    page = path.read_text("utf-8")
    assert not any(example.is_nested for example in examples_in(page))
    assert not re.search(r"^```(py|python3|pycon|bash|shell|console)$", page, re.MULTILINE)


def test_no_two_pages_make_a_store_of_the_same_name():
    """The build gives each page a folder of its own, but a reader has one for them all."""
    pages_by_store = defaultdict(set)
    for path in MARKDOWN:
        code = "".join(example.code for example in examples_in(path.read_text("utf-8")) if example.is_run)
        for store in re.findall(r"[\w/-]+\.zarr", code):
            pages_by_store[store].add(name_of(path))
    assert [store for store, pages in pages_by_store.items() if len(pages) > 1] == ["topsig-demo/walks.zarr"]


@pytest.mark.slow
def test_a_page_runs_all_but_its_marked_examples_and_leaves_nothing_for_the_next():
    pages = {
        "first": PAGE,
        "variables": "```python\ntotal\n```",
        "files": "```sh\ncat total.txt\n```",
    }
    notebooks = {name: as_notebook(page, ".md") for name, page in pages.items()}
    errors = run_notebooks(notebooks, kernels=1)
    cells = notebooks["first"].cells
    assert [output.text for cell in cells for output in cell.get("outputs", [])] == ["2\n", "it's 4\n"]
    assert "lpr table.pdf" in "".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert list(errors) == ["variables", "files"]
    assert "NameError" in errors["variables"]
    assert "No such file" in errors["files"]


def test_a_command_that_fails_is_an_error_even_if_a_later_one_works():
    with pytest.raises(RuntimeError, match="exited with 3"):
        run_shell("(exit 3) | cat\ntrue")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_a_notebook_is_committed_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_citation_has_the_packages_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == ts.__version__
