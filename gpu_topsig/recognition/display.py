"""Results for notebooks and for JSON. Ids and labels are users' text, and are escaped."""

import math
from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd


def html_block(title: str, tables: Iterable[pd.DataFrame], remarks: Iterable[str] = ()) -> str:
    pieces = [f"<p><strong>{escape(title)}</strong></p>"]
    pieces += [table.to_html(float_format="{:.1f}".format, na_rep="", border=0, max_rows=60) for table in tables]
    pieces += [f"<p>{escape(remark)}</p>" for remark in remarks]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def store_html(info: dict[str, Any]) -> str:
    """From what `SignatureStore.info` returns."""
    counts = pd.DataFrame(info["configurations"], columns=["choice", "ok", "skipped", "failed", "pending"])
    labels = ", ".join(f"{name} ({count:,} values)" for name, count in info["labels"].items()) or "none"
    title = f"{info['store']}: {info['method']}, {info['inputs']:,} inputs from {info['input']}"
    return html_block(title, [counts.set_index("choice").rename_axis("configuration")], [f"Labels: {labels}."])


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as JSON can hold them, with None for a number that is not finite."""
    return [
        {name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in row.items()}
        for row in table.to_dict("records")
    ]
