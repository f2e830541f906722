"""Finds the manual's pages, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "deploy/README.md",
    "docs/*.md",
    "docs/*/*.md",
    "notebooks/*.ipynb",
]

LANGUAGES = ("python", "sh")
NOT_RUN = re.compile(r"<!-- not run: \S.* -->")
PICTURE = "<!-- picture -->"


@dataclass(frozen=True)
class Example:
    """A fenced block of Python or of shell commands."""

    language: str
    code: str
    lines: slice  # of the page, with both fences
    line_above: str
    is_nested: bool  # in a list or a quotation

    @property
    def is_run(self) -> bool:
        """Whether the build runs it."""
        return not NOT_RUN.fullmatch(self.line_above)

    @property
    def is_picture(self) -> bool:
        """Whether only its output matters to a reader, so that its code is folded away."""
        return self.line_above == PICTURE


def page_paths() -> list[Path]:
    """Every Markdown page and notebook of the manual."""
    return sorted(path for pattern in PAGES for path in ROOT.glob(pattern))


def examples_in(page: str) -> list[Example]:
    """The examples in a page of Markdown, in order."""
    lines = ["", *page.split("\n")]  # shifted by one, to give the line above a fence
    return [
        Example(token.info, token.content, slice(*token.map), lines[token.map[0]].strip(), is_nested=token.level > 0)
        for token in MarkdownIt().parse(page)
        if token.type == "fence" and token.info in LANGUAGES and token.map
    ]
