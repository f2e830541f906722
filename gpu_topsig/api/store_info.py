"""What a store holds, as `topsig info --json` prints it and as a notebook shows it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpu_topsig.recognition.output import html_block
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.layout import FAILED, SKIPPED, STATUSES, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import SourceFolder, Store

HEADER = ("format_version", "method", "input", "inputs")


def store_info(store: Store, configurations: Sequence[Configuration]) -> dict[str, Any]:
    """A description of the store and of some of its configurations, made of what JSON can hold."""
    chosen = [Results(store, configuration) for configuration in configurations]
    names = store.catalogue.read("source")
    current = store.matching({})
    return {
        "store": store.url,
        **{name: store.attributes[name] for name in HEADER},
        "unfinished_erasure": store.has_unfinished_erasure(),
        "sources": [_source_info(source, names) for source in store.sources],
        "labels": _count_label_values(chosen[0]) if chosen else {},
        "vanished": [store.ids[row] for row in np.flatnonzero(store.vanished())],
        "configurations": [_configuration_info(results) for results in chosen],
        "superseded": [
            {"choice": store.describe(configuration), **configuration.record()}
            for configuration in store.configurations
            if configuration not in current
        ],
    }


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


def _source_info(source: SourceFolder, names: np.ndarray) -> dict[str, Any]:
    rules = source.label_rules
    return {
        "name": source.name,
        "url": source.url,
        "inputs": int(np.count_nonzero(names == source.name)),
        "patterns": [rule.pattern for rule in rules if rule.pattern],
        "tables": [rule.table for rule in rules if rule.table],
    }


def _count_label_values(results: Results) -> dict[str, int]:
    return {name: int(values[values != ""].nunique()) for name, values in results.labels.items()}


def _configuration_info(results: Results) -> dict[str, Any]:
    collection = SequenceSet.from_results(results)
    table = collection.table
    problems = table.loc[table["status"].isin([SKIPPED, FAILED]), ["status", "reason"]]
    return {
        "choice": collection.name,
        **results.configuration.record(),
        **{status: int((table["status"] == status).sum()) for status in STATUSES},
        "short": collection.ids[collection.short].tolist(),
        "problems": problems.reset_index().to_dict("records"),
    }
