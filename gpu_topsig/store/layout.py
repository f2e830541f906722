"""Which groups a store has, and which arrays are in each."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from gpu_topsig.methods.base import Method, Variable
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.methods.sequences import for_one_sequence
from gpu_topsig.store.table import Table

OK, SKIPPED, FAILED, PENDING = STATUSES = "ok", "skipped", "failed", "pending"
LISTING_HASH, CONTENT_HASH, LABEL_HASH = range(3)

STATUS = {"status": Variable(str, "ok, skipped, failed or pending. Written last.")}
PROVENANCE = {
    "reason": Variable(str, "Why the input was skipped, or failed."),
    "fingerprint": Variable(np.uint64, "Hashes of the input's listing, its contents and the label used.", {"hash": 3}),
}
CATALOGUE = {
    "labels": Variable(str, "A JSON object of text."),
    "vanished": Variable(bool, "Whether the latest run did not find this input."),
}


@dataclass(frozen=True)
class Configuration:
    """One method at one version with one set of parameters."""

    method: Method
    version: int
    parameters: Parameters

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The method's arrays, as they are read: with a row for each sequence."""
        stored = self.method.shared_variables(self.parameters) | self.method.derived_variables(self.parameters)
        return {name: for_one_sequence(v) for name, v in stored.items()} if self.method.several else stored

    @cached_property
    def name(self) -> str:
        return self._name(self.parameters.settings())

    @cached_property
    def family(self) -> str:
        """Configurations that differ only in derived parameters have one group of shared arrays."""
        return f"shared/{self._name(self.parameters.settings(without=self.method.derived_parameters))}"

    def table(self, url: str) -> Table:
        return Table(url, self.name, self.method.derived_variables(self.parameters) | STATUS)

    def shared_table(self, url: str) -> Table:
        return Table(url, self.family, self.method.shared_variables(self.parameters) | PROVENANCE | STATUS)

    def record(self) -> dict[str, Any]:
        settings = self.parameters.settings()
        return {
            "group": self.name,
            "shared": self.family,
            "method_version": self.version,
            "parameters": settings,
        }

    @classmethod
    def from_record(cls, method: Method, record: dict[str, Any]) -> Configuration:
        """The groups keep their recorded names, even once the method has gained a parameter."""
        configuration = cls(method, record["method_version"], method.parameters.of(record["parameters"]))
        vars(configuration).update(name=record["group"], family=record["shared"])
        return configuration

    def _name(self, settings: dict[str, Any]) -> str:
        digest = xxhash.xxh3_64_hexdigest(json.dumps([self.version, settings], sort_keys=True).encode())
        return f"{self.method.name}-{digest[:12]}"


def families(configurations: Iterable[Configuration]) -> list[Sequence[Configuration]]:
    grouped: dict[str, list[Configuration]] = {}
    for configuration in configurations:
        grouped.setdefault(configuration.family, []).append(configuration)
    return list(grouped.values())
