"""Results for notebooks and for JSON. Ids and labels are users' text, and are escaped."""

import math
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any, TypeAlias

import pandas as pd

# An object of JSON, whose values' types depend on its keys.
JsonObject: TypeAlias = dict[str, Any]

MAX_ROWS = 60


def html_block(title: str, tables: Iterable[pd.DataFrame], remarks: Iterable[str] = ()) -> str:
    """A title, tables and remarks as HTML."""
    shown = [table.to_html(float_format="{:.1f}".format, na_rep="", border=0, max_rows=MAX_ROWS) for table in tables]
    return framed(title, "".join(shown), remarks)


def framed(title: str, html: str, remarks: Iterable[str]) -> str:
    """Some HTML between a title and remarks, in which Jupyter does not take dollar signs for mathematics."""
    pieces = [f"<p><strong>{escape(title)}</strong></p>", html]
    pieces += [f"<p>{escape(remark)}</p>" for remark in remarks]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def store_html(info: Mapping[str, Any]) -> str:
    """What `SignatureStore.info` returns, as HTML."""
    title = f"{info['store']}: {info['method']}, {info['inputs']:,} inputs from {info['input']}"
    counts = pd.DataFrame(info["configurations"], columns=["choice", "ok", "skipped", "failed", "pending"])
    counts = counts.set_index("choice").rename_axis("configuration")
    labels = ", ".join(f"{name} ({count:,} values)" for name, count in info["labels"].items())
    remarks = [f"Labels: {labels or 'none'}."]
    if len(info["sources"]) > 1:
        remarks += [f"Source {one['name']}: {one['inputs']:,} inputs from {one['url']}." for one in info["sources"]]
    remarks += [f"Superseded: {old['choice']}, of version {old['method_version']}." for old in info["superseded"]]
    return html_block(title, [counts], remarks)


def records(table: pd.DataFrame) -> list[JsonObject]:
    """A table's rows as JSON can hold them, with None for a number that is not finite."""
    return [{name: _finite_or_none(value) for name, value in row.items()} for row in table.to_dict("records")]


def _finite_or_none(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
