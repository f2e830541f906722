"""What every task needs of a store: its method, and the configuration that keywords choose."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    from distributed import Client

    from gpu_topsig.api.barcodes import BarcodeReader
    from gpu_topsig.recognition.collection import Collection
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher


class OpenedStore:
    """A store's files, and the choice among its configurations."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._barcode_readers: dict[Configuration, BarcodeReader] = {}

    @property
    def method(self) -> AnyMethod:
        """The method whose results it holds."""
        return self._store.method

    @property
    def configurations(self) -> list[Settings]:
        """The parameters of each configuration, by name."""
        return [configuration.parameters.settings() for configuration in self._store.matching({})]

    def _results(self, choice: Settings) -> Results:
        self._require_known(choice)
        return Results(self._store, self._store.choose(choice))

    def _collection(self, choice: Settings) -> Collection:
        from gpu_topsig.recognition.collection import Collection

        return Collection.from_results(self._results(choice))

    def _with_matcher(
        self,
        choice: Settings,
        matcher: MatcherChoice,
        options: Mapping[str, object] | None,
        device: DeviceChoice,
        client: Client | None = None,
    ) -> tuple[Collection, Matcher]:
        from gpu_topsig.recognition.choices import one_collection
        from gpu_topsig.recognition.matchers import matcher_for

        self._require_known(choice)
        collection = one_collection(self._store, choice, matcher)
        return collection, matcher_for(collection, matcher, options, device, client)

    def _matching(self, choice: Settings) -> list[Configuration]:
        """Every configuration that has these settings. A choice that fits none is an error."""
        self._require_known(choice)
        matching = self._store.matching(choice)
        if choice and not matching:
            return [self._store.choose(choice)]  # which raises, and lists what there is
        return matching

    def _require_known(self, choice: Settings) -> None:
        """A mistyped keyword lands among the parameters, so this class's own keywords are suggested too."""
        self._store.method.parameters.require_known(choice, other_keywords=self._keywords())

    @classmethod
    @cache
    def _keywords(cls) -> set[str]:
        """The names of the public methods' own parameters."""
        functions = inspect.getmembers(cls, inspect.isfunction)
        public = [function for name, function in functions if not name.startswith("_")]
        return {name for function in public for name in inspect.signature(function).parameters}
