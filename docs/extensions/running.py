"""Runs the examples of each page and notebook, and hands MyST-NB a notebook that has their outputs.

Starting Python and importing take longer than most examples do. So each core has one kernel, which runs page after
page. Each page starts with no variables, in a folder of its own.
"""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from docutils import nodes
from jupyter_client import AsyncKernelManager
from myst_nb.core.read import read_myst_markdown_notebook
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

from docs.extensions.pages import ROOT, Example, examples_in

FRONT_MATTER = "---\nkernelspec: {name: python3, display_name: Python 3}\nlanguage_info: {name: python}\n---"
DEMO = "topsig-demo"
MAX_SECONDS_A_CELL = 600

_logger = logging.getLogger(__name__)
_scratch = TemporaryDirectory(prefix="manual-")
_outputs: dict[str, list[list[NotebookNode]]] = {}  # by page, for each of its code cells


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx's entry point."""
    app.connect("env-before-read-docs", _run_examples)
    app.connect("source-read", _replace_page)
    app.connect("doctree-read", _report_warnings)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def as_notebook(page: str, suffix: str) -> NotebookNode:
    """A page as a notebook, with a code cell for each example that is run."""
    if suffix == ".ipynb":
        return nbformat.reads(page, as_version=4)
    lines = page.split("\n")
    for example in reversed(examples_in(page)):
        if example.is_run:
            lines[example.lines] = [_as_cell(example)]
    return read_myst_markdown_notebook("\n".join([FRONT_MATTER, *lines]), add_source_map=True)


def run_notebooks(notebooks: dict[str, NotebookNode], kernels: int) -> dict[str, str]:
    """Fill in the notebooks' outputs, and give the error of each one that fails."""
    waiting, errors = iter(notebooks.items()), {}

    async def work() -> None:
        kernel = AsyncKernelManager(transport_encryption="auto")
        await kernel.start_kernel(env=_environment())
        for name, notebook in waiting:
            cells = _code_cells(notebook)
            opened = nbformat.v4.new_notebook(cells=[_opening_cell(cells)])
            opened.cells += cells  # the very same cells, so that the outputs land in the page
            client = NotebookClient(opened, km=kernel, timeout=MAX_SECONDS_A_CELL)
            try:
                await client.async_execute()
            except CellExecutionError as error:
                errors[name] = str(error)
            client.kc.stop_channels()
        await kernel.shutdown_kernel()

    async def share() -> None:
        await asyncio.gather(*(work() for _ in range(min(kernels, len(notebooks)))))

    asyncio.run(share())
    return errors


def _as_cell(example: Example) -> str:
    if example.is_picture:
        return _cell(f"{example.code.rstrip()};\n", tag="hide-input")  # the semicolon hides the last line's value
    if example.language == "python":
        return _cell(example.code, tag="")
    # The reader sees the commands as they were written, and then their output.
    return f"```sh\n{example.code}```\n" + _cell(f"_kernel.run_shell({example.code!r})\n", tag="remove-input")


def _cell(code: str, tag: str) -> str:
    return f"````{{code-cell}} ipython3\n:tags: [{tag}]\n\n{code}````"


def _code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _opening_cell(cells: list[NotebookNode]) -> NotebookNode:
    # A full `%reset` is slow, and also deletes what Python needs to start a worker.
    code = "%reset_selective -f .\nfrom docs.extensions import kernel as _kernel\n_kernel.enter_new_folder()\n"
    if _needs_demo(cells):
        code += f"_kernel.copy_here({str(Path(_scratch.name, DEMO))!r})\n"
    return nbformat.v4.new_code_cell(code)


def _needs_demo(cells: list[NotebookNode]) -> bool:
    return any(DEMO in cell.source for cell in cells)


def _environment() -> dict[str, str]:
    """What the examples inherit: this checkout's package and command, and Jupyter's own way of drawing."""
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    for name, folder in {"PATH": Path(sys.executable).parent, "PYTHONPATH": ROOT}.items():
        environment[name] = os.pathsep.join(filter(None, [str(folder), environment.get(name)]))
    return environment | {"TMPDIR": _scratch.name}


def _run_examples(app: Sphinx, env: BuildEnvironment, docnames: list[str]) -> None:
    notebooks = {}
    # The notebooks take longest. If they came last, they would leave the other cores idle.
    for name in sorted(docnames, key=lambda name: not name.startswith("notebooks/")):
        path = Path(env.doc2path(name))
        if _code_cells(notebook := as_notebook(path.read_text("utf-8"), path.suffix)):
            notebooks[name] = notebook
    if any(_needs_demo(_code_cells(notebook)) for notebook in notebooks.values()):
        subprocess.run(["topsig", "demo"], cwd=_scratch.name, env=_environment(), check=True, stdout=subprocess.DEVNULL)
    for name, error in run_notebooks(notebooks, kernels=max(app.parallel, 1)).items():
        _logger.warning("An example failed: %s", error, location=name)  # so that one build names all that fail
    for name, notebook in notebooks.items():
        _outputs[name] = [cell.outputs for cell in _code_cells(notebook)]


def _replace_page(app: Sphinx, docname: str, source: list[str]) -> None:
    """Give the page its outputs, in which paths start from the page's own folder."""
    notebook = as_notebook(source[0], Path(app.env.doc2path(docname)).suffix)
    for cell, outputs in zip(_code_cells(notebook), _outputs.get(docname, []), strict=True):
        cell.outputs = outputs
    source[0] = re.sub(rf"{re.escape(_scratch.name)}/(tmp\w+/)?", "", nbformat.writes(notebook))


def _report_warnings(app: Sphinx, doctree: nodes.document) -> None:
    """An example must not warn its reader, so a warning in its output is one for the build."""
    outputs = [block for block in doctree.findall(nodes.literal_block) if "output" in block["classes"]]
    for block in outputs:
        for line in block.astext().splitlines():
            # Another page's cluster may hold the dashboard's usual port, and Dask then takes another.
            if "Warning:" in line and "already in use" not in line:
                _logger.warning("An example printed: %s", line, location=block)
