"""Makes the site's sidebar from the lists of links on two pages, so that no page is listed twice."""

import re

from sphinx.application import Sphinx

LISTS_OF_PAGES = ("docs/index", "docs/reference/api")
LISTED_PAGE = re.compile(r"^- \[(.+?)\]\((.+?)\.(?:md|ipynb)\)", re.MULTILINE)


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx's entry point."""
    app.connect("source-read", _add_contents)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def _add_contents(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname in LISTS_OF_PAGES:
        sections = [section for section in source[0].split("\n## ") if LISTED_PAGE.search(section)]
        source[0] += "".join(map(_table_of_contents, sections))


def _table_of_contents(section: str) -> str:
    caption = section.splitlines()[0].lstrip("# ")
    entries = "\n".join(f"{title} <{page}>" for title, page in LISTED_PAGE.findall(section))
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"
