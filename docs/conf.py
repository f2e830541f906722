"""Sphinx's settings. CONTRIBUTING.md has the command that builds the manual.

The source folder is the repository's root, so that one relative link works both in the repository and on the site.
"""

import logging
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from docs.extensions.pages import PAGES
from gpu_topsig import __version__

# The theme turns on all logging, and Jupyter would then announce each kernel.
logging.getLogger("traitlets").setLevel(logging.WARNING)

project = "gpu_topsig"
author = copyright = "The gpu_topsig authors"
release = __version__

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "docs.extensions.contents",
    "docs.extensions.generated",
    "docs.extensions.running",
]

root_doc = "docs/index"
include_patterns = PAGES
exclude_patterns = [".*", "**/.*", "**/*.zarr", "topsig-demo", "build"]  # Sphinx need not even walk through these
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes alone, since docstrings put Python's strings between plain quotes

nb_execution_mode = "off"  # extensions/running.py runs the examples, and turns every page into a notebook
nb_custom_formats = {".md": ["nbformat.reads", {"as_version": 4}]}
nb_merge_streams = True
nb_code_prompt_show = "Show the code for this picture"
nb_code_prompt_hide = "Hide the code"

default_role = "literal"  # docstrings put code between single backquotes
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types, in words
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"gpu_topsig {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_extra_path = ["index.html"]
html_copy_source = False
copybutton_exclude = ".gp, .go"  # the prompts and the results in the docstrings' examples
copybutton_selector = ":not(.output) > div.highlight pre"
