"""Turns each page that has examples into a notebook, which MyST-NB then runs in a folder of its own."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from docutils import nodes
from jupyter_client import KernelManager
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

from docs.extensions.pages import ROOT, Example, examples_in

FRONT_MATTER = "---\nfile_format: mystnb\nkernelspec: {name: python3, display_name: Python 3}\n---"
DEMO = "topsig-demo"

_scratch = TemporaryDirectory(prefix="manual-")


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx's entry point."""
    app.connect("env-before-read-docs", _prepare_examples)
    app.connect("env-before-read-docs", _notebooks_first)
    app.connect("source-read", _replace_page)
    app.connect("doctree-read", _report_warnings)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def as_notebook(page: str) -> str:
    """The page as a notebook in MyST's text form, or as it is if it has nothing to run."""
    examples = [example for example in examples_in(page) if example.is_run]
    if not examples:
        return page
    lines = page.split("\n")
    for example in reversed(examples):
        lines[example.lines] = [_as_cell(example)]
    return "\n".join([FRONT_MATTER, _opening_cell(examples), *lines])


def _as_cell(example: Example) -> str:
    if example.is_picture:
        return _cell(f"{example.code.rstrip()};\n", tag="hide-input")  # the semicolon hides the last line's value
    if example.language == "python":
        return _cell(example.code, tag="")
    # The reader sees the commands as they were written, and then their output.
    return f"```sh\n{example.code}```\n" + _cell(f"_kernel.run_shell({example.code!r})\n", tag="remove-input")


def _opening_cell(examples: list[Example]) -> str:
    code = "from docs.extensions import kernel as _kernel\n"
    runs_the_demo = any("topsig demo" in example.code for example in examples)
    if any(DEMO in example.code for example in examples) and not runs_the_demo:
        code += f"_kernel.copy_here({str(Path(_scratch.name, DEMO))!r})\n"
    return _cell(code, tag="remove-cell")


def _cell(code: str, tag: str) -> str:
    return f"````{{code-cell}} ipython3\n:tags: [{tag}]\n\n{code}````"


def _prepare_examples(app: Sphinx, env: BuildEnvironment, docnames: list[str]) -> None:
    """Set what the kernels inherit, and run the demo once for all the pages. That also compiles for them."""
    _prepend("PATH", Path(sys.executable).parent)
    _prepend("PYTHONPATH", ROOT)
    os.environ.pop("MPLBACKEND", None)
    KernelManager.transport_encryption.default_value = "auto"  # MyST-NB has no setting for this
    if any(DEMO in Path(env.doc2path(name)).read_text("utf-8") for name in docnames):
        subprocess.run(["topsig", "demo"], cwd=_scratch.name, check=True, stdout=subprocess.DEVNULL)


def _notebooks_first(app: Sphinx, env: BuildEnvironment, docnames: list[str]) -> None:
    """They take longest. If they came last, they would leave the other cores idle."""
    docnames.sort(key=lambda name: not name.startswith("notebooks/"))


def _prepend(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def _replace_page(app: Sphinx, docname: str, source: list[str]) -> None:
    if Path(app.env.doc2path(docname)).suffix == ".md":
        source[0] = as_notebook(source[0])


def _report_warnings(app: Sphinx, doctree: nodes.document) -> None:
    """An example must not warn its reader, so a warning in its output is one for the build."""
    outputs = [block for block in doctree.findall(nodes.literal_block) if "output" in block["classes"]]
    for block in outputs:
        for line in block.astext().splitlines():
            # Another page's cluster may hold the dashboard's usual port, and Dask then takes another.
            if "Warning:" in line and "already in use" not in line:
                logging.getLogger(__name__).warning("An example printed: %s", line, location=block)
