"""A comparison's table as LaTeX, Markdown and CSV. Titles, labels and notes are users' text, and stay text."""

import csv
import html
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.output import FORMULA, framed, save_file

# What pandas leaves as it is, and LaTeX would still misprint, or take as an argument of the line break before it.
LATEX_EXTRAS = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
)
LATEX_LIGATURE = re.compile(r"([-',])(?=\1)")
LATEX_LABEL = re.compile(r"[A-Za-z0-9:._-]+")
USUAL_LAYOUT = r"\setlength{\tabcolsep}{9pt}"  # the stars take no room of their own
WIDE_LAYOUT = r"\footnotesize\setlength{\tabcolsep}{3.5pt}"
MAX_ROOMY_COLUMNS = 8
MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]|~$#]")


@dataclass(frozen=True)
class Cell:
    """One rate, as it is printed. It has no text where the rate is not known."""

    rate: str = ""
    interval: str = ""
    marks: str = ""  # a star for each level of significance
    is_best: bool = False

    def __str__(self) -> str:
        return f"{self.rate}{self.marks} {self.interval}".strip()


@dataclass(frozen=True)
class PrintedTable:
    """A table of methods by conditions, in plain text."""

    caption: str
    headings: list[str]  # with one for the column of titles
    rows: dict[str, list[Cell]]
    notes: list[str]

    def frame(self) -> pd.DataFrame:
        """The cells as text."""
        cells = [list(map(str, row)) for row in self.rows.values()]
        return pd.DataFrame(cells, pd.Index(list(self.rows), name=self.headings[0]), self.headings[1:])


def as_latex(table: PrintedTable, label: str | None) -> str:
    """A `table` environment, which needs the package booktabs. Intervals go on a line below their rates."""
    if label is not None and not LATEX_LABEL.fullmatch(label):
        raise InputError(f"A LaTeX label may have only letters, digits and the signs : . _ -, unlike {label!r}.")
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex_text(table.caption)}}}",
        *([rf"\label{{{label}}}"] if label else []),
        r"\smallskip",
        WIDE_LAYOUT if len(table.headings) > MAX_ROOMY_COLUMNS else USUAL_LAYOUT,
        rf"\begin{{tabular}}{{l{'c' * (len(table.headings) - 1)}}}",
        r"\toprule",
        _latex_line(list(map(_latex_text, table.headings))),
        r"\midrule",
        *_latex_body(table),
        r"\bottomrule",
        r"\end{tabular}",
        r"\par\smallskip",
        rf"\parbox{{\linewidth}}{{\footnotesize {_latex_text(' '.join(table.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_markdown(table: PrintedTable) -> str:
    """A table in GitHub's Markdown, between its caption and its note."""
    lines = [list(map(_markdown_text, table.headings)), ["---", *["---:"] * (len(table.headings) - 1)]]
    for title, cells in table.rows.items():
        lines.append([_markdown_text(title), *(_joined(cell, "**{}**".format, _markdown_text) for cell in cells)])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"Table: {_markdown_text(table.caption)}\n\n{grid}\n\n{_markdown_text(' '.join(table.notes))}\n"


def as_html(table: PrintedTable) -> str:
    """The table between its caption and its notes, for a notebook."""
    head = "".join(f"<th>{html.escape(heading)}</th>" for heading in table.headings)
    body = ""
    for title, cells in table.rows.items():
        shown = "".join(f"<td>{_joined(cell, '<strong>{}</strong>'.format, html.escape)}</td>" for cell in cells)
        body += f"<tr><th>{html.escape(title)}</th>{shown}</tr>"
    grid = f'<table class="dataframe"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return framed(table.caption, grid, table.notes)


def as_csv(table: pd.DataFrame) -> str:
    """All text is quoted, and an apostrophe keeps a spreadsheet from running any as a formula."""
    safe = table.map(_spreadsheet_value).rename(columns=_spreadsheet_value)
    return safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def written(text: str, path: str | os.PathLike[str] | None) -> str:
    """The text, after saving it as UTF-8 if there is a path."""
    if path is not None:
        save_file(text.encode(), path, "table")
    return text


def _joined(cell: Cell, bold: Callable[[str], str], escape: Callable[[str], str]) -> str:
    rate = bold(cell.rate) if cell.is_best else cell.rate
    return f"{rate}{escape(cell.marks)} {cell.interval}".strip()


def _latex_body(table: PrintedTable) -> list[str]:
    widths = [max(len(cell.rate) for cell in column) for column in zip(*table.rows.values(), strict=True)]
    lines = []
    for title, cells in table.rows.items():
        lines.append(_latex_line([_latex_text(title), *map(_latex_cell, cells, widths)]))
        if any(cell.interval for cell in cells):
            lines[-1] += "[-0.6ex]"
            lines.append(_latex_line(["", *(rf"{{\scriptsize {cell.interval}}}" for cell in cells)]) + "[0.4ex]")
    return lines


def _latex_line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_cell(cell: Cell, width: int) -> str:
    """Invisible digits before it, and marks that take no room, keep a column's decimal points in line."""
    rate = rf"\textbf{{{cell.rate}}}" if cell.is_best else cell.rate
    if 0 < len(cell.rate) < width:
        rate = rf"\phantom{{{'0' * (width - len(cell.rate))}}}{rate}"
    return rf"{rate}\rlap{{$^{{{cell.marks}}}$}}" if cell.marks else rate


def _latex_text(text: str) -> str:
    styled = pd.DataFrame([_one_line(text)]).style.format(escape="latex")
    escaped = styled.hide(axis="index").hide(axis="columns").to_string().rstrip("\n")
    return LATEX_LIGATURE.sub(r"\1\\kern0pt", escaped.translate(LATEX_EXTRAS))


def _markdown_text(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", html.escape(_one_line(text), quote=False))


def _one_line(text: str) -> str:
    """A line break would end a row, and LaTeX refuses control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _spreadsheet_value(value: object) -> object:
    return FORMULA.sub("'", value) if isinstance(value, str) else value
